"""A chat client sends its whole history with every turn. This finds what is new in it, and what has been erased."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from olvido import inputs
from olvido.language.clauses import without_clauses
from olvido.language.nested import ERASED, scrubbed
from olvido.language.terms import canonical
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.records import Context, new_id
from olvido.store.rows import RecordRow
from olvido.upkeep.writing import Entry

_TEXTS = ("content", "text", "refusal", "arguments", "input", "reasoning", "reasoning_content")
_STORED = ("user", "assistant")
Chat = list[dict[str, Any]]


@dataclass(frozen=True, slots=True, repr=False)
class Turn:
    """`messages` may go to the model. `records` are the stored ones among them, and `clauses` theirs."""

    messages: Chat
    records: list[str]
    clauses: list[str]


class Conversation:
    """A message is known again by its `origin`: a keyed fingerprint of its role and text, which a forget keeps."""

    def __init__(self, engine: Engine, user_id: str, session_id: str | None) -> None:
        self._engine, self._user_id, self._session_id = engine, user_id, session_id

    def _origin(self, role: str, text: str) -> bytes:
        return self._engine.store.keys.fingerprint("chat", self._user_id, role, text.strip())

    def _entry(self, role: str, text: str, sources: tuple[str, ...] = (), *, fresh: bool = False) -> Entry:
        row = RecordRow(new_id(), "episode", inputs.now(), role, self._session_id, origin=self._origin(role, text))
        return Entry(row, text, sources, fresh=fresh, infer=True)

    def take(self, messages: Chat) -> Turn:
        """Store what is new, and take what was erased out of the rest."""
        said = [inputs.message(message, f"message {number}") for number, message in enumerate(messages, 1)]
        # A user's turn that a reply or a tool call already follows is history like any other.
        fresh = len(said) - 1 if said[-1][0] == "user" else None
        with self._engine.reading(self._user_id) as view:
            entries = self._unstored(view, said, fresh)
        drafts = self._engine.writer.draft(entries)

        def operation(view: View) -> Turn:
            # Judged before the new turn is stored, which may lift the guard: what was erased stays out of the history.
            cleaned = [m if i == fresh else _cleaned(m, self._eraser(view, *said[i])) for i, m in enumerate(messages)]
            wanted = {entry.record.origin for entry in self._unstored(view, said, fresh)}
            for draft in drafts:
                if draft.entry.record.origin in wanted:
                    self._engine.writer.admit(view, draft)
            origins = {self._origin(role, text) for role, text in said}
            records = [row.id for row in view.lineage.records.values() if row.origin in origins]
            return Turn(cleaned, records, [clause.id for id in records for clause in view.lineage.parts(id)])

        return self._engine.write(self._user_id, operation)

    def _unstored(self, view: View, said: Sequence[tuple[str, str]], fresh: int | None) -> list[Entry]:
        rows = view.lineage.records.values()
        known, entries = {row.origin for row in rows}, []
        for role, text in said[:fresh]:
            origin = self._origin(role, text)
            if role in _STORED and text and origin not in known and origin not in view.lineage.fingerprints:
                known.add(origin)
                entries.append(self._entry(role, text))
        if fresh is not None and (text := said[fresh][1]):
            last = next((r for r in reversed(rows) if r.role == "user" and r.session_id == self._session_id), None)
            asked = [text for role, text in said if role == "user"]
            # The same turn again is a retry, unless the history shows that the user really said it twice.
            if not (last and last.origin == self._origin("user", text)) or asked[-2:] == [text, text]:
                entries.append(self._entry("user", text, fresh=True))
        return entries

    def _eraser(self, view: View, role: str, text: str) -> Callable[[str], str]:
        guard, origin = self._engine.guard, self._origin(role, text)
        if not view.lineage.fingerprints:
            return lambda text: text
        # Of a message that lost anything, only what memory still holds is passed on, however plain its words.
        lost = origin in view.lineage.fingerprints
        held = {canonical(clause.statement) for clause in view.lineage.clauses.values()} if lost else set()
        return lambda text: without_clauses(
            text, lambda c: guard.blocks(view, c) or (lost and canonical(c) not in held)
        )

    def check(self, context: Context) -> None:
        """Refuse a reply, even one that is only tool calls, if something that the model saw has been forgotten."""
        with self._engine.reading(self._user_id) as view:
            self._engine.writer.resolve(view, context.sources)

    def screened(self, text: str) -> str:
        with self._engine.reading(self._user_id) as view:
            return (self._engine.guard.screen(view, text) or ERASED) if text.strip() else text

    def reply(self, text: str, context: Context) -> None:
        """Store a reply, given as the client has it, so that it is known when it is sent again."""
        if text.strip() and text != ERASED:
            entry = self._entry("assistant", inputs.text(text, "The reply"), context.sources)
            self._engine.write(self._user_id, self._engine.writer.storing([entry]))


def _cleaned(value: Any, erase: Callable[[str], str], key: str = "") -> Any:
    """A message with its text cleaned wherever that is: content, parts, refusals, and the arguments of tool calls."""
    if isinstance(value, Mapping):
        return {name: _cleaned(item, erase, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, erase, key) for item in value]
    if not (isinstance(value, str) and value.strip() and key in _TEXTS):
        return value
    if key == "arguments" or value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            clean = scrubbed(parsed, lambda claim: erase(claim) != claim)
            return value if clean == parsed else json.dumps(clean, ensure_ascii=False)
    return erase(value) or ERASED
