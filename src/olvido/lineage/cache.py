"""The views of all users, cached in RAM and kept right across processes by a change counter for each."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from weakref import WeakValueDictionary

from olvido.errors import InputError
from olvido.lineage.views import View, collector_paused
from olvido.store.damage import refusal
from olvido.store.forks import Holder
from olvido.store.protocol import Store

DEFAULT_CACHE_MB = 512


def cache_cap(megabytes: float | None) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        given = (os.environ.get("OLVIDO_CACHE_MB") or DEFAULT_CACHE_MB) if megabytes is None else megabytes
        if float(given) >= 0:
            return int(float(given) * 2**20)
    raise InputError("cache_mb, or OLVIDO_CACHE_MB, must be a number of megabytes, such as 512.")


class _Thread(threading.local):
    turns = 0


class Views(Holder):
    """A cached view is touched only by the thread that has its user's turn, which these blocks take.

    A thread waits for a turn only while it has no other and is in no transaction, so none can wait in a circle.
    Otherwise it works on a view of its own, as another process would.

    The least recently used go when all together pass `cap` bytes. The latest stays, however large it is.
    """

    def __init__(self, store: Store, cap: int = DEFAULT_CACHE_MB * 2**20) -> None:
        super().__init__()
        self.store, self.held, self._cap, self._thread = store, 0, cap, _Thread()
        self._cached: OrderedDict[str, View] = OrderedDict()
        self._turns: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()

    @contextmanager
    def turn(self, user_id: str) -> Iterator[bool]:
        """Keeps this process's other threads from the user's cached view. Yields whether it was taken."""
        self.store.require_open()
        with self.lock:
            turn = self._turns.setdefault(user_id, threading.RLock())
        taken = turn.acquire(blocking=not (self._thread.turns or self.store.in_transaction))
        self._thread.turns += taken
        try:
            yield taken
        finally:
            self._thread.turns -= taken
            if taken:
                turn.release()

    @contextmanager
    def reading(self, user_id: str, *, salvage: bool = False) -> Iterator[View]:
        """No transaction stays open, so a long read keeps no erased row in the write-ahead log."""

        def current() -> View:
            with self.store.reading():
                return self._take(user_id, salvage, ours)

        with self.turn(user_id) as ours:
            view = self._cached.get(user_id) if ours else None
            if view is None or view.version != self.store.version(user_id).current:
                view = self.store.retrying(current)
            if ours:
                self._keep(view)
            yield view

    @contextmanager
    def writing(self, user_id: str, *, salvage: bool = False) -> Iterator[View]:
        """One transaction, which only this user's other writers wait for."""
        with self.turn(user_id), self._saving([user_id], salvage) as view_of:
            yield view_of(user_id)

    @contextmanager
    def writing_alone(self, *, salvage: bool = False) -> Iterator[Callable[[str], View]]:
        """One transaction, for any users. Yields a function from a user's id to their view."""
        with self._saving(None, salvage) as view_of:
            yield view_of

    @contextmanager
    def _saving(self, user_ids: list[str] | None, salvage: bool) -> Iterator[Callable[[str], View]]:
        opened: dict[str, View] = {}
        ours: dict[str, bool] = {}

        def view_of(user_id: str) -> View:
            if user_id not in opened:
                ours[user_id] = turns.enter_context(self.turn(user_id))
                # Out of the cache until the commit, so that a failure leaves no trace there.
                opened[user_id] = self._take(user_id, salvage, ours[user_id])
            return opened[user_id]

        with ExitStack() as turns:
            try:
                with self.store.writing() if user_ids is None else self.store.writing_for(*user_ids):
                    yield view_of
                    for view in opened.values():
                        if view.unsaved:
                            view.version = self.store.save(view.user_id, view.unsaved).current
                for view in opened.values():
                    view.unsaved = []
            finally:
                for view in opened.values():
                    if ours[view.user_id] and not view.unsaved:
                        self._keep(view)
        for user_id in (user_id for user_id in opened if not ours[user_id]):
            # Whoever was reading the cached one ends first, and what it still holds goes.
            with self.turn(user_id):
                self._pop(user_id)

    @contextmanager
    def together(self, user_id: str | None = None) -> Iterator[None]:
        """Makes one transaction of several blocks that write: for one user, or alone."""
        with nullcontext() if user_id is None else self.turn(user_id):
            try:
                with self.store.writing() if user_id is None else self.store.writing_for(user_id):
                    yield
            except BaseException:
                # Each of those has left its view in the cache.
                self.clear() if user_id is None else self._pop(user_id)
                raise

    def clear(self) -> None:
        with self.lock:
            self._cached.clear()
            self.held = 0

    def _pop(self, user_id: str) -> View | None:
        with self.lock:
            if view := self._cached.pop(user_id, None):
                self.held -= view.size
            return view

    def _take(self, user_id: str, salvage: bool, cached: bool) -> View:
        """Out of the cache, and up to date."""
        version, view = self.store.version(user_id), self._pop(user_id) if cached else None
        # One that is ahead was read from a database that has since been put back.
        if view is None or view.version > version.current:
            view = View(user_id)
        elif view.version < version.last_removal:
            if not view.incomplete and (gone := self.store.removed_since(user_id, view.version)):
                view.absorb(gone)
            else:
                view = View(user_id)
        if view.version < version.current:
            with collector_paused():
                view.absorb(loaded := self.store.load(user_id, view.version))
            view.version, view.incomplete = version.current, view.incomplete or loaded.reindex
        if view.damaged and not salvage:
            raise refusal(view.damaged)
        return view

    def _keep(self, view: View) -> None:
        with self.lock:
            self._pop(view.user_id)
            if view.damaged:
                return
            self.held += view.size
            while self._cached and self.held > self._cap:
                self._pop(next(iter(self._cached)))
            self._cached[view.user_id] = view
