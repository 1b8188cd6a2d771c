"""An agent's KV caches: one a conversation, each a node of the lineage, within a bound on memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from olvido import inputs
from olvido.errors import StoreError
from olvido.memory import Memory
from olvido.memory.verbs import Verbs
from olvido.records import new_id
from olvido.store.rows import Artifact, Change, Edge
from olvido.weights.adapters import in_service

if TYPE_CHECKING:
    from olvido.models.kv import PrefixCache
    from olvido.models.local import LocalModel

Conversation: TypeAlias = tuple[str, str | None]
"""A user and a session."""


@dataclass(slots=True)
class _Slot:
    id: str
    cache: "PrefixCache"
    adapter: str | None = None  # the one that it was computed with


class Caches:
    """`transcript` gives a conversation's tokens and clauses as they now stand, which is all that a cache may keep.

    Slots are touched under the model's lock, which is never asked for while the store's is held.
    """

    def __init__(
        self,
        memory: Memory,
        local: "LocalModel",
        transcript: Callable[[Conversation, Verbs], tuple[list[int], list[str]]],
        max_bytes: int,
    ) -> None:
        self._memory, self._local, self._transcript, self._max_bytes = memory, local, transcript, max_bytes
        self._slots: OrderedDict[Conversation, _Slot] = OrderedDict()

    def open(self, conversation: Conversation, sources: Iterable[str], adapter: str | None) -> "PrefixCache":
        """The conversation's cache, entered in the lineage before it attends to `sources`."""
        if conversation not in self._slots:
            self._slots[conversation] = slot = _Slot(new_id(), self._local.new_cache())
            self._memory.engine.places.caches.holders[slot.id] = (
                conversation[0],
                lambda: self.cut(conversation, self._memory),
            )
        self._slots.move_to_end(conversation)
        self._slots[conversation].adapter = adapter
        self._enter(conversation, sources)
        return self._slots[conversation].cache

    def get(self, conversation: Conversation) -> "PrefixCache | None":
        slot = self._slots.get(conversation)
        return slot.cache if slot else None

    def _enter(self, conversation: Conversation, sources: Iterable[str]) -> None:
        id = self._slots[conversation].id
        with self._memory.engine.views.writing(conversation[0]) as view:
            # A branch's records are not in the store; its abort or a forget ends the branch and cuts the cache.
            edges = [Edge(s, id, "saw") for s in sources if s in view.lineage and s not in view.lineage.sources(id)]
            if edges:
                view.apply(Change(artifacts=[Artifact(id, "cache", {})], edges=edges))

    def cut(self, conversation: Conversation, memory: Verbs) -> None:
        """Zero all that is not a prefix of the conversation: notes, and whatever it has lost."""
        with self._local.lock:
            if slot := self._slots.get(conversation):
                tokens, clause_ids = self._transcript(conversation, memory)
                if slot.adapter and not self._in_service(conversation[0], slot.adapter):
                    # All of it was computed by weights that hold something forgotten or stale.
                    tokens, clause_ids, slot.adapter = [], [], None
                slot.cache.keep(tokens)
                # A forget has removed the cache's row, and what the cache keeps must stay within reach.
                self._enter(conversation, [*clause_ids, *filter(None, [slot.adapter])])

    def _in_service(self, user_id: str, adapter_id: str) -> bool:
        with self._memory.engine.reading(user_id) as view:
            adapter = view.lineage.artifacts.get(adapter_id)
            return adapter is not None and (adapter.kind == "link" or in_service(view.lineage, adapter, inputs.now()))

    def trim(self) -> None:
        """Drop the least recently used caches until the rest fit."""
        while self._slots and sum(slot.cache.nbytes for slot in self._slots.values()) > self._max_bytes:
            self.drop(next(iter(self._slots)))

    def drop(self, conversation: Conversation) -> None:
        with self._local.lock:
            slot = self._slots.pop(conversation, None)
            if slot is None:
                return
            slot.cache.wipe()
        del self._memory.engine.places.caches.holders[slot.id]
        # If the store is closed the row stays, and a later forget reports a cache that it could not reach.
        with suppress(StoreError), self._memory.engine.views.writing(conversation[0]) as view:
            if slot.id in view.lineage:
                view.apply(Change(removed=[slot.id]))

    def close(self) -> None:
        for conversation in list(self._slots):
            self.drop(conversation)
