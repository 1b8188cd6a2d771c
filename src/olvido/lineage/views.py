"""One user's lineage and index, in RAM."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar

from olvido.language.escapes import unescaped
from olvido.language.readers.protocol import Statement
from olvido.lineage.graph import Lineage
from olvido.lineage.index import NEVER, Index, vector_of
from olvido.store.rows import OWN_SIZE, Change, ClauseRow, RecordRow

_MOST_PASSED = 50_000
_MOST_REMOVED = 1000
"""Past this many, the index is built again when it is next needed, and not mended under the write lock."""
T = TypeVar("T")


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
def collector_paused() -> Iterator[None]:
    """Rows have no cycles, and making thousands would have Python search all that is cached for some, many times."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _note_origins(origins: dict[bytes, dict[str, None]], rows: Iterable[RecordRow]) -> None:
    for row in rows:
        if row.origin:
            origins.setdefault(row.origin[:OWN_SIZE], {})[row.id] = None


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
        self.passed: set[int] = set()
        """Hashes of resent texts that the guard let through whole. Only a forget can change that, and clears it."""
        self._origins: dict[bytes, dict[str, None]] | None = None
        self.first_expiry = NEVER
        """No record of it expires before this."""
        self.damaged: set[str] = set()
        """Rows that could be read only in part. Only those who ask for `salvage` are given a view that has any."""
        self.incomplete = False
        """Rows were left out as it was loaded, so no list of removals can bring it up to date."""
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        if self._index is None:
            with collector_paused():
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

    def sent_as(self, own: bytes) -> list[RecordRow]:
        """The records, restricted ones too, whose `origin` begins with this hash of a message."""
        if self._origins is None:
            _note_origins(
                origins := dict[bytes, dict[str, None]](),
                (*self.lineage.records.values(), *self.lineage.originals.values()),
            )
            self._origins = origins
        rows = (self.lineage.originals.get(id) or self.lineage.records[id] for id in self._origins.get(own, ()))
        return [row for row in rows if row.origin]

    def copy(self) -> "View":
        twin = View(self.user_id, self.lineage.copy())
        twin.version, twin.first_expiry, twin.damaged = self.version, self.first_expiry, set(self.damaged)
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
        if (
            change.reindex
            or len(change.removed) > _MOST_REMOVED
            or (self._index and any(r.restriction or r.id in lineage.originals for r in change.records))
        ):
            self._index = None
        if change.dropped or change.fingerprints:
            self.guard_key = None
        if change.removed or change.cut or change.fingerprints or len(self.passed) > _MOST_PASSED:
            self.passed, self._origins = set(), None
        if self._origins is not None:
            _note_origins(self._origins, change.records)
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
