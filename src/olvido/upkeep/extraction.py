"""Having an LLM read a stored message, for the facts and updates that the rules miss."""

from collections.abc import Callable

import numpy as np

from olvido.models.chat import ChatModel
from olvido.recall.index import vector_of
from olvido.recall.views import View
from olvido.store.rows import Change, ClauseRow
from olvido.upkeep import facts, judge
from olvido.upkeep.supersession import retire

KNOWN_A_CLAUSE = 4
MIN_COSINE = 0.25


def material(view: View, record_id: str) -> tuple[list[ClauseRow], list[ClauseRow]]:
    """A message's clauses, and the current facts nearest to them: all that the LLM is shown."""
    lineage, index = view.lineage, view.index
    new = lineage.parts(record_id)
    known: dict[str | None, ClauseRow] = {}
    for clause in new:
        cosines = index.similarity(vector_of(clause))
        rows = [row for row in np.argsort(-cosines)[:50] if cosines[row] >= MIN_COSINE]
        near = [
            other
            for other in index.clauses(rows)
            if other.until is None and other.record_id != record_id and lineage.fact_of(other.id)
            if lineage.record_of(other).at <= lineage.record_of(clause).at
        ]
        known |= {lineage.fact_of(other.id): other for other in near[:KNOWN_A_CLAUSE]}
    return new, list(known.values())


def read(llm: ChatModel, new: list[ClauseRow], known: list[ClauseRow]) -> Callable[[View], None]:
    """Ask, outside any lock. The operation returned skips whatever was forgotten in the meantime."""
    found = judge.extract(llm, [c.statement for c in new], [c.statement for c in known])

    def operation(view: View) -> None:
        lineage = view.lineage
        for position, replaced in found.items():
            if clause := lineage.clauses.get(new[position].id):
                if not lineage.fact_of(clause.id):
                    facts.state(view, clause)
                for old in (known[i] for i in replaced if known[i].id in lineage):
                    if lineage.fact_of(old.id) != lineage.fact_of(clause.id):
                        retire(view, old, clause, "inferred")
        if row := lineage.records.get(new[0].record_id):
            view.apply(Change(records=[row._replace(unextracted=False)]))

    return operation
