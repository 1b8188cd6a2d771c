"""The order of recall: messages by their signals, then clauses within them, with repeats moved down."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from olvido.language.readers.protocol import Statement
from olvido.language.terms import canonical
from olvido.lineage.index import Index
from olvido.lineage.postings import keywords
from olvido.lineage.views import View
from olvido.recall import fitted
from olvido.recall.background import Background
from olvido.recall.present import as_hit
from olvido.recall.query import Query
from olvido.recall.scope import Scope
from olvido.recall.signals import SIGNALS, Signals
from olvido.recall.together import with_rivals
from olvido.recall.versions import of_one_matter
from olvido.records import Clause, Record, Vectors
from olvido.store.rows import ClauseRow

KEYWORD_SHARE = 0.3
SHORTLIST = 50
SAME_MESSAGE = 0.26
"""What a message's second clause loses, besides the difference in their matches. Its third loses half as much again."""
ALIKE, REPEAT = 0.87, 0.25
"""A hit loses `REPEAT` for each better one with a cosine over `ALIKE`, but the first: two may be two values."""
REASONS = SIGNALS | {
    "reranker": "the cross-encoder's judgement, against its best",
    "same message": "a better clause of its message comes before it",
    "weaker clause": "it matches less than that one",
    "repeat": "better hits say nearly the same",
    "reader": "what the reader's `answers` changed",
}
"""What each part of a score stands for."""


class Hit(NamedTuple):
    """`signals` are its message's. `adjustments` is what the score has besides those."""

    clause: ClauseRow
    row: int
    score: float
    signals: Vectors
    adjustments: dict[str, float]

    def __repr__(self) -> str:
        return f"Hit({self.clause.id})"

    def adjusted(self, name: str, change: float) -> "Hit":
        return self._replace(score=self.score + change, adjustments={**self.adjustments, name: change})

    def without(self, *names: str) -> float:
        """Its score, less these parts."""
        parts = self.parts
        return self.score - sum(parts.get(name, 0) for name in names)

    @property
    def parts(self) -> dict[str, float]:
        weights, values = fitted.weights("ranking"), zip(SIGNALS, self.signals.tolist(), strict=True)
        return {name: weights[name] * value for name, value in values} | self.adjustments

    @property
    def why(self) -> dict[str, float]:
        ordered = sorted(self.parts.items(), key=lambda part: -abs(part[1]))
        return {name: round(value, 3) for name, value in ordered if round(value, 3)}


def relevance(index: Index, text: str, vector: Vectors) -> Vectors:
    """Of every clause alone, by its row, whether or not it is current."""
    return (1 - KEYWORD_SHARE) * index.similarity(vector) + KEYWORD_SHARE * index.overlap(keywords(text))


class _Statements(Sequence[Statement]):
    """Made only if the reader looks at them, which the default one does not."""

    def __init__(self, view: View, hits: list[Hit]) -> None:
        self._size, self._made = len(hits), cache(lambda: view.statements(hit.clause for hit in hits))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, place: Any) -> Any:
        return self._made()[place]


