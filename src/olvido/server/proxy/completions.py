"""OpenAI's chat completions. Of several choices, the first is taken as what was said."""

from collections import defaultdict
from typing import Any

from olvido.memory.chats.history import Chat
from olvido.memory.chats.screening import Screen, Sentences
from olvido.server.proxy.dialect import Dialect, Json, text_of
from olvido.server.proxy.upstream import Upstream

_WHOLE = ("id", "type", "name", "role", "format")
"""Fields that come in one piece, and that some servers repeat."""


class Completions(Dialect):
    path = "chat/completions"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self._said: list[str] = []
        self._head: Json = {}
        self._texts: defaultdict[int, dict[str, Sentences]] = defaultdict(dict)
        self._held: dict[int, Json] = {}
        """By choice, the tool calls and whatever else must be whole before it can be judged."""

    def request(self, settings: Json, messages: Chat, upstream: Upstream) -> Json:
        # Some other servers refuse a field that they do not know.
        private = {"store": False} if upstream.is_openai and settings.get("store") is None else {}
        return settings | private | {"messages": messages, "stream": bool(settings.get("stream"))}

    def replies(self, reply: Json) -> list[str]:
        return [text_of(choice["message"].get("content")) for choice in reply["choices"][:1]]

    def relay(self, event: Json, screen: Screen) -> list[Json]:
        self._head = {name: value for name, value in event.items() if name not in ("choices", "usage")}
        for choice in event.get("choices") or ():
            index, delta = choice.get("index", 0), choice.get("delta") or {}
            if screen.active:
                delta = self._screened(index, delta, screen)
                choice["delta"] = delta = self._ended(index, delta, screen) if choice.get("finish_reason") else delta
                choice |= {"logprobs": None} if choice.get("logprobs") else {}
            self._said += [text_of(delta.get("content"), "")] * (index == 0)
        return [event]

    def _screened(self, index: int, delta: Json, screen: Screen) -> Json:
        texts, held = self._texts[index], Json()
        if isinstance(parts := delta.get("content"), list):
            held = {"content": [part for part in parts if isinstance(part, dict) and "text" not in part]}
            delta = delta | {"content": text_of(parts, "")}
        held |= {name: value for name, value in delta.items() if value and isinstance(value, list | dict)}
        self._held[index] = _merged(self._held.get(index, {}), held)
        return {
            name: texts.setdefault(name, Sentences(screen)).feed(value)
            if isinstance(value, str) and name not in _WHOLE
            else value
            for name, value in delta.items()
            if name == "content" or name not in held
        }

    def _ended(self, index: int, delta: Json, screen: Screen) -> Json:
        delta = _merged(delta, {name: text.finish() for name, text in self._texts.pop(index).items()})
        held = {name: value for name, value in screen.value(self._held.pop(index)).items() if value}
        if "content" in held:
            held["content"].append({"type": "text", "text": delta.get("content") or ""})
        return {**delta, **held}

    def rest(self, screen: Screen) -> list[Json]:
        choices: list[Json] = [
            {"index": n, "delta": self._ended(n, {}, screen), "finish_reason": None} for n in list(self._texts)
        ]
        self._said += (text_of(choice["delta"].get("content"), "") for choice in choices if choice["index"] == 0)
        return [self._head | {"choices": [choice]} for choice in choices if any(choice["delta"].values())]

    def streamed(self) -> list[str]:
        return ["".join(self._said)]


def _merged(old: Any, new: Any, key: str = "") -> Any:
    """Two deltas as one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value, name) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        items = list(old)
        for item in new:
            place = next((n for n, other in enumerate(items) if _continues(other, item)), None)
            if place is None:
                items.append(item)
            else:
                items[place] = _merged(items[place], item)
        return items
    if isinstance(old, str) and isinstance(new, str):
        return old + new if key not in _WHOLE else old or new
    return old if new is None else new


def _continues(old: Any, new: Any) -> bool:
    if not (isinstance(old, dict) and isinstance(new, dict)) or old.get("index") != new.get("index"):
        return False
    return all(old.get(key) == new[key] for key in ("type", "id") if new.get(key) and old.get(key))
