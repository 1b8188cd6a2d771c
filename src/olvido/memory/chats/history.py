"""A chat client sends its whole history with every turn. This finds what is new in it, and what has been erased."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from olvido import inputs
from olvido.forget.runs import NO_RUN, Runs, is_spoken, own_part
from olvido.language.clauses import split, without_clauses
from olvido.language.nested import ERASED
from olvido.language.payloads import edited
from olvido.language.terms import canonical, terms
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.memory.reading import Desk
from olvido.recall.present import as_record
from olvido.records import WITHHELD_MARK, Context, Record, new_id
from olvido.store.rows import RecordRow
from olvido.upkeep.writing import Entry

_TOOLS = ("tool", "function")
_PROMPTS = ("system", "developer")
Chat = list[dict[str, Any]]


class Said(NamedTuple):
    role: str
    text: str


def said_in(message: Any, what: str = "a message") -> Said:
    """Of a message in any of the APIs' forms. A tool's result and an item that is no message have no text."""
    if isinstance(message, Mapping) and "role" not in message and isinstance(kind := message.get("type"), str):
        return Said("tool" if kind.endswith("_output") else "assistant", "")
    role, text = inputs.message(message, what)
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    return Said("tool" if not text and any(map(is_result, parts)) else role, text)


def is_result(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "tool_result"


@dataclass(frozen=True, slots=True, repr=False)
class Taken:
    """`messages` may go to the model. `records` are the stored ones among them, and `clauses` theirs."""

    messages: Chat
    records: list[str]
    clauses: list[str]
    newest: Record | None
    """The user's new message."""
    after_a_forget: bool


