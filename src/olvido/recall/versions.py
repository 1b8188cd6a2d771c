"""The versions of one fact: those that supersession has linked, and those that only look like it."""

from collections.abc import Sequence

from olvido.lineage.index import vector_of
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.store.rows import ClauseRow

# Another statement is on the same matter if it scores this share of the best, is this close to it in meaning, and has
# this share of the query's words that the best has.
SCORE, COSINE, TERMS = 0.75, 0.45, 0.6


def chain(view: View, clauses: list[ClauseRow]) -> list[ClauseRow]:
    """These clauses with all that superseded them or that they superseded, oldest first."""
    lineage = view.lineage
    found = {clause.id: clause for clause in clauses}
    queue = list(found.values())
    while queue:
        clause = queue.pop()
        earlier = (old for old in lineage.ended_by(clause.id) if old.cause != Cause.DERIVED)
        later = lineage.clauses.get(clause.successor or "") if clause.cause != Cause.DERIVED else None
        for other in (*earlier, later):
            if other and other.id not in found:
                found[other.id] = other
                queue.append(other)
    return sorted(found.values(), key=lambda clause: when(view, clause))


def when(view: View, clause: ClauseRow) -> tuple[int, int]:
    return view.lineage.record_of(clause).at, view.index.rows[clause.id]


def of_one_matter(view: View, asked: set[str], ranked: Sequence[tuple[ClauseRow, float]]) -> list[ClauseRow]:
    """The first of these, and the others that may be earlier or later values of it, oldest first."""
    if not ranked:
        return []
    index, lineage, (best, top) = view.index, view.lineage, ranked[0]

    def matter(clause: ClauseRow) -> set[str]:
        rows = [index.rows[part.id] for part in lineage.parts(clause.record_id)]
        return {term for term in asked if index.in_any(term, rows)}

    found, wanted = {best.record_id: best}, matter(best)
    for clause, score in ranked[1:8]:
        other = index.columns["second_hand"][index.rows[clause.id]] or lineage.speaker_of(clause) != lineage.speaker_of(
            best
        )
        if other or clause.record_id in found or score < SCORE * top or vector_of(clause) @ vector_of(best) < COSINE:
            continue
        if wanted and sum(map(index.weight, wanted & matter(clause))) >= TERMS * sum(map(index.weight, wanted)):
            found[clause.record_id] = clause
    return sorted(found.values(), key=lambda clause: when(view, clause))
