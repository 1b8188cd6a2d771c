"""What differs between the three protocols. Each is a subclass, and an object of it serves one request."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

from olvido.memory.chats.history import Chat
from olvido.memory.chats.screening import Screen
from olvido.server.proxy.upstream import Upstream

Json: TypeAlias = dict[str, Any]


class Dialect(ABC):
    path: ClassVar[str]
    history: ClassVar[str] = "messages"
    """The field of a request that has the conversation."""
    text_part: ClassVar[str] = "text"
    last_events: ClassVar[tuple[str, ...]] = ()
    """The types that end a stream. With none, `[DONE]` does, and events have no names."""
    anthropic: ClassVar[bool] = False

    def __init__(self, body: Json) -> None:
        self.body = body

    def user(self) -> Any:
        return self.body.get("user") or self.body.get("safety_identifier")

    def messages(self) -> Chat:
        return list(self.body[self.history])

    def settings(self) -> Json:
        return {name: value for name, value in self.body.items() if name not in (self.history, "user")}

    @abstractmethod
    def request(self, settings: Json, messages: Chat, upstream: Upstream) -> Json:
        """What is sent."""

    @abstractmethod
    def replies(self, reply: Json) -> list[str]:
        """What the assistant said in a whole reply, a text for each message that the client will send back."""

    @abstractmethod
    def relay(self, event: Json, screen: Screen) -> list[Json]:
        """What the client may be sent now that this has come."""

    def rest(self, screen: Screen) -> list[Json]:
        """What is still held back when a stream ends."""
        return []

    @abstractmethod
    def streamed(self) -> list[str]:
        """As `replies`, for all that was relayed."""


def text_of(content: Any, joint: str = "\n") -> str:
    if isinstance(content, list):
        return joint.join(filter(None, (text_of(p.get("text") if isinstance(p, dict) else p) for p in content)))
    return content if isinstance(content, str) else ""