class Conversation:
    """One request. A message is known again by its `origin`: see `forget/runs.py`.

    `erased` counts the clauses that were taken out of the history.
    """

    def __init__(self, engine: Engine, user_id: str, session_id: str | None) -> None:
        self._engine, self._user_id, self._session_id = engine, user_id, session_id
        self._spoken: list[tuple[str, str]] = []
        self._names: dict[int, str | None] = {}
        self._begun = False
        """Whether the last message is the start of the reply, for the model to go on from."""
        self.erased = 0

    def _runs(self, said: Sequence[tuple[str, str]]) -> Runs:
        return Runs.of_chat(self._engine.store.keys, self._user_id, said)

    def _entry(
        self, runs: Runs, n: int, role: str, text: str, sources: tuple[str, ...] = (), *, fresh: bool = False
    ) -> Entry:
        origin = runs.hashes[n] + (runs.run_of(n) if self._engine.guard.enabled else NO_RUN)
        row = RecordRow(
            new_id(), "episode", inputs.now(), role, self._session_id, origin=origin, name=self._names.get(n)
        )
        return Entry(row, text, sources, fresh=fresh, infer=True)

    def take(self, messages: Chat, *, again: bool = False) -> Taken:
        """Store what is new, and take what was erased out of the rest. If it is taken `again`, nothing is new."""
        said = [said_in(message, f"message {number}") for number, message in enumerate(messages, 1)]
        places = [number for number, message in enumerate(said) if is_spoken(*message)]
        self._spoken = [said[number] for number in places]
        self._begun = said[-1].role == "assistant" and is_spoken(*said[-1])
        self._names = {n: inputs.speaker(messages[number], f"message {number + 1}") for n, number in enumerate(places)}
        # A user's turn that a reply or a tool call already follows is history like any other.
        runs, fresh = self._runs(self._spoken), said[-1][0] == "user" and is_spoken(*said[-1]) and not again

        def clean(view: View) -> Chat:
            self.erased, cleaned = 0, list(messages)
            if view.lineage.fingerprints and self._engine.guard.enabled:
                lost, whole = self._lost(view, runs)
                first_lost = min(lost, default=len(said))
                for number, (role, _) in enumerate(said[: -1 if fresh else None]):
                    # A tool call and its result go with the message before them, if that went with its whole run.
                    n = bisect_right(places, number) - 1
                    gone = n in lost if places[n : n + 1] == [number] else n in whole and role not in _PROMPTS
                    erase = partial(self._erase, view, gone, n >= first_lost, not said[number][1] or role in _TOOLS)
                    cleaned[number] = edited(messages[number], erase)
                    name = self._names[n] if places[n : n + 1] == [number] else None
                    if name and not self._engine.guard.passed_name(view, name):
                        del cleaned[number]["name"]
            return cleaned

        with self._engine.reading(self._user_id) as view:
            entries = [] if again else self._unstored(view, runs, fresh)
            # Judged before the new turn is stored, which may lift the guard: what was erased stays out of the history.
            judged, version = clean(view), view.version
        drafts = self._engine.writer.draft(entries)

        def operation(view: View) -> Taken:
            moved = view.version != version
            cleaned = clean(view) if moved else judged
            wanted = {entry.record.origin for entry in (self._unstored(view, runs, fresh) if moved else entries)}
            for draft in drafts:
                if draft.entry.record.origin in wanted:
                    self._engine.writer.admit(view, draft)
            sent = {own: [row.id for row in view.sent_as(own) if not row.restriction] for own in runs.hashes}
            records, newest = [id for ids in sent.values() for id in ids], sent[runs.hashes[-1]] if fresh else []
            clauses = [clause.id for id in records for clause in view.lineage.parts(id)]
            new = as_record(view, newest[-1]) if newest else None
            return Taken(list(cleaned), records, clauses, new, bool(view.lineage.fingerprints))

        turn = self._engine.write(self._user_id, operation)
        Desk.of(self._engine, self._user_id).after_adding([entry.record.id for entry in entries], with_llm=False)
        return turn

    def cleaned(self, value: Any) -> Any:
        """What goes to the model beside the messages, such as its instructions and its tools."""
        with self._engine.reading(self._user_id) as view:
            return (
                edited(value, partial(self._erase, view, False, False, False)) if view.lineage.fingerprints else value
            )

    def _lost(self, view: View, runs: Runs) -> tuple[set[int], set[int]]:
        if not (view.lineage.fingerprints and self._engine.guard.enabled):
            return set(), set()
        lost, whole = runs.forgotten(view.lineage)
        return lost | {n for n, own in enumerate(runs.hashes) if self._engine.guard.knows(view, own)}, whole

    def _unstored(self, view: View, runs: Runs, fresh: bool) -> list[Entry]:
        rows, (lost, _) = view.lineage.records.values(), self._lost(view, runs)
        known, entries = set(filter(view.sent_as, runs.hashes)), []
        for n, (role, text) in enumerate(self._spoken[: -1 if fresh or self._begun else None]):
            if runs.hashes[n] not in known and n not in lost and not _is_remnant(view, text):
                known.add(runs.hashes[n])
                entries.append(self._entry(runs, n, role, text))
        if fresh:
            last = next((r for r in reversed(rows) if r.role == "user" and r.session_id == self._session_id), None)
            asked = [text for role, text in self._spoken if role == "user"]
            # The same turn again is a retry, unless the history shows that the user really said it twice.
            if not (last and own_part(last.origin) == runs.hashes[-1]) or asked[-2:] == asked[-1:] * 2:
                entries.append(self._entry(runs, len(runs.hashes) - 1, "user", asked[-1], fresh=True))
        return entries

    def _erase(self, view: View, lost: bool, exposed: bool, wordless: bool, text: str, data: bool) -> str:
        """Of a message that `lost` anything, only what memory still holds is passed on, however plain its words.

        Data, and all of a `wordless` message, is held to more once the conversation has been `exposed` to the fact.
        """
        data = exposed and (data or wordless)
        if (key := hash((text, lost, data))) in view.passed:
            return text
        blocks = partial(self._engine.guard.blocks, view, old=True, data=data)
        rest = without_clauses(text, lambda clause: (lost and not _is_held(view, clause)) or blocks(clause))
        self.erased += rest.withheld
        if rest == text:
            view.passed.add(key)
        return str(rest) or ERASED

    def check(self, context: Context) -> None:
        """Refuse a reply, even one that is only tool calls, if something that the model saw has been forgotten."""
        with self._engine.reading(self._user_id) as view:
            self._engine.writer.resolve(view, context.sources)

    def reply(self, shown: str, context: Context) -> None:
        """Store a reply, given as the client has it, so that it is known when it is sent again."""
        if (text := shown.replace(f" {WITHHELD_MARK}", "").replace(WITHHELD_MARK, "")).strip():
            runs = self._runs([*self._spoken, ("assistant", inputs.text(shown, "The reply"))])
            entry = self._entry(
                runs, len(self._spoken), "assistant", text.lstrip() if text != shown else text, context.sources
            )
            self._engine.write(self._user_id, self._engine.writer.storing([entry]))
            self._spoken.append(("assistant", shown))


def _is_remnant(view: View, text: str) -> bool:
    """What a forget has left of a message in a saved thread. Memory has that already."""
    clauses = (piece.statement for piece in split(text) if piece.text != ERASED)
    return text == ERASED or bool(view.lineage.fingerprints and all(_is_held(view, clause) for clause in clauses))


def _is_held(view: View, text: str) -> bool:
    alike = view.index.holding(wanted) if (wanted := terms(text)) else view.lineage.clauses.values()
    return canonical(text) in (view.once(clause, canonical) for clause in alike)
