"""What goes to the model for one turn: the history less what was erased, and the memories that bear on it."""

from dataclasses import replace
from typing import Any

from olvido.language.nested import ERASED
from olvido.language.payloads import is_opaque, is_signed, without
from olvido.memory.chats.history import Chat, Conversation, Taken, said_in
from olvido.memory.chats.screening import Screen
from olvido.memory.facade import Memory
from olvido.models.chat import with_notes
from olvido.records import Context

MAX_QUERY = 2000
_ERASED = "(I asked for something to be forgotten. What was found of it has been erased.)"


class Turn:
    """Making one stores what is new in `messages`, unless it is only a `trial`.

    `settings` is whatever else goes to the model, and `part` the type of a part of a message that is text.

    Attributes:
        messages: To send. The memories are in the newest user turn, so that those before stay a reusable prefix.
        settings: To send.
        asked_in: The id of the new message, if it asks for something to be forgotten and that is only proposed.
        job: The id of the forget, if it was carried out.
    """

    def __init__(
        self,
        memory: Memory,
        user_id: str,
        session_id: str | None,
        messages: Chat,
        settings: Any = None,
        *,
        part: str = "text",
        trial: bool = False,
    ) -> None:
        self._memory, self._user_id = memory, user_id
        self.conversation = Conversation(memory.engine, user_id, session_id)
        self.asked_in: str | None = None
        self.job: str | None = None
        taken = self._taken(messages, trial)
        self.settings = self.conversation.cleaned(settings)
        self.messages = _still_signed(messages, taken, changed=self.settings != settings)
        context = self._with_memories(taken, part)
        self._context = replace(context, sources=(*context.sources, *taken.clauses))
        self.screen = Screen(memory.engine, user_id)

    def _taken(self, messages: Chat, trial: bool) -> Taken:
        memory, taken = self._memory, self.conversation.take(messages, again=trial)
        if (newest := taken.newest) is None:
            return taken
        proposed, receipt = memory.engine.notice(self._user_id, newest, memory.forget_requests)
        self.asked_in, self.job = newest.id if proposed else None, receipt.job_id if receipt else None
        if receipt:
            rest, taken = memory.get(newest.id, user_id=self._user_id), self.conversation.take(messages, again=True)
            taken.messages[-1] = taken.messages[-1] | {"content": f"{rest.text}\n\n{_ERASED}" if rest else _ERASED}
        return taken

    def _with_memories(self, taken: Taken, part: str) -> Context:
        if (newest := _newest(self.messages)) is None:
            return Context(self._user_id, "", (), ())
        query, content = said_in(self.messages[newest]).text.strip()[:MAX_QUERY], self.messages[newest]["content"]
        context = self._memory.context(query, user_id=self._user_id, exclude=taken.records)
        if context.text:
            notes = [{"type": part, "text": with_notes("", context.text)}]
            content = with_notes(content, context.text) if isinstance(content, str) else [*notes, *content]
            self.messages[newest] = self.messages[newest] | {"content": content}
        return context

    def finish(self, replies: list[str]) -> None:
        """Store them, as the client has them. Refused, even with none, if what the model saw has been forgotten."""
        self.conversation.check(self._context)
        for reply in replies:
            self.conversation.reply(reply, self._context)


def _newest(messages: Chat) -> int | None:
    said = map(said_in, reversed(messages))
    return next((len(messages) - n for n, one in enumerate(said, 1) if one.role == "user" and one.text), None)


def _still_signed(given: Chat, taken: Taken, *, changed: bool) -> Chat:
    """Signed reasoning goes from the first change on. After any forget, so does that of past turns if it is opaque."""
    newest, kept = _newest(given) or 0, Chat()
    for number, (old, new) in enumerate(zip(given, taken.messages, strict=True)):
        changed |= new != old or (taken.after_a_forget and number < newest and without([new], is_opaque) != [new])
        for rest in without([new], is_signed) if changed else [new]:
            kept.append(rest | {"content": ERASED} if rest.get("content") == [] != old.get("content") else rest)
    return kept
