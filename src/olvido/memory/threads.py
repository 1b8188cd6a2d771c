"""Saving a framework's threads as nodes of their user's lineage, so that a forget reaches what they quote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.places.threads import without_quotes
from olvido.language.nested import clauses_in
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.store.rows import Artifact, Change

ANOTHERS = "This thread belongs to another user_id. Use a new thread_id."
_HOUR = 3600 * 10**6
"""How closely a thread's node says when it was last `used`, which a retention rule goes by."""


class Threads:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.store

    def id(self, *parts: object) -> str:
        return self._store.keys.fingerprint("state", *map(str, parts)).hex()

    def state(self, thread: str, part: str, *names: object, content: Any = None, **fields: Any) -> Artifact:
        info = {"thread": thread, "part": part, **fields, "content": content}
        return Artifact(self.id(thread, part, *names), "state", info)

    def owner(self, thread: str) -> str | None:
        return self._store.owner(self.id(thread, "thread"))

    @contextmanager
    def writing(self, thread: str, user_id: str) -> Iterator[View]:
        with self._engine.views.writing(user_id) as view:
            if self.id(thread, "thread") not in view.lineage:
                self._store.take_turn(self._store.keys.thread_tag(thread))
                if self.owner(thread) not in (None, user_id):
                    raise InputError(ANOTHERS)
            yield view

    @contextmanager
    def removing(self, thread: str, user_id: str) -> Iterator[View]:
        """Afterwards what was removed is out of the store's files. There is no receipt."""
        with self._engine.views.writing(user_id) as view:
            if (node := view.lineage.artifacts.get(self.id(thread, "thread"))) and node.info.get("held"):
                raise InputError("This thread is under legal hold. Lift that first, or forget it by its session_id.")
            yield view
        self._store.purge()

    def delete(self, thread: str) -> None:
        if (owner := self.owner(thread)) is not None:
            with self.removing(thread, owner) as view:
                view.apply(Change(removed=[state.id for state in states_of(view, thread)]))

    def keep(self, view: View, thread: str, states: list[Artifact], said_afresh: Any = None) -> None:
        """A run that read its thread before a forget must not write the erased text back, so all passes the guard.

        Only what a run was just given is fresh. The thread's own node remembers it, and a later forget clears that.
        """
        guard, first = self._engine.guard, self.state(thread, "thread", content=[], reusable=True, at=inputs.now())
        node = view.lineage.artifacts.get(first.id, first)
        if inputs.now() - (node.info.get("used") or node.info.get("at", 0)) > _HOUR:
            node = node._replace(info=node.info | {"used": inputs.now()})
        if view.lineage.fingerprints:
            told = node.info["content"]
            told = [*told, *(text for text in sorted(clauses_in(said_afresh)) if guard.blocks(view, text, told))]
            node, texts = (
                node._replace(info=node.info | {"content": told}),
                clauses_in([s.info["content"] for s in states]),
            )
            if blocked := {text for text in texts if guard.blocks(view, text, told, old=True)}:
                states = without_quotes(states, blocked)
        # A task's ordinary writes are kept as they first came; an error or an interrupt replaces the last.
        new = [state for state in states if state.info.get("index", -1) < 0 or state.id not in view.lineage]
        if new := [node] * (node != view.lineage.artifacts.get(node.id)) + new:
            view.apply(Change(artifacts=new))


def states_of(view: View, thread: str | None, part: str | None = None) -> list[Artifact]:
    """Oldest first."""
    states = view.lineage.of_kind("state")
    return [state for state in states if thread in (None, state.info["thread"]) and part in (None, state.info["part"])]
