"""Anthropic's messages."""

from collections import defaultdict
from typing import Any

from olvido.memory.chats.history import Chat, is_result
from olvido.memory.chats.screening import Screen, Sentences
from olvido.server.proxy.dialect import Dialect, Json, text_of
from olvido.server.proxy.upstream import Upstream

_JOINED = "$joined"
_STREAMED = {"text_delta": "text", "input_json_delta": "partial_json"}


class Messages(Dialect):
    path, last_events, anthropic = "messages", ("message_stop",), True

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._said: defaultdict[int, list[str]] = defaultdict(list)
        self._open: dict[int, tuple[str, Sentences]] = {}
        self._thinking: dict[int, list[Json]] = {}
        """A block waits whole, since its signature comes last and covers all of it."""
        self._dropped: list[int] = []

    def user(self) -> Any:
        metadata = self.body.get("metadata")
        return (metadata.get("user_id") if isinstance(metadata, dict) else None) or super().user()

    def messages(self) -> Chat:
        """Tools' results come in the user's messages. They are set apart, since they are never the user speaking."""
        found = Chat()
        for message in self.body["messages"]:
            parts = message["content"] if isinstance(message.get("content"), list) else []
            results, rest = list(filter(is_result, parts)), [part for part in parts if not is_result(part)]
            both = [message | {"content": results}, message | {"content": rest, _JOINED: True}]
            found += both if results and rest else [message]
        return found

    def request(self, settings: Json, messages: Chat, upstream: Upstream) -> Json:
        sent = Chat()
        for message in messages:
            if message.get(_JOINED):
                rest = message["content"]
                sent[-1] = sent[-1] | {"content": sent[-1]["content"] + _as_parts(rest)}
            else:
                sent.append(message)
        return settings | {"messages": sent}

    def replies(self, reply: Json) -> list[str]:
        return [self._prefill() + text_of(reply["content"])]

    def _prefill(self) -> str:
        last = self.body["messages"][-1]
        return text_of(last.get("content")) if last.get("role") == "assistant" else ""

    def relay(self, event: Json, screen: Screen) -> list[Json]:
        events = self._screened(event, screen) if screen.active else [event]
        for each in (each for each in events if "index" in each):
            self._said[each["index"]].append(text_of([each.get("delta") or each.get("content_block")]))
            each["index"] -= sum(index < each["index"] for index in self._dropped)
        return events

    def _screened(self, event: Json, screen: Screen) -> list[Json]:
        index, delta, stops = event.get("index", -1), event.get("delta") or {}, event["type"] == "content_block_stop"
        if index in self._thinking or (event.get("content_block") or {}).get("type") == "thinking":
            self._thinking.setdefault(index, []).append(event)
            return self._thought(index, screen) if stops else []
        if (kind := delta.get("type")) in _STREAMED:
            _, text = self._open.setdefault(index, (kind, Sentences(screen, held=kind != "text_delta")))
            return _delta(index, kind, text.feed(delta[_STREAMED[kind]]))
        if stops and index in self._open:
            kind, text = self._open.pop(index)
            return [*_delta(index, kind, text.finish()), event]
        return [screen.value(event)]

    def _thought(self, index: int, screen: Screen) -> list[Json]:
        events = self._thinking.pop(index)
        text = "".join((e.get("delta") or e.get("content_block") or {}).get("thinking", "") for e in events)
        if screen.value(text) == text:
            return events
        self._dropped.append(index)
        return []

    def streamed(self) -> list[str]:
        return [self._prefill() + text_of(["".join(pieces) for pieces in self._said.values()])]


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _delta(index: int, kind: str, text: str) -> list[Json]:
    return [{"type": "content_block_delta", "index": index, "delta": {"type": kind, _STREAMED[kind]: text}}] * bool(
        text
    )
