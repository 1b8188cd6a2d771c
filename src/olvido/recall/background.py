"""What a clause cannot be understood without: the question that it answers, and what its pronouns mean."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from olvido.language import cues
from olvido.language.clauses import is_question
from olvido.lineage.exchanges import Exchanges, Mask, Numbers
from olvido.lineage.views import View
from olvido.store.rows import ClauseRow

REACH = 6
"""How many clauses back a person is looked for."""


class Background:
    """It gives only clauses whose rows are `shown`. Where the right one is not, it gives none in its place."""

    def __init__(self, view: View, shown: Mask) -> None:
        self._view, self._shown, self._talk = view, shown, Exchanges.of(view)
        self._known: dict[str, list[ClauseRow]] = view.kept.setdefault("leaned on", {})

    def of(self, clause: ClauseRow) -> list[ClauseRow]:
        """In the order that they were said."""
        if not (found := [earlier for earlier in self._leaned_on(clause) if self._is_shown(earlier)]):
            return found
        further = self._leaned_on(found[0]) if len(found) == 1 and not is_question(found[0].text) else ()
        return [*filter(self._is_shown, further), *found]

    def answer_to(self, question: ClauseRow) -> ClauseRow | None:
        first = next(iter(self._parts(self._talk.after[self._message(question)])), None)
        return first if first and self._is_shown(first) and self._question_before(first) == question else None

    def sequel(self, clause: ClauseRow) -> list[ClauseRow]:
        """The next sentences of its message, while they go on about the same thing."""
        found: list[ClauseRow] = []
        for later in self._view.lineage.parts(clause.record_id):
            is_next = later.position == clause.position + 1 and len(found) < 2 and self._is_shown(later)
            if is_next and self._view.once(later, cues.points_back) and not is_question(later.text):
                found.append(clause := later)
        return found

    def short_answers(self, rows: Numbers) -> Numbers:
        """Of these rows, those that are likely to mean little without the question before them."""
        columns, messages = self._view.index.columns, self._talk.of_row[rows]
        asked = self._talk.takes_turn[messages] & (self._talk.asking[self._talk.before[messages]] > 0)
        return np.compress(asked & (columns["position"][rows] == 0) & (columns["length"][rows] < 60), rows)

    def before(self, clause: ClauseRow) -> ClauseRow | None:
        return next(self._earlier(clause), None)

    def _is_shown(self, clause: ClauseRow) -> bool:
        return bool(self._shown[self._view.index.rows[clause.id]])

    def _message(self, clause: ClauseRow) -> int:
        return self._view.index.messages[clause.record_id]

    def _parts(self, message: int) -> list[ClauseRow]:
        return self._view.lineage.parts(self._talk.record(message).id) if self._talk.alive[message] else []

    def _earlier(self, clause: ClauseRow) -> Iterator[ClauseRow]:
        """Going back, as far as a gap that an erasure left: what lies beyond that is not what was meant."""
        message, expected = self._message(clause), clause.position - 1
        for other in reversed(self._view.lineage.parts(clause.record_id) if clause.position else ()):
            if other.position == expected:
                expected -= 1
                yield other
        for _ in range(REACH if expected < 0 else 0):
            if not (parts := self._parts(message := self._talk.before[message])) or self._talk.record(message).redacted:
                return
            yield from reversed(parts)

    def _question_before(self, clause: ClauseRow) -> ClauseRow | None:
        message = self._message(clause)
        if clause.position > 1 or not self._talk.takes_turn[message] or self._talk.second_hand[message]:
            return None
        last = self._parts(self._talk.before[message])[-2:]
        return next((other for other in reversed(last) if self._view.once(other, is_question)), None)

    def _leaned_on(self, clause: ClauseRow) -> list[ClauseRow]:
        """It is the same for every query, until the view changes."""
        if clause.id not in self._known:
            self._known[clause.id] = self._worked_out(clause)
        return self._known[clause.id]

    def _worked_out(self, clause: ClauseRow) -> list[ClauseRow]:
        once, question, person = self._view.once, self._question_before(clause), None
        asked = [question] if question and once(clause, cues.needs_its_question) else []
        if once(clause, cues.has_loose_person):
            earlier = list(islice(self._earlier(clause), REACH))
            named = (c for test in (cues.names_a_person, cues.names_someone) for c in earlier if once(c, test))
            person = next(named, None)
        if person:
            return [person] if person.record_id == clause.record_id or person in asked else [person, *asked]
        if once(clause, cues.points_back) and (clause.position or not question):
            return list(islice(self._earlier(clause), 1))
        return asked
