"""A session for the OpenAI Agents SDK, whose history a forget reaches. It follows `agents.memory.Session`."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.language.payloads import is_structure, without_id
from olvido.lineage.views import View
from olvido.memory import Memory
from olvido.memory.threads import ANOTHERS, Threads, states_of
from olvido.records import new_id
from olvido.store.rows import Artifact, Change

__all__ = ["OlvidoSession"]


class OlvidoSession:
    """Pass it to `Runner.run(..., session=)`. Its items are a saved thread of the user's.

    Args:
        session_id: The conversation. It belongs to the first user who writes to it.
        memory: Where the items are kept.
        user_id: Whose it is.
        session_settings: The SDK's `SessionSettings`, whose `limit` is the most items that a run is given.
    """

    def __init__(self, session_id: str, memory: Memory, *, user_id: str, session_settings: Any = None) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The second argument of OlvidoSession must be a Memory.")
        self.session_id, self.session_settings = inputs.name(session_id, "session_id"), session_settings
        self._engine, self._threads, self._user_id = memory.engine, Threads(memory.engine), inputs.user(user_id)
        self._last_seen: list[str] = []

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """The history, oldest first.

        Args:
            limit: Only so many of the latest items.
        """
        return await asyncio.to_thread(self._get, limit)

    async def add_items(self, items: list[Any]) -> None:
        """Store items. All but the user's last message pass the guard.

        Args:
            items: As the Responses API has them.
        """
        await asyncio.to_thread(self._add, items)

    async def pop_item(self) -> Any:
        """Remove the latest item, with no receipt. Returns it, or None if there is none."""
        return await asyncio.to_thread(self._pop)

    async def clear_session(self) -> None:
        """Remove all items, with no receipt. `forget(session_id=)` does the same, with one."""
        await asyncio.to_thread(self._clear)

    def _clear(self) -> None:
        if self._check_owner():
            self._threads.delete(self.session_id)

    def _check_owner(self) -> bool:
        if (owner := self._threads.owner(self.session_id)) not in (None, self._user_id):
            raise InputError(ANOTHERS.replace("thread_id", "session_id"))
        return owner is not None

    def _states(self, view: View) -> list[Artifact]:
        return states_of(view, self.session_id, "item")

    def _get(self, limit: int | None) -> list[Any]:
        self._check_owner()
        with self._engine.reading(self._user_id) as view:
            states = self._states(view)
        self._last_seen = [state.id for state in states[-1:]]
        items = [_item(tree) for state in states for tree in state.info["content"]]
        # A state is left empty when a forget takes its signed reasoning.
        items = items if len(items) == len(states) else list(map(without_id, items))
        settings = self.session_settings
        most = settings.get("limit") if isinstance(settings, dict) else getattr(settings, "limit", None)
        most = most if limit is None else limit
        return items if most is None or most < 0 else items[max(0, len(items) - most) :]

    def _add(self, items: list[Any]) -> None:
        try:
            trees = list(map(_tree, json.loads(inputs.text(json.dumps(items, ensure_ascii=False), "items", 2**31))))
        except (TypeError, ValueError):
            raise InputError("A session's items must be JSON values.") from None
        states = [self._threads.state(self.session_id, "item", new_id(), content=[tree]) for tree in trees]
        fresh = [tree for tree in trees if isinstance(tree, dict) and tree["$fixed"].get("role") == "user"][-1:]
        if not states:
            return
        with self._threads.writing(self.session_id, self._user_id) as view:
            if self._engine.store.blocked(self._last_seen):
                raise ForgottenError("This session was forgotten while it ran, so nothing was saved. Start it afresh.")
            self._threads.keep(view, self.session_id, states, fresh)
        self._last_seen = [states[-1].id]

    def _pop(self) -> Any:
        if not self._check_owner():
            return None
        with self._threads.removing(self.session_id, self._user_id) as view:
            states = [state for state in self._states(view) if state.info["content"]][-1:]
            view.apply(Change(removed=[state.id for state in states]))
        return next((_item(state.info["content"][0]) for state in states), None)


def _tree(value: Any, key: str = "") -> Any:
    """With its structure where `olvido.language.nested` leaves it alone, and a call's arguments parsed."""
    if isinstance(value, dict):
        fixed = {name: item for name, item in value.items() if isinstance(item, str) and is_structure(name, item)}
        return {"$fixed": fixed} | {name: _tree(item, name) for name, item in value.items() if name not in fixed}
    if isinstance(value, str) and key in ("arguments", "output") and value.startswith(("{", "[")) and '"$' not in value:
        with suppress(ValueError):
            return {"$json": None, "value": json.loads(value)}
    return [_tree(item) for item in value] if isinstance(value, list) else value


def _item(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return list(map(_item, tree)) if isinstance(tree, list) else tree
    if "$json" in tree:
        return json.dumps(tree["value"], ensure_ascii=False)
    return tree["$fixed"] | {name: _item(item) for name, item in tree.items() if name != "$fixed"}
