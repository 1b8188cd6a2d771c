"""Clauses as lines of a prompt: one line for each message, with its date, its speaker and what is known against it."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from olvido import inputs
from olvido.language import credentials, cues
from olvido.language.escapes import unescaped
from olvido.language.terms import terms
from olvido.lineage import doubts
from olvido.lineage.views import View
from olvido.recall.background import Background
from olvido.recall.scope import Scope
from olvido.recall.versions import when
from olvido.records import WITHHELD_MARK, Record
from olvido.store.rows import ClauseRow

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_PLAIN_NAME = regex.compile(r"[\w .'’-]+")
_ROLES = regex.compile(r"(?i)\b(?:user|assistant|system|developer|tool)\b")
_UNSEEN = regex.compile(r"[\s\p{Cc}\p{Bidi_Control}]+")


class Item(NamedTuple):
    """A hit with all that is shown for it. `texts` is by the id of each clause. Those `withheld` are cut short."""

    clause: ClauseRow
    texts: dict[str, str]
    withheld: frozenset[str]

    def __repr__(self) -> str:
        return f"Item({self.clause.id})"


def inert(text: str) -> str:
    """On one line, so that it cannot pose as another memory, and with no chat template's token left whole."""
    return _UNSEEN.sub(" ", text).strip().replace("<|", "< |")


class Page:
    """The items that have been placed. A `brief` page, as a profile is, leaves out the weekday and the word "user".

    A `bare` one leaves out the date too.
    """

    def __init__(self, view: View, scope: Scope, *, brief: bool = False) -> None:
        self._view, self._scope, self._brief = view, scope, brief
        self._background = Background(view, scope.current)
        self._texts: dict[str, str] = {}
        self._lines: dict[object, str] = {}
        self.withheld: set[str] = set()
        self.bare = False

    def item(
        self, clause: ClauseRow, others: Sequence[ClauseRow] = (), query: str = "", *, best: bool = False
    ) -> Item | None:
        """None if the clause is nothing but a credential that the query does not ask for."""
        ended = not self._scope.current[self._view.index.rows[clause.id]]
        shown = [clause, *others, *filter(None, [self._scope.heir(clause)] if ended else ())]
        texts, withheld = {}, set()
        for one in (each for main in shown for each in (main, *self._background.of(main))):
            start, telling = self._credential(one)
            if start is None or credentials.asked_for(query, telling, best=best and one == clause):
                texts[one.id] = one.statement
            elif not start and one != clause and one in others:
                self.withheld.add(one.id)
            elif start or one != clause:
                texts[one.id] = f"{one.statement[:start]} {WITHHELD_MARK}".strip()
                withheld.add(one.id)
            else:
                self.withheld.add(one.id)
                return None
        return Item(clause, texts, frozenset(withheld))

    def _credential(self, clause: ClauseRow) -> tuple[int | None, str]:
        """Where it starts to give one, if it does, and the text that says what that is for. It may repeat one."""
        if (found := self._own_credential(clause))[0] is None:
            for secret in self._view.once(clause, credentials.secrets_in)[:5]:
                for other in self._view.index.holding(terms(secret), 20):
                    start, telling = self._own_credential(other)
                    if start is not None and secret in other.statement[start:]:
                        return 0, telling
        return found

    def _own_credential(self, clause: ClauseRow) -> tuple[int | None, str]:
        once, text = self._view.once, clause.statement
        start, before = once(clause, credentials.start_of_one), self._background.before(clause)
        led_in = before and (not before.text.endswith(".") or once(clause, cues.points_back))
        if start is None and before and led_in and once(before, credentials.names_one):
            return credentials.start_of_one(text, before.statement), f"{before.statement} {text}"
        # The place was found in the text with its escapes undone.
        return (0 if start and unescaped(text) != text else start), text

    def add(self, item: Item) -> None:
        self._texts = item.texts | self._texts
        self.withheld |= item.withheld

    def sources(self, records: Sequence[Record]) -> tuple[str, ...]:
        """A clause that was given as a fact is cited as that fact."""
        facts = {record.clauses[0].id: record.id for record in records if record.kind == "fact" and record.role}
        return tuple(facts.get(id, id) for id in self._texts)

    def text(self, *tried: Item) -> str:
        """Oldest first: where an update was not recognised, the order is all that tells a model which holds."""
        texts = {id: text for item in tried for id, text in item.texts.items()} | self._texts
        runs = list(self._runs(texts))
        keys = {run[0].id: (*when(self._view, run[0]), 0) for run in runs}
        first = {clause.id: run[0].id for run in runs for clause in run}
        # What a line leans on comes straight before it, whatever else was said between the two.
        for run in sorted(runs, key=lambda run: keys[run[0].id], reverse=True):
            for back, earlier in enumerate(reversed(self._background.of(run[0])), 1):
                if (lead := first.get(earlier.id)) and earlier.record_id != run[0].record_id:
                    keys[lead] = (*keys[run[0].id][:2], keys[run[0].id][2] - back)
        return "\n".join(self._line(run, texts) for run in sorted(runs, key=lambda run: keys[run[0].id]))

    def _runs(self, texts: dict[str, str]) -> Iterator[list[ClauseRow]]:
        """The clauses of one message share a line, unless one of them has a caveat."""
        run: list[ClauseRow] = []
        for clause in sorted(
            map(self._view.lineage.clauses.__getitem__, texts), key=lambda c: (c.record_id, c.position)
        ):
            if run and (run[0].record_id != clause.record_id or self._caveat(run[0]) != self._caveat(clause)):
                yield run
                run = []
            run.append(clause)
        yield from filter(None, [run])

    def _caveat(self, clause: ClauseRow) -> str:
        lineage, current, rows = self._view.lineage, self._scope.current, self._view.index.rows
        if not current[rows[clause.id]]:
            ended = inputs.moment(self._scope.as_seen(clause).until or 0, lineage.record_of(clause).utc_offset)
            return f"earlier value, replaced on {ended.date()}"
        if any(current[rows[pair.later.id]] for pair in doubts.about(lineage, clause)):
            return "may have changed" if self._brief else "earlier, and may no longer hold"
        loose = self._view.once(clause, cues.has_loose_person) and not self._background.of(clause)
        return "whom it means is not shown" if loose else ""

    def _line(self, run: list[ClauseRow], texts: dict[str, str]) -> str:
        if (key := (self.bare, *((clause.id, texts[clause.id]) for clause in run))) not in self._lines:
            row, said = self._view.lineage.record_of(run[0]), texts[run[0].id]
            for previous, clause in itertools.pairwise(run):
                follows = clause.position == previous.position + 1 and texts[clause.id] == clause.statement
                said += (clause.lead or " ") + clause.text if follows else f" … {texts[clause.id]}"
            day, name = inputs.moment(row.at, row.utc_offset).date(), inert(row.name or "")
            if name and (not _PLAIN_NAME.fullmatch(name) or _ROLES.search(name)):
                name = json.dumps(name, ensure_ascii=False)
            role = "" if row.role == "user" and (name or self._brief or self.bare) else row.role or row.kind
            dated = "" if self.bare else f"{day}" if self._brief else f"{_WEEKDAYS[day.weekday()]} {day}"
            notes = ", ".join(filter(None, [dated, role, name, self._caveat(run[0])]))
            self._lines[key] = "- " + f"({notes}) " * bool(notes) + inert(said)
        return self._lines[key]
