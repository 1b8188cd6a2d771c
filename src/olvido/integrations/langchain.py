"""Memory for LangChain's `create_agent`, as a middleware."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.extras import require
from olvido.memory import Memory
from olvido.memory.chats.history import said_in
from olvido.memory.chats.turn import Turn

require("langchain", "olvido.integrations.langchain")

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse  # noqa: E402
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage  # noqa: E402
from pydantic import TypeAdapter, ValidationError  # noqa: E402

from olvido.integrations.langgraph.runs import present_run, users_of  # noqa: E402

__all__ = ["OlvidoMiddleware"]

_FIELDS = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs", "response_metadata")
_ROLES = ((HumanMessage, "user"), (AIMessage, "assistant"), (SystemMessage, "system"))


class OlvidoMiddleware(AgentMiddleware[Any, Any]):
    """Puts the user's memories before the model, and stores each turn with what its reply saw.

    What was erased is kept from the model, whichever checkpointer holds the history. The thread's id is the session.

    Args:
        memory: Where the turns are kept.
        user_id: Whose they are, if a run has no `user_id` in its `configurable` or its context.
    """

    def __init__(self, memory: Memory, *, user_id: str | None = None) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The first argument of OlvidoMiddleware must be a Memory.")
        self.memory, self._default_user = memory, user_id

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        turn, request = self._before(request)
        return _after(turn, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        turn, request = await asyncio.to_thread(self._before, request)
        return await asyncio.to_thread(_after, turn, await handler(request))

    def _before(self, request: ModelRequest[Any]) -> tuple[Turn, ModelRequest[Any]]:
        config, system = present_run(), request.system_message
        if (user_id := next(iter(users_of(config)), self._default_user)) is None:
            raise InputError(
                "Say whose memory this is: user_id in the run's configurable or context, or OlvidoMiddleware(user_id=)."
            )
        thread = config.get("configurable", {}).get("thread_id")
        session = inputs.optional_name(None if thread is None else str(thread), "thread_id")
        given = list(map(_plain, request.messages))
        turn = Turn(self.memory, inputs.user(user_id), session, given, system and _plain(system))
        messages = [_with(old, new) for old, new in zip(request.messages, turn.messages, strict=True)]
        return turn, request.override(messages=messages, system_message=system and _with(system, turn.settings))


def _after(turn: Turn, response: ModelResponse[Any]) -> ModelResponse[Any]:
    shown = [turn.screen.value(_plain(message)) for message in response.result]
    turn.finish([said.text for said in map(said_in, shown) if said.role == "assistant"])
    result = [_with(old, new) for old, new in zip(response.result, shown, strict=True)]
    return replace(response, result=result, structured_response=_screened(turn, response.structured_response))


def _screened(turn: Turn, structured: Any) -> Any:
    """A mapping, a dataclass or a pydantic model."""
    if structured is None or not turn.screen.active:
        return structured
    adapter = TypeAdapter(type(structured))
    plain = adapter.dump_python(structured, mode="json", by_alias=True)
    if (shown := turn.screen.value({"parsed": plain})["parsed"]) == plain:
        return structured
    with suppress(ValidationError):
        return adapter.validate_python(shown)
    raise ForgottenError("The structured reply restates something forgotten, and does not fit its schema without it.")


def _plain(message: BaseMessage) -> dict[str, Any]:
    """A tool's `name` is the tool's, and no speaker's. A summary comes as a user's message, but a model wrote it."""
    role = next((role for kind, role in _ROLES if isinstance(message, kind)), getattr(message, "role", "tool"))
    role = "system" if message.additional_kwargs.get("lc_source") == "summarization" else role
    name = {"name": message.name} if message.name and role == "user" else {}
    return {"role": role, **name, **{field: getattr(message, field) for field in _FIELDS if hasattr(message, field)}}


def _with(message: Any, fields: dict[str, Any]) -> Any:
    if fields == (old := _plain(message)):
        return message
    return message.model_copy(update={name: fields.get(name) for name in old if name != "role"})
