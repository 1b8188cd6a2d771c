"""The few lasting facts that an assistant should always know. They are chosen afresh, and nothing of it is stored."""

from enum import IntEnum

import numpy as np

from olvido.language import cues
from olvido.language.sorter import Sorter, buckets
from olvido.language.terms import terms
from olvido.lineage.exchanges import Mask
from olvido.lineage.index import vector_of
from olvido.lineage.views import View
from olvido.recall import fitted
from olvido.recall.background import Background
from olvido.recall.embedding import Scale
from olvido.store.rows import ClauseRow


class Lasting(IntEnum):
    """What a sentence may be, from the most pressing to the least."""

    NOT = 0
    HEALTH = 1
    CONSTRAINT = 2
    PEOPLE = 3
    SELF = 4


SURE, SURE_OF_HEALTH = 0.6, 0.35
"""To leave out an allergy does more harm than to put in a cold."""
LONGEST = 300
"""A longer clause would take most of a profile."""
MOST_READ = 400
"""Of more clauses than this, only the likeliest by their vectors are read, and as many of the latest answers."""
MOST = 40
ALIKE = 0.8
_URGENCY = np.array([0, 1, 0.85, 0.7, 0.65], np.float32)


def lasting_facts(view: View, current: Mask, scale: Scale) -> list[ClauseRow]:
    """The most pressing first, no two alike. The choice is kept until the memory, or what is current in it, changes."""
    columns = view.index.columns
    told = current & ~columns["second_hand"] & (columns["length"] <= LONGEST)
    before, chosen = view.kept.get("profile", (None, []))
    if not np.array_equal(before, current):
        chosen = _chosen(view, told, Background(view, current), scale)
        view.kept["profile"] = current, chosen
    return list(chosen)


def _chosen(view: View, told: Mask, background: Background, scale: Scale) -> list[ClauseRow]:
    sorter, index, rows = fitted.sorter("profile", scale.family), view.index, np.flatnonzero(told)
    if len(rows) > MOST_READ and "likely" in sorter.arrays:
        likely = rows[np.argpartition(-index.similarity(sorter.arrays["likely"])[rows], MOST_READ)[:MOST_READ]]
        rows = np.union1d(likely, background.short_answers(rows)[-MOST_READ:])
    scored = [(_urgency(view, sorter, c, background), n, c) for n, c in enumerate(index.clauses(rows.tolist()))]
    chosen: list[ClauseRow] = []
    # Of two that are about as pressing, the later.
    for _, _, clause in sorted(((round(u, 2), n, c) for u, n, c in scored if u), reverse=True)[:MOST]:
        if not any(_repeats(view, background, clause, other, scale) for other in chosen):
            chosen.append(clause)
    return chosen


def _repeats(view: View, background: Background, one: ClauseRow, other: ClauseRow, scale: Scale) -> bool:
    """Two allergies are close in meaning too, so one must also have no word that the other lacks."""
    if (
        view.lineage.speaker_of(one) != view.lineage.speaker_of(other)
        or scale(vector_of(one) @ vector_of(other)) < ALIKE
    ):
        return False
    ours, theirs = ({t for c in (*background.of(c), c) for t in view.once(c, terms)} for c in (one, other))
    return ours <= theirs


def _urgency(view: View, sorter: Sorter, clause: ClauseRow, background: Background) -> float:
    """0 for a clause that is no lasting fact. It is worked out again if what the clause leans on changes."""
    before = next(reversed(background.of(clause)), None)
    memo, key = view.memo.setdefault(clause.id, {}), (sorter, before and before.id, view.lineage.size(clause.record_id))
    if memo.get("profile", (None,))[0] != key:
        hashed = buckets(clause.statement, before.statement if before else "")
        chances = sorter.chances(hashed, vector_of(clause), vector_of(before) if before else None)
        lasts = 1 - chances[Lasting.NOT] >= SURE or chances[Lasting.HEALTH] >= SURE_OF_HEALTH
        earlier = (part for part in view.lineage.parts(clause.record_id)[:20] if part.position <= clause.position)
        quoted = lasts and any(view.once(part, cues.opens_a_quotation) for part in earlier)
        memo["profile"] = key, float(chances @ _URGENCY) if lasts and not quoted else 0.0
    return float(memo["profile"][1])
