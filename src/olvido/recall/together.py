"""Keeping a doubted statement and the one that may have ended it side by side, the later first."""

from collections.abc import Callable, Iterable, Iterator

from olvido.lineage import doubts
from olvido.lineage.graph import Lineage
from olvido.store.rows import ClauseRow

MOST = 2
"""How many later statements, and how many earlier ones, a hit brings with it."""


def with_rivals(
    lineage: Lineage, hits: Iterable[ClauseRow], served: Callable[[ClauseRow], bool]
) -> Iterator[ClauseRow]:
    given: set[str] = set()
    for hit in (hit for hit in hits if hit.id not in given):
        later = [pair.later for pair in _surest(doubts.about(lineage, hit)) if served(pair.later)][:MOST]
        earlier = [pair.earlier for pair in _surest(doubts.raised_by(lineage, hit)) if served(pair.earlier)][:MOST]
        for clause in (*sorted(later, key=lambda clause: -lineage.record_of(clause).at), hit, *earlier):
            if clause.id not in given:
                given.add(clause.id)
                yield clause


def _surest(pairs: list[doubts.Pair]) -> list[doubts.Pair]:
    return sorted(pairs, key=lambda pair: -pair.score)
