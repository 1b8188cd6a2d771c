"""Ranking by vectors and keywords together."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np

from olvido.language.readers.protocol import Reader
from olvido.language.terms import canonical
from olvido.lineage.index import Index, vector_of
from olvido.lineage.postings import keywords
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.recall.present import as_hit
from olvido.recall.together import with_rivals
from olvido.records import Record, Vectors
from olvido.store.rows import ClauseRow, RecordRow

KEYWORD_SHARE = 0.3
# "I have tried four so far" means little without the rest of its message, so that counts too.
MESSAGE_SHARE = 0.5
# What the user said outranks the model's echo of it, and Olvido's own digests of it.
SECOND_HAND_DISCOUNT = 0.04
SAME_MESSAGE_DISCOUNT = 0.12
SHORTLIST = 30
# A later statement goes first if it scores this share of the best, and is this close to it in meaning.
LATER_SCORE = 0.75
LATER_COSINE = 0.45
LATER_TERMS = 0.6
_RECORD_FIELDS = ("kind", "role", "session_id", "agent_id", "key")


@dataclass(frozen=True, slots=True, repr=False)
class Query:
    text: str
    vector: Vectors
    k: int
    now: int
    reader: Reader
    as_of: int | None = None
    filters: Mapping[str, Any] = field(default_factory=dict)
    exclude: frozenset[str] = frozenset()  # records whose clauses are left out
    any_time: bool = False


def search(view: View, query: Query) -> list[Record]:
    """The best `k` clauses that hold at the time asked about, no two alike."""
    ranked = _ranked(view, query)
    order = [clause for clause, _ in ranked]
    if said := _versions_of_best(view, query, ranked):
        order.remove(said[-1])
        order.insert(0, said[-1])
    hits = islice(with_rivals(view.lineage, order, partial(_is_served, view, query)), query.k)
    scores = itertools.chain((score for _, score in ranked), repeat(ranked[-1][1] if ranked else 0))
    return [as_hit(view, _as_seen(view, query, clause), score) for clause, score in zip(hits, scores, strict=False)]


def _as_seen(view: View, query: Query, clause: ClauseRow) -> ClauseRow:
    """What a filter cannot see does not supersede within it."""
    if not query.filters or clause.cause != Cause.INFERRED:
        return clause
    until = view.lineage.end_within(clause, lambda c: _passes(view, c.id, view.lineage.record_of(c), query.filters))
    return clause if until == clause.until else clause._replace(until=until, successor=None)


def _is_served(view: View, query: Query, clause: ClauseRow) -> bool:
    """Whether the query could give this clause, if it matched."""
    row, at = view.lineage.record_of(clause), query.now if query.as_of is None else query.as_of
    if row.id in query.exclude or not _passes(view, clause.id, row, query.filters):
        return False
    until = _as_seen(view, query, clause).until
    in_time = query.any_time or ((query.as_of is None or row.at <= at) and (until is None or until > at))
    return in_time and bool(view.index.columns["expires"][view.index.rows[clause.id]] > query.now)


def versions(view: View, query: Query) -> list[ClauseRow]:
    """The best match and its likely other versions. If supersession links it to any, those are known."""
    ranked = _ranked(view, query)
    linked = chain(view, [clause for clause, _ in ranked[:1]])
    return linked if len(linked) > 1 else _versions_of_best(view, query, ranked)


def chain(view: View, clauses: list[ClauseRow]) -> list[ClauseRow]:
    """These clauses with all that superseded them or that they superseded, oldest first."""
    lineage = view.lineage
    found = {clause.id: clause for clause in clauses}
    linked: dict[str, list[str]] = {}
    for clause in lineage.clauses.values():
        if clause.successor in lineage.clauses and clause.cause != Cause.DERIVED:
            linked.setdefault(clause.id, []).append(clause.successor)
            linked.setdefault(clause.successor, []).append(clause.id)
    queue = list(found)
    while queue:
        for id in linked.pop(queue.pop(), ()):
            found[id] = lineage.clauses[id]
            queue.append(id)
    return sorted(found.values(), key=lambda clause: _when(view, clause))


def _when(view: View, clause: ClauseRow) -> tuple[int, int]:
    return view.lineage.record_of(clause).at, view.index.rows[clause.id]


def _blended(cosines: Vectors, overlaps: Vectors) -> Vectors:
    return (1 - KEYWORD_SHARE) * cosines + KEYWORD_SHARE * overlaps


def relevance(index: Index, text: str, vector: Vectors) -> Vectors:
    """Of every clause, by its row, whether or not it is current."""
    return _blended(index.similarity(vector), index.overlap(keywords(text)))


def _ranked(view: View, query: Query) -> list[tuple[ClauseRow, float]]:
    index, lineage = view.index, view.lineage
    columns = index.columns
    valid = columns["recallable"] & (columns["expires"] > query.now)
    if query.as_of is not None:
        valid &= columns["since"] <= query.as_of
    said = valid
    if not query.any_time:
        valid = said & (columns["until"] > (query.now if query.as_of is None else query.as_of))
    wanted, cosines = keywords(query.text), index.similarity(query.vector)
    scores = _blended(cosines, index.overlap(wanted))
    discounts = SECOND_HAND_DISCOUNT * columns["second_hand"]
    shortlist: dict[str, tuple[ClauseRow, int]] = {}
    size = query.k + SHORTLIST
    for row in _best_first(scores - discounts, np.flatnonzero(said if query.filters else valid), 2 * size):
        clause = lineage.clauses[index.ids[row]]
        if _is_served(view, query, clause) if query.filters else clause.record_id not in query.exclude:
            shortlist.setdefault(canonical(clause.statement), (clause, row))
            if len(shortlist) == size:
                break
    ranked, seen = [], Counter[str]()
    for clause, row in shortlist.values():
        score = float(scores[row])
        if lineage.size(clause.record_id) > 1:
            rows = [r for part in lineage.parts(clause.record_id) if valid[r := index.rows[part.id]] or r == row]
            whole = (1 - KEYWORD_SHARE) * float(cosines[rows].max()) + KEYWORD_SHARE * index.joint_overlap(wanted, rows)
            score += MESSAGE_SHARE * (whole - score)
        ranked.append((clause, score - float(discounts[row]) - SAME_MESSAGE_DISCOUNT * min(2, seen[clause.record_id])))
        seen[clause.record_id] += 1
    clauses = [clause for clause, _ in ranked]
    judged = query.reader.answers(query.text, view.statements(clauses), [score for _, score in ranked])
    return sorted(zip(clauses, map(float, judged), strict=True), key=lambda pair: -pair[1])


def _versions_of_best(view: View, query: Query, ranked: list[tuple[ClauseRow, float]]) -> list[ClauseRow]:
    """The best hit, and what the user said on the same matter at other times, oldest first.

    An update that was not recognised when it was stored still comes before what it updates. Both are returned.
    """
    if not ranked:
        return []
    index, (best, top) = view.index, ranked[0]
    asked = keywords(query.text)

    def matter(clause: ClauseRow) -> set[str]:
        return asked & set().union(*(keywords(part.statement) for part in view.lineage.parts(clause.record_id)))

    found, wanted = {best.record_id: best}, matter(best)
    for clause, score in ranked[1:8]:
        if (
            clause.record_id in found
            or index.columns["second_hand"][index.rows[clause.id]]
            or score < LATER_SCORE * top
        ):
            continue
        shared = sum(map(index.weight, wanted & matter(clause)))
        close = float(vector_of(clause) @ vector_of(best)) >= LATER_COSINE
        if close and wanted and shared >= LATER_TERMS * sum(map(index.weight, wanted)):
            found[clause.record_id] = clause
    return sorted(found.values(), key=lambda clause: _when(view, clause))


def _best_first(scores: Any, rows: Any, expected: int) -> Iterator[int]:
    """Rows by falling score, the later of equals first. Only the first `expected` are sorted at once."""
    values = scores[rows]
    cut = np.partition(values, -expected)[-expected] if len(rows) > expected else -np.inf
    for part in (rows[values >= cut], rows[values < cut]):
        yield from part[np.argsort(scores[part], kind="stable")[::-1]].tolist()


def _passes(view: View, clause_id: str, record: RecordRow, filters: Mapping[str, Any]) -> bool:
    """Each filter names a metadata key or a field of the record. A list matches any of its values."""
    if not filters:
        return True
    metadata = json.loads(record.metadata or "{}")
    for name, wanted in filters.items():
        found = [metadata[name]] if name in metadata else []
        if name in _RECORD_FIELDS:
            found.append(getattr(record, name))
        if name == "kind" and view.lineage.fact_of(clause_id):
            found.append("fact")
        options = [wanted, *wanted] if isinstance(wanted, list | tuple | set) else [wanted]
        if not any(value in options for value in found):
            return False
    return True
