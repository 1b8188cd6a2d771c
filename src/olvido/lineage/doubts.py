"""Pairs of clauses of which a reader took the later to end the earlier. One that it was unsure of is a doubt."""

from collections.abc import Iterator
from typing import NamedTuple

from olvido.language.readers.protocol import SURE
from olvido.lineage.graph import Lineage
from olvido.reasons import Cause
from olvido.store.rows import ENDS, ClauseRow, Link


class Pair(NamedTuple):
    later: ClauseRow
    earlier: ClauseRow
    score: float

    @property
    def id(self) -> str:
        return self.later.id[:16] + self.earlier.id[:16]


def _open(later: ClauseRow, earlier: ClauseRow | None, link: Link) -> Iterator[Pair]:
    if earlier and link.kind == ENDS and link.score < SURE and earlier.cause != Cause.RESTORED:
        yield Pair(later, earlier, link.score)


def raised_by(lineage: Lineage, later: ClauseRow) -> list[Pair]:
    """Whether or not the two are still current."""
    return [pair for link in later.links for pair in _open(later, lineage.clauses.get(link.earlier), link)]


def about(lineage: Lineage, earlier: ClauseRow) -> list[Pair]:
    """Whether or not the two are still current."""
    return [pair for later, link in lineage.links_to(earlier.id) for pair in _open(later, earlier, link)]


def current(lineage: Lineage) -> list[Pair]:
    judges = (clause for clause in lineage.clauses.values() if clause.verdicts and clause.until is None)
    return [pair for clause in judges for pair in raised_by(lineage, clause) if pair.earlier.until is None]


def ending(lineage: Lineage, ended: ClauseRow) -> Pair | None:
    """What a reader took to supersede this clause, or another statement of its fact. A release kept no score."""
    if ended.cause != Cause.INFERRED or (successor := lineage.clauses.get(ended.successor or "")) is None:
        return None
    stated = {clause.id for clause in lineage.wording(lineage.fact_of(ended.id) or ended.id)}
    scores = [link.score for link in successor.links if link.kind == ENDS and link.earlier in stated]
    return Pair(successor, ended, max(scores)) if scores else None
