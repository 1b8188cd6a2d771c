"""The few lasting facts that an assistant should always know. They are chosen afresh, and no text is stored.

The reader judges each clause as it is added. For one that it has not read, a quicker, worse sorter stands in.
"""

import numpy as np

from olvido.language import cues
from olvido.language.readers.protocol import URGENCY
from olvido.language.sorter import buckets
from olvido.language.terms import terms
from olvido.lineage.exchanges import Mask
from olvido.lineage.index import vector_of
from olvido.lineage.views import View
from olvido.recall import fitted
from olvido.recall.background import Background
from olvido.recall.embedding import Scale
from olvido.store.rows import ClauseRow

SURE, SURE_OF_HEALTH = 0.5, 0.25
"""For a clause that no reader has judged, by the sorter's chances."""
LONGEST = 300
"""A longer clause would take most of a profile."""
MOST_READ = 400
"""Of more such clauses than this, only the likeliest by their vectors are read, and as many of the latest answers."""
MOST = 40
ALIKE = 0.8
_URGENCY = np.array([0, *URGENCY.values()], np.float32)
"""For each of the sorter's classes."""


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
    index, arrays = view.index, fitted.sorter("profile", scale.family).arrays
    judged = index.columns["lasts"]
    rows = np.flatnonzero(told & np.isnan(judged))
    if len(rows) > MOST_READ and "likely" in arrays:
        likely = rows[np.argpartition(-index.similarity(arrays["likely"])[rows], MOST_READ)[:MOST_READ]]
        rows = np.union1d(likely, background.short_answers(rows)[-MOST_READ:])
    urgencies = {
        row: _sorted(view, c, background, scale) for row, c in zip(rows.tolist(), index.clauses(rows), strict=True)
    }
    urgencies |= {row: float(judged[row]) for row in np.flatnonzero(told & (judged > 0)).tolist()}
    chosen: list[ClauseRow] = []
    # Of two that are about as pressing, the later.
    best = sorted((row for row in urgencies if urgencies[row]), key=lambda row: (-round(urgencies[row], 2), -row))
    for clause in index.clauses(best[:MOST]):
        if not _is_quoted(view, clause) and not any(_repeats(view, background, clause, c, scale) for c in chosen):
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


def _is_quoted(view: View, clause: ClauseRow) -> bool:
    earlier = (part for part in view.lineage.parts(clause.record_id)[:20] if part.position <= clause.position)
    return any(view.once(part, cues.opens_a_quotation) for part in earlier)


def could_last(view: View, clause: ClauseRow, scale: Scale) -> bool:
    """Whether the profile would take this clause if no reader had judged it."""
    return bool(_sorted(view, clause, Background(view, view.index.columns["alive"]), scale))


def _sorted(view: View, clause: ClauseRow, background: Background, scale: Scale) -> float:
    """Its urgency by the sorter, or 0. It is worked out again if what the clause leans on changes."""
    before = next(reversed(background.of(clause)), None)
    memo, key = view.memo.setdefault(clause.id, {}), (scale, before and before.id)
    if memo.get("profile", (None,))[0] != key:
        hashed, sorter = (
            buckets(clause.statement, before.statement if before else ""),
            fitted.sorter("profile", scale.family),
        )
        chances = sorter.chances(hashed, vector_of(clause), vector_of(before) if before else None)
        lasts = 1 - chances[0] >= SURE or chances[1] >= SURE_OF_HEALTH
        # A bare "yes" whose question is gone says nothing.
        lasts &= bool(before) or not (cues.opens_as_an_answer(clause.text) and len(terms(clause.text)) < cues.SHORT)
        memo["profile"] = key, float(chances @ _URGENCY) if lasts else 0.0
    return float(memo["profile"][1])
