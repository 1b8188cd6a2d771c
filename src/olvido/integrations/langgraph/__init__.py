"""Olvido in a LangGraph graph: a store, a checkpointer, and a chat model whose cache follows time travel."""

from typing import TYPE_CHECKING, Any

from olvido.extras import require

require("langgraph", "olvido.integrations.langgraph")

from olvido.integrations.langgraph.saver import OlvidoSaver  # noqa: E402
from olvido.integrations.langgraph.store import OlvidoStore  # noqa: E402

if TYPE_CHECKING:
    from olvido.integrations.langgraph.chat_model import CachedChatModel

__all__ = ["CachedChatModel", "OlvidoSaver", "OlvidoStore"]


def __getattr__(name: str) -> Any:
    """The chat model alone needs torch."""
    if name != "CachedChatModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("models", name)
    from olvido.integrations.langgraph.chat_model import CachedChatModel

    return CachedChatModel
