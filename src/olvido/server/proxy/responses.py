"""OpenAI's responses. A conversation that the upstream keeps is refused, since no forget could reach it."""

from typing import Any

from olvido.errors import InputError
from olvido.language.payloads import without_id
from olvido.memory.chats.history import Chat
from olvido.memory.chats.screening import Screen, Sentences
from olvido.records import WITHHELD_MARK
from olvido.server.proxy.dialect import Dialect, Json, text_of
from olvido.server.proxy.upstream import Upstream

_KEPT_UPSTREAM = ("previous_response_id", "conversation", "background")
_PROSE = ("text", "refusal", "transcript")


class Responses(Dialect):
    path, history, text_part = "responses", "input", "input_text"
    last_events = ("response.completed", "response.incomplete")

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        given = body["input"]
        self._items: Chat = [{"role": "user", "content": given}] if isinstance(given, str) else given
        kept = [name for name in _KEPT_UPSTREAM if body.get(name)]
        kept += ["item_reference" for item in self._items if item.get("type") == "item_reference" or {*item} == {"id"}]
        if kept:
            raise InputError(
                f"{kept[0]} has the upstream keep the conversation, where no forget can reach it. "
                "Send the earlier items in `input`."
            )
        self._open: dict[tuple[Any, ...], tuple[Json, Sentences]] = {}
        self._said, self._sent = list[str](), 0

    def messages(self) -> Chat:
        return [item for item in self._items if item.get("type") != "reasoning" or _can_go_back(item)]

    def request(self, settings: Json, messages: Chat, upstream: Upstream) -> Json:
        if len(messages) < len(self._items):
            messages = [without_id(item) for item in messages]
        return settings | {"store": bool(settings.get("store")), "input": messages}

    def replies(self, reply: Json) -> list[str]:
        return [text_of(item.get("content")) for item in reply["output"] if item.get("type") == "message"]

    def relay(self, event: Json, screen: Screen) -> list[Json]:
        events = self._screened(event, screen) if screen.active else [event]
        if event.get("type") in self.last_events:
            self._said = self.replies(events[-1]["response"])
        for each in (each for each in events if screen.active and "sequence_number" in each):
            each["sequence_number"], self._sent = self._sent, self._sent + 1
        return events

    def _screened(self, event: Json, screen: Screen) -> list[Json]:
        kind, _, step = str(event.get("type")).rpartition(".")
        item = event.get("item_id") or (event.get("item") or {}).get("id")
        if step == "delta" and isinstance(event.get("delta"), str):
            key = item, kind, event.get("content_index"), event.get("summary_index")
            first = event | {"logprobs": []} if "logprobs" in event else event
            _, text = self._open.setdefault(key, (first, Sentences(screen, held=not kind.endswith(_PROSE))))
            return [first | {"delta": shown}] if (shown := text.feed(event["delta"])) else []
        ended = [key for key in self._open if (step == "done" and key[0] == item) or event["type"] in self.last_events]
        rests = (first | {"delta": text.finish()} for first, text in map(self._open.pop, ended))
        return [*(rest for rest in rests if rest["delta"]), screen.value(event)]

    def streamed(self) -> list[str]:
        return self._said


def _can_go_back(reasoning: Json) -> bool:
    """Not if it only names something that the upstream kept, or was changed on its way out."""
    return bool(reasoning.get("encrypted_content") or reasoning.get("content")) and WITHHELD_MARK not in str(reasoning)
