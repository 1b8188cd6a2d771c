"""Imports that have not finished. No reader has seen their rows, so a forget takes them whole."""

from olvido.errors import StoreError
from olvido.forget.place import WholePlace
from olvido.forget.request import Request
from olvido.places import Erasure, Finding
from olvido.reasons import Selector
from olvido.store.protocol import Store

_UNASKED = (Selector.EXPIRED, Selector.SUPERSEDED, Selector.REWIND, Selector.HOLD_LIFTED)


class ImportsPlace(WholePlace):
    name = "imports"

    def __init__(self, store: Store) -> None:
        self._store = store

    def block_outside(self, request: Request) -> dict[str, int]:
        users = None if request.user_id is None else [request.user_id]
        count = 0 if request.selector in _UNASKED else self._store.stages.give_up(users)
        return {self.name: count} if count else {}

    def erase(self, erasure: Erasure) -> None:
        if erasure.counts.get(self.name):
            self._store.stages.clear()
            if not self._store.purge():
                raise StoreError("An open read in another connection keeps an import's rows in the write-ahead log.")

    def check(self, erasure: Erasure) -> Finding | None:
        detail = "What an unfinished import had stored was destroyed. If it goes on, it starts again behind the guard."
        if not (count := erasure.counts.get(self.name)):
            return None
        return Finding("unreachable" if self._store.sealed else "erased", detail, {"imports": count})