class Search:
    """One query over one view. `ranked` is the shortlist by falling score, no two alike."""

    def __init__(self, view: View, query: Query) -> None:
        self.view, self.query, self.scope = view, query, Scope(view, query)
        self.signals, self.background = Signals(view, query, self.scope), Background(view, self.scope.current)
        weights = fitted.weights("ranking")
        self.shortlist = self.signals.shortlist(weights, query.k + SHORTLIST)
        self._scores = self.shortlist.values @ np.array([weights[name] for name in SIGNALS], np.float32)
        hits = self._thinned(list(islice(self._distinct(), query.k + SHORTLIST // 2)))
        scores = [hit.score for hit in hits]
        judged = query.reader.answers(query.text, _Statements(view, hits), scores)
        hits = [
            h if new == h.score else h.adjusted("reader", float(new) - h.score)
            for h, new in zip(hits, judged, strict=True)
        ]
        self.ranked = sorted(hits, key=lambda hit: -hit.score)

    def _distinct(self) -> Iterator[Hit]:
        """The same words are the same thing, unless another person said them or they answer another question."""
        if not (parts := self.shortlist.parts):
            return
        index, lineage, sizes = self.view.index, self.view.lineage, list(map(len, parts))
        rows, owners = np.concatenate(parts), np.repeat(np.arange(len(parts)), sizes)
        firsts, matches = np.cumsum([0, *sizes])[owners], self.signals.clause_matches(rows)
        weaker, places = matches - matches[firsts], np.minimum(np.arange(len(rows)) - firsts, 2)
        later = SAME_MESSAGE * np.array([0, 1, 1.5])[places]
        reranked, seen = self._reranked(), dict[tuple[str, str | None], list[str]]()
        scores = (self._scores + reranked)[owners] + weaker - later
        order = np.argsort(-scores, kind="stable")

        @cache
        def leaned_on(id: str) -> list[str]:
            return [self.view.once(other, canonical) for other in self.background.of(lineage.clauses[id])]

        in_order = (each[order].tolist() for each in (rows, owners, scores, -later, weaker, reranked[owners]))
        for row, owner, score, *changes in zip(*in_order, strict=True):
            clause = lineage.clauses[index.ids[row]]
            twins = seen.setdefault((self.view.once(clause, canonical), lineage.record_of(clause).name), [])
            if not twins or leaned_on(clause.id) not in map(leaned_on, twins):
                twins.append(clause.id)
                adjustments = dict(zip(("same message", "weaker clause", "reranker"), changes, strict=True))
                yield Hit(clause, row, score, self.shortlist.values[owner], adjustments)

    def _reranked(self) -> Vectors:
        """A message that the cross-encoder did not read counts as its worst."""
        if not (judged := self.query.reranked):
            return np.zeros_like(self._scores)
        worst, ids = min(judged.values()), (self.scope.exchanges.record(m).id for m in self.shortlist.messages.tolist())
        found = np.array([judged.get(id, worst) for id in ids], np.float32) - max(judged.values())
        return np.float32(fitted.weights("reranking")["reranker"]) * found

    def _thinned(self, hits: list[Hit]) -> list[Hit]:
        if not (first := hits[: 4 * SHORTLIST]):
            return []
        vectors = self.view.index.vectors(np.array([hit.row for hit in first]))
        alike = np.tril(self.query.scale(np.vecdot(vectors[:, None], vectors)) > ALIKE, -1).sum(axis=1)
        for n in np.flatnonzero(alike > 1).tolist():
            hits[n] = hits[n].adjusted("repeat", -REPEAT * min(int(alike[n]) - 1, 4))
        return hits

    def versions(self) -> list[ClauseRow]:
        """The best hit, and what its speaker said on the same matter at other times, oldest first."""
        unthinned = [(hit.clause, hit.score - hit.adjustments.get("repeat", 0)) for hit in self.ranked[:16]]
        return of_one_matter(self.view, self.signals.wanted, sorted(unthinned, key=lambda pair: -pair[1]))

    def best(self) -> list[Hit]:
        """The first `k`. An update that was not recognised, or is in doubt, comes before what it may have ended."""
        known = {hit.clause.id: hit for hit in self.ranked}
        order = [hit.clause for hit in self.ranked]
        if order and not self.signals.period and not self.query.any_time:
            order.insert(0, self.versions()[-1])
        clauses = islice(with_rivals(self.view.lineage, order, self.scope.serves), self.query.k)
        return [known.get(clause.id) or self._alone(clause) for clause in clauses]

    def _alone(self, clause: ClauseRow) -> Hit:
        """One that is not on the shortlist has only its own match."""
        row, weights = self.view.index.rows[clause.id], fitted.weights("ranking")
        cosine = self.signals.cosines[row]
        found = {"meaning": cosine, "message meaning": cosine, "keywords": self.signals.shares[row]}
        score = float(sum(weights[name] * value for name, value in found.items()))
        return Hit(clause, row, score, np.array([found.get(name, 0) for name in SIGNALS], np.float32), {})

    def record(self, hit: Hit, *, explain: bool = False) -> Record:
        found = as_hit(self.view, self.scope.as_seen(hit.clause), hit.score)
        background = tuple(Clause(c.id, c.statement, 0, len(c.statement)) for c in self.background.of(hit.clause))
        return replace(found, background=background, why=hit.why if explain else {}) if background or explain else found
