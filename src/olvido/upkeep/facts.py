"""Facts: one node for each claim of a speaker's, however many times it was made, and the search among them."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np

from olvido.language.readers.protocol import Statement, follows
from olvido.language.terms import canonical, terms
from olvido.lineage.postings import keywords
from olvido.lineage.views import View
from olvido.records import Vectors
from olvido.store.rows import WAITING, Change, ClauseRow, Edge, RecordRow

KEYWORDS, KEYWORDS_ELSEWHERE = 0.15, 0.5
"""What having all the terms adds to a cosine: the default embedder's, and that of one whose worth is unknown."""
LOOKED_AT = 400
"""How many clauses a search passes over, at most, and how far back the turn before is looked for."""


def twin_id(id: str) -> str:
    """The id of the fact that a clause founds, and the other way round.

    It is as random as the clause's, and a branch gets the same one when its writes are replayed.
    """
    return id[::-1]


def state(view: View, clause: ClauseRow) -> None:
    """Make a clause a source of the fact that it states, which is new unless its speaker said it before."""
    lineage = view.lineage
    if lineage.fact_of(clause.id):
        return
    said = canonical(clause.statement), lineage.speaker_of(clause)
    # "Tuesday" and "yes" mean something else in each exchange.
    for other in view.index.holding(set(terms(clause.statement))) if " " in said[0] else ():
        if (canonical(other.statement), lineage.speaker_of(other)) == said and (fact := lineage.fact_of(other.id)):
            view.apply(Change(edges=[Edge(clause.id, fact, "supports")]))
            return
    row = RecordRow(twin_id(clause.id), "fact", at=0, maker="clauses")
    view.apply(Change(records=[row], edges=[Edge(clause.id, row.id, "supports")]))


def _preceding(view: View, one: Statement) -> Iterator[Statement]:
    """The clauses before this one in its conversation, nearest first."""
    index, row = view.index, view.index.rows[one.id]
    stored = filter(None, map(view.lineage.clauses.get, reversed(index.ids[max(0, row - LOOKED_AT) : row])))
    for clause in (clause for clause in stored if view.lineage.record_of(clause).session_id == one.session_id):
        [other] = view.statements([clause])
        if other.role in ("user", "assistant") and other.at <= one.at:
            if not follows(other, one):
                return
            yield other


def in_exchange(view: View, one: Statement) -> Statement:
    """With the end of the user's last words before it, and the end of the reply to those."""
    before: list[Statement] = []
    for other in _preceding(view, one):
        if other.role == "user" and before and before[-1].role == "user" and other.record_id != before[-1].record_id:
            break
        if other.role == "user" or not before:
            before.append(other)
        if sum(each.role == "user" for each in before) == 2:
            break
    return one._replace(before=tuple(reversed(before)))


class KnownFacts:
    """What the speaker of `new` had said that held until then, or else what they said `later`. Follows `Known`.

    A message that arrived before and still waits to be read may be in another thread's hands, so all of it counts.
    """

    def __init__(self, view: View, new: Statement, *, english_only: bool, later: bool = False) -> None:
        self._view, self._new, self._later, self.english_only = view, new, later, english_only

    def frequency(self, term: str) -> int:
        return self._view.index.frequency(term)

    def holding(self, wanted: Collection[str], last: int) -> list[Statement]:
        return list(self._facts(self._view.index.holding(wanted, last)))

    def nearest(self, queries: Vectors, words: str, most: int) -> list[Statement]:
        index, at = self._view.index, self._new.at
        columns = index.columns
        timely = columns["since"] > at if self._later else (columns["since"] <= at) & (columns["until"] >= at)
        if not len(rows := np.flatnonzero(timely & columns["alive"] & ~columns["second_hand"])):
            return []
        cosines = np.max([index.similarity(query) for query in queries], axis=0)
        weight = KEYWORDS if self.english_only else KEYWORDS_ELSEWHERE
        scores = (cosines + weight * index.overlap(keywords(words)))[rows]
        best = np.argpartition(-scores, min(LOOKED_AT, len(rows)) - 1)[:LOOKED_AT]
        ranked = index.clauses(rows[best[np.argsort(-scores[best], kind="stable")]].tolist())
        return list(islice(self._facts(ranked), most))

    def just_said(self) -> list[Statement]:
        return list(self._facts(self._view.lineage.clauses[one.id] for one in reversed(self._new.before)))

    def _facts(self, clauses: Iterable[ClauseRow]) -> Iterator[Statement]:
        """One statement of each, with the clause before it."""
        seen: set[object] = set()
        for clause in filter(self._fits, clauses):
            row = self._view.lineage.record_of(clause)
            if (which := (self._view.lineage.fact_of(clause.id) or clause.id, row.agent_id, row.pinned)) not in seen:
                seen.add(which)
                [one] = self._view.statements([clause])
                yield one._replace(before=tuple(islice(_preceding(self._view, one), 1)))

    def _fits(self, clause: ClauseRow) -> bool:
        lineage, new, rows = self._view.lineage, self._new, self._view.index.rows
        row, arrived_before = lineage.record_of(clause), rows[clause.id] < rows[new.id]
        if row.role != "user" or row.id == new.record_id or row.key is not None:
            return False
        if row.name and new.name and canonical(row.name) != canonical(new.name):
            return False
        if self._later:
            return row.at > new.at and row.reading != WAITING and bool(lineage.fact_of(clause.id))
        # What this message was taken to end, when it was last read, is judged again.
        ended_here = (successor := lineage.clauses.get(clause.successor or "")) and successor.record_id == new.record_id
        held = clause.until is None or clause.until > new.at or bool(ended_here)
        stated = bool(lineage.fact_of(clause.id)) or (arrived_before and row.reading == WAITING)
        return held and stated and (row.at < new.at or (row.at == new.at and arrived_before))
