"""A baseline: how the first release ranked, clause by clause, and the context that it made of its hits."""

from collections import Counter

import numpy as np

from olvido.language.terms import canonical
from olvido.lineage.postings import keywords
from olvido.lineage.views import View
from olvido.memory import Memory
from olvido.recall.rank import relevance
from olvido.records import Vectors
from olvido.store.rows import ClauseRow


def _ranked(view: View, query: str, vector: Vectors, k: int) -> list[ClauseRow]:
    index, wanted, cosines = view.index, keywords(query), view.index.similarity(vector)
    own, discounts = relevance(index, query, vector), 0.04 * index.columns["second_hand"]
    order = np.argsort(discounts - own, kind="stable")[: 4 * k + 120].tolist()
    distinct = {canonical(c.statement): c for c in reversed(index.clauses(order)) if c.until is None}
    scores, seen = {}, Counter[str]()
    for clause in sorted(distinct.values(), key=lambda c: order.index(index.rows[c.id]))[: k + 30]:
        row, rows = index.rows[clause.id], [index.rows[part.id] for part in view.lineage.parts(clause.record_id)]
        words = sum(index.weight(t) for t in wanted if index.in_any(t, rows)) / (sum(map(index.weight, wanted)) or 1)
        whole = 0.7 * cosines[rows].max() + 0.3 * words
        scores[clause] = (own[row] + whole) / 2 - discounts[row] - 0.12 * min(2, seen[clause.record_id])
        seen[clause.record_id] += 1
    return sorted(scores, key=lambda clause: -scores[clause])[:k]


def recall(memory: Memory, user: str, query: str, k: int) -> list[str]:
    """The clauses' ids."""
    with memory.engine.reading(user) as view:
        return [clause.id for clause in _ranked(view, query, memory.engine.embedding([query])[0], k)]


def context(memory: Memory, user: str, query: str, budget: int = 2000) -> str:
    """Ten clauses, oldest first, with no date and no name."""
    lines, room = [], budget + 1
    for hit in filter(None, (memory.get(id, user_id=user) for id in recall(memory, user, query, 10))):
        if len(line := "- " + f"({hit.role}) " * (hit.role != "user") + " ".join(hit.text.split())) < room:
            lines.append((hit.at, line))
            room -= len(line) + 1
    return "\n".join(line for _, line in sorted(lines, key=lambda dated: dated[0]))
