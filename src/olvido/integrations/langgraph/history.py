"""One thread's checkpoints with the states that each needs, for copying some or removing the rest."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from olvido.integrations.langgraph.lists import whole
from olvido.lineage.views import View
from olvido.memory.threads import Threads, states_of
from olvido.store.rows import Artifact, Change

_DELTAS = "counters_since_delta_snapshot"
"""In a checkpoint's metadata, the channels whose value has to be built from its ancestors' writes."""


class Saved(NamedTuple):
    """`values` has what names each of its channels' states."""

    space: str
    id: str
    parent: str | None
    metadata: dict[str, Any]
    values: list[tuple[Any, ...]]


class History:
    def __init__(self, threads: Threads, view: View, thread: str, unpack: Callable[[Any], Any]) -> None:
        self._threads, self.thread = threads, thread
        self._states = {state.id: state for state in states_of(view, thread)}
        self.checkpoints: dict[str, Saved] = {}
        """By the id of its state."""
        for id, _, info in (state for state in self._states.values() if state.info["part"] == "checkpoint"):
            frame, bookkeeping = unpack(info["frame"])
            values = [("value", info["space"], *pair) for pair in frame["channel_versions"].items()]
            metadata = bookkeeping | unpack(info["content"])
            self.checkpoints[id] = Saved(info["space"], info["id"], info["parent"], metadata, values)

    def _names(self, kept: Collection[str]) -> dict[str, tuple[Any, ...]]:
        """By id, what names each state that these checkpoints need."""
        saved = [self.checkpoints[id] for id in kept]
        places = {(each.space, each.id) for each in saved}
        writes = (s.info for s in self._states.values() if s.info["part"] == "write")
        names = [
            ("thread",),
            *(("checkpoint", *place) for place in places),
            *(value for each in saved for value in each.values),
            *(("write", w["space"], w["id"], w["task"], w["index"]) for w in writes if (w["space"], w["id"]) in places),
        ]
        return {self._threads.id(self.thread, *name): name for name in names}

    def latest(self) -> set[str]:
        last = {saved.space: id for id, saved in sorted(self.checkpoints.items(), key=lambda item: item[1].id)}
        kept = set[str]()
        for id in last.values():
            wanted = set(self.checkpoints[id].metadata.get(_DELTAS) or ())
            while saved := self.checkpoints.get(id):
                kept.add(id)
                wanted -= {value[2] for value in saved.values if self._threads.id(self.thread, *value) in self._states}
                id = self._threads.id(self.thread, "checkpoint", saved.space, saved.parent) if wanted else ""
        return kept

    def _standing(self, state: Artifact, beside: Collection[str]) -> Artifact:
        if "extends" not in state.info or state.info["extends"][0] in beside:
            return state
        info = {name: value for name, value in state.info.items() if name != "extends"}
        return state._replace(info=info | {"content": whole(self._states, state)})

    def keeping(self, kept: Collection[str]) -> Change:
        needed = self._names(kept).keys() if kept else set[str]()
        pairs = ((state, self._standing(state, needed)) for state in self._states.values() if state.id in needed)
        rewritten = [new for old, new in pairs if new is not old]
        return Change(removed=[id for id in self._states if id not in needed], artifacts=rewritten)

    def copied(self, target: str) -> list[Artifact]:
        """The copy is under no hold, and has nothing that one restricts."""
        ids = {id: self._threads.id(target, *name) for id, name in self._names(self.checkpoints).items()}
        copies = []
        for state in (self._standing(state, ids) for state in self._states.values() if state.id in ids):
            info = {name: value for name, value in state.info.items() if name not in ("held", "restricted")}
            info |= {"extends": [ids[info["extends"][0]], *info["extends"][1:]]} if "extends" in info else {}
            copies.append(Artifact(ids[state.id], "state", info | {"thread": target}))
        return copies
