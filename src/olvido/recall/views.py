"""Each user's lineage and index, cached in RAM and kept right across processes by a change counter."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from olvido.recall.index import Index
from olvido.store.lineage import Lineage
from olvido.store.protocol import Store
from olvido.store.rows import Change

MAX_CACHED_CLAUSES = 150_000


class View:
    """One user's memory. Changes applied to it are saved when the `Views.writing` block ends."""

    def __init__(self, user_id: str, lineage: Lineage | None = None) -> None:
        self.user_id = user_id
        self.lineage = lineage or Lineage()
        self.version = 0
        self.unsaved: list[Change] = []
        self.memo: dict[str, Any] = {}
        """What has been worked out from a clause, by its id. It goes with the clause."""
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = Index(self.lineage)
        return self._index

    def copy(self) -> "View":
        twin = View(self.user_id, self.lineage.copy())
        twin.version = self.version
        return twin

    def apply(self, change: Change) -> None:
        self.unsaved.append(change)
        self.absorb(change)

    def absorb(self, change: Change) -> None:
        """Take in a change that is already stored."""
        if change.reindex:
            self._index = None
        index, lineage = self._index, self.lineage
        if index is not None:
            for node in change.removed:
                if node in index.rows:
                    index.remove(lineage.clauses[node])
        for node in change.removed:
            self.memo.pop(node, None)
        altered = [row.id for row in change.records if row.id in lineage.records]
        lineage.apply(change)
        if index is not None:
            index.put([*change.clauses, *(clause for id in altered for clause in lineage.parts(id))])
            if len(index.ids) > 2 * len(index.rows) + 1000:
                self._index = None


class Views:
    """The cache. A view is touched only inside one of these blocks, which hold the store's lock."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cached: OrderedDict[str, View] = OrderedDict()

    @contextmanager
    def reading(self, user_id: str) -> Iterator[View]:
        with self.store.reading():
            yield self._current(user_id)

    @contextmanager
    def writing(self) -> Iterator[Callable[[str], View]]:
        """One transaction. Yields a function from a user's id to their view."""
        opened: dict[str, View] = {}

        def view_of(user_id: str) -> View:
            if user_id not in opened:
                opened[user_id] = self._current(user_id)
                # Out of the cache until the commit, so that a failure leaves no trace there.
                del self._cached[user_id]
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
                self._cached.update((user, view) for user, view in opened.items() if not view.unsaved)

    def clear(self) -> None:
        with self.store.exclusive():
            self._cached.clear()

    def _current(self, user_id: str) -> View:
        version = self.store.version(user_id)
        view = self._cached.pop(user_id, None)
        if view is None or view.version < version.last_removal:
            view = View(user_id)
        if view.version < version.current:
            view.absorb(self.store.load(user_id, view.version))
            view.version = version.current
            self._evict(room_for=len(view.lineage.clauses))
        self._cached[user_id] = view
        return view

    def _evict(self, room_for: int) -> None:
        held = room_for + sum(len(view.lineage.clauses) + 1 for view in self._cached.values())
        while self._cached and held > MAX_CACHED_CLAUSES:
            held -= len(self._cached.popitem(last=False)[1].lineage.clauses) + 1
