"""Facts: one node for each claim, however many times it was made."""

from olvido.recall.views import View
from olvido.store.rows import Change, ClauseRow, Edge, RecordRow
from olvido.text.terms import canonical, terms
from olvido.upkeep.clauses import is_question


def is_told(record: RecordRow, clause: ClauseRow) -> bool:
    """Whether the user asserted this. A question about something is no reason to know it."""
    return record.kind == "episode" and record.role == "user" and not is_question(clause.text)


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
