"""Facts: one node for each claim, however many times it was made, and what a reader says that it ends."""

from collections.abc import Collection, Iterable

import numpy as np

from olvido.language.readers.protocol import SURE, Reader, Statement
from olvido.language.terms import canonical, terms
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.store.rows import Change, ClauseRow, Edge, RecordRow
from olvido.upkeep.supersession import retire

NEAREST = 50
"""How many clauses a search by vector looks at."""


def twin_id(id: str) -> str:
    """The id of the fact that a clause founds, and the other way round.

    It is as random as the clause's, and a branch gets the same one when its writes are replayed.
    """
    return id[::-1]


def state(view: View, clause: ClauseRow) -> None:
    """Make a clause a source of the fact that it states, which is new unless it was said before."""
    said = canonical(clause.statement)
    for other in view.index.holding(set(terms(clause.statement))):
        if canonical(other.statement) == said and (fact := view.lineage.fact_of(other.id)):
            view.apply(Change(edges=[Edge(clause.id, fact, "supports")]))
            return
    row = RecordRow(twin_id(clause.id), "fact", at=0, maker="clauses")
    view.apply(Change(records=[row], edges=[Edge(clause.id, row.id, "supports")]))


class KnownFacts:
    """The facts of a user's other messages than that of `new`. Follows `Known`."""

    def __init__(self, view: View, new: Statement) -> None:
        self._view, self._new = view, new

    def frequency(self, term: str) -> int:
        return self._view.index.frequency(term)

    def holding(self, wanted: Collection[str], last: int) -> list[Statement]:
        return self._facts(self._view.index.holding(wanted, last))

    def nearest(self, least: float) -> list[Statement]:
        cosines = self._view.index.similarity(self._new.vector)
        near = self._view.index.clauses(row for row in np.argsort(-cosines)[:NEAREST] if cosines[row] >= least)
        return [fact for fact in self._facts(c for c in near if c.until is None) if fact.at <= self._new.at]

    def _facts(self, clauses: Iterable[ClauseRow]) -> list[Statement]:
        fact_of = self._view.lineage.fact_of
        return self._view.statements(c for c in clauses if c.record_id != self._new.record_id and fact_of(c.id))


def read(view: View, reader: Reader, clause: ClauseRow) -> None:
    """Make a fact of a claim. It supersedes what it ends, or is superseded if something later in event time ends it."""
    lineage, [new] = view.lineage, view.statements([clause])
    if not reader.claims(new):
        return
    state(view, clause)
    # A caller who gives a key has taken charge of that record's validity.
    if lineage.record_of(clause).key is not None:
        return
    found = [s for s in reader.candidates(new, KnownFacts(view, new)) if lineage.records[s.record_id].key is None]
    rows = {other.id: lineage.clauses[other.id] for other in found}
    earlier = [s for s in found if s.at <= new.at and ((until := rows[s.id].until) is None or until > new.at)]
    later = [other for other in found if other.at > new.at]
    ended = reader.ends([new], earlier).get(new.id, {}) if earlier else {}
    ending = reader.ends(later, [new]) if later else {}
    for id, other in rows.items():
        if ended.get(id, 0) >= SURE:
            retire(view, other, clause, Cause.INFERRED)
        elif ending.get(id, {}).get(new.id, 0) >= SURE:
            retire(view, clause, other, Cause.INFERRED)
