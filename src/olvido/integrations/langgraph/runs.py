"""Whom a run of a graph is for."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config


def present_run() -> RunnableConfig:
    """Empty outside a run."""
    with suppress(RuntimeError):
        return get_config()
    return {}


def users_of(config: RunnableConfig) -> list[str]:
    """As programs say it: in `configurable`, in the run's context, or by the user who logged in to a server."""
    given = config.get("configurable") or {}
    runtime = given.get("__pregel_runtime")
    context: Any = getattr(runtime, "context", None)
    found = (
        given.get("user_id"),
        context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None),
        given.get("langgraph_user_id"),
        given.get("langgraph_auth_user_id"),
    )
    return [str(user) for user in found if user not in (None, "")]
