"""Each user's lineage and index, cached in RAM and kept right across processes by a change counter."""

import gc
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar

from olvido.errors import InputError
from olvido.language.escapes import unescaped
from olvido.language.readers.protocol import Statement
from olvido.lineage.graph import Lineage
from olvido.lineage.index import NEVER, Index, vector_of
from olvido.store.damage import refusal
from olvido.store.protocol import Store
from olvido.store.rows import Change, ClauseRow

DEFAULT_CACHE_MB = 512
T = TypeVar("T")


def cache_cap(megabytes: float | None) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        given = (os.environ.get("OLVIDO_CACHE_MB") or DEFAULT_CACHE_MB) if megabytes is None else megabytes
        if float(given) >= 0:
            return int(float(given) * 2**20)
    raise InputError("cache_mb, or OLVIDO_CACHE_MB, must be a number of megabytes, such as 512.")


def _size(change: Change) -> int:
    """An estimate, which a test holds to what tracemalloc finds. A vector is held by its row and by the index."""
    clauses, records = change.clauses, change.records
    return (
        950 * len(clauses)
        + 2 * sum(map(len, map(attrgetter("vector"), clauses)))
        + 10 * sum(map(len, map(attrgetter("text"), clauses)))
        + 550 * len(records)
        + sum(map(len, filter(None, map(attrgetter("metadata"), records))))
        + sum([500 + 4 * len(str(row.info)) for row in change.artifacts])
        + 500 * len(change.edges)
        + 120 * len(change.fingerprints)
    )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows have no cycles, and making thousands would have Python search all that is cached for some, many times."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


class View:
    """One user's memory. Changes applied to it are saved when the `Views.writing` block ends."""

    def __init__(self, user_id: str, lineage: Lineage | None = None) -> None:
        self.user_id = user_id
        self.lineage = lineage or Lineage()
        self.version = 0
        self.size = 4000
        """An estimate of the bytes that it holds once it is indexed. It does not fall until it is loaded again."""
        self.unsaved: list[Change] = []
        self.memo: dict[str, Any] = {}
        """What has been worked out from a clause, by its id. It goes with the clause."""
        self.kept: dict[str, Any] = {}
        """What has been worked out from all of it, by name. Any change clears it."""
        self.guard_key: bytes | None = None
        self.first_expiry = NEVER
        """No record of it expires before this."""
        self.damaged: set[str] = set()
        """Rows that could be read only in part. Only those who ask for `salvage` are given a view that has any."""
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        if self._index is None:
            with _collector_paused():
                self._index = Index(self.lineage)
        return self._index

    def statements(self, clauses: Iterable[ClauseRow]) -> list[Statement]:
        """As a reader is shown them."""
        memo = self.memo
        return [
            Statement(
                c.id, text, vector_of(c), c.record_id, c.position, row.role, row.at, memo, row.session_id, row.name
            )
            for c in clauses
            for row, text in [(self.lineage.records[c.record_id], unescaped(c.statement))]
        ]

    def once(self, clause: ClauseRow, work: Callable[[str], T]) -> T:
        """`work` of its statement, remembered until the clause is erased."""
        kept: dict[object, T] = self.memo.setdefault(clause.id, {})
        if work not in kept:
            kept[work] = work(unescaped(clause.statement))
        return kept[work]

    def copy(self) -> "View":
        twin = View(self.user_id, self.lineage.copy())
        twin.version, twin.first_expiry = self.version, self.first_expiry
        return twin

    def whole(self) -> "View":
        """With what is restricted put back. Only to be read."""
        return View(self.user_id, self.lineage.whole()) if self.lineage.originals else self

    def apply(self, change: Change) -> None:
        if self.lineage.originals:
            change = replace(change, records=list(map(self.lineage.as_stored, change.records)))
        self.unsaved.append(change)
        self.absorb(change)

    def absorb(self, change: Change) -> None:
        """Take in a change that is already stored."""
        lineage, self.kept = self.lineage, {}
        if change.reindex or (self._index and any(r.restriction or r.id in lineage.originals for r in change.records)):
            self._index = None
        if change.dropped or change.fingerprints:
            self.guard_key = None
        index = self._index
        self.first_expiry = min(
            self.first_expiry, NEVER, *(r.expires_at for r in change.records if r.expires_at is not None)
        )
        self.size += _size(change)
        self.damaged |= change.damaged
        if index is not None and (going := [lineage.clauses[id] for id in {*change.removed} if id in index.rows]):
            index.remove(going)
        for node in change.removed:
            self.memo.pop(node, None)
        altered = [row.id for row in change.records if row.id in lineage.records]
        lineage.apply(change)
        if index is not None:
            served = (clause for clause in change.clauses if clause.id in lineage.clauses)
            index.put([*served, *(clause for id in altered for clause in lineage.parts(id))])
            if len(index.ids) > 2 * len(index.rows) + 1000:
                self._index = None


class Views:
    """The cache. A view is touched only inside one of these blocks, which hold the store's lock.

    The least recently used go when all together pass `cap` bytes. The latest stays, however large it is.
    """

    def __init__(self, store: Store, cap: int = DEFAULT_CACHE_MB * 2**20) -> None:
        self.store = store
        self.held = 0
        self._cap = cap
        self._cached: OrderedDict[str, View] = OrderedDict()

    @contextmanager
    def reading(self, user_id: str, *, salvage: bool = False) -> Iterator[View]:
        def begin() -> tuple[ExitStack, View]:
            with ExitStack() as transaction:
                transaction.enter_context(self.store.reading())
                self._keep(view := self._take(user_id, salvage))
                return transaction.pop_all(), view

        transaction, view = self.store.retrying(begin)
        with transaction:
            yield view

    @contextmanager
    def writing(self, *, salvage: bool = False) -> Iterator[Callable[[str], View]]:
        """One transaction. Yields a function from a user's id to their view."""
        opened: dict[str, View] = {}

        def view_of(user_id: str) -> View:
            if user_id not in opened:
                # Out of the cache until the commit, so that a failure leaves no trace there.
                opened[user_id] = self._take(user_id, salvage)
            return opened[user_id]

        with self.store.exclusive():
            try:
                with self.store.writing():
                    yield view_of
                    for view in opened.values():
                        if view.unsaved:
                            view.version = self.store.save(view.user_id, view.unsaved).current
                for view in opened.values():
                    view.unsaved = []
            finally:
                for view in opened.values():
                    if not view.unsaved:
                        self._keep(view)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Makes one transaction of several `writing` blocks. Each of those leaves its view in the cache."""
        with self.store.exclusive():
            try:
                with self.store.writing():
                    yield
            except BaseException:
                self.clear()
                raise

    def clear(self) -> None:
        with self.store.exclusive():
            self._cached.clear()
            self.held = 0

    def _pop(self, user_id: str) -> View | None:
        if view := self._cached.pop(user_id, None):
            self.held -= view.size
        return view

    def _take(self, user_id: str, salvage: bool) -> View:
        """Out of the cache, and up to date."""
        version, view = self.store.version(user_id), self._pop(user_id)
        # One that is ahead was read from a database that has since been put back.
        if view is None or not version.last_removal <= view.version <= version.current:
            view = View(user_id)
        if view.version < version.current:
            with _collector_paused():
                view.absorb(self.store.load(user_id, view.version))
            view.version = version.current
        if view.damaged and not salvage:
            raise refusal(view.damaged)
        return view

    def _keep(self, view: View) -> None:
        self._pop(view.user_id)
        if view.damaged:
            return
        self.held += view.size
        while self._cached and self.held > self._cap:
            self._pop(next(iter(self._cached)))
        self._cached[view.user_id] = view
