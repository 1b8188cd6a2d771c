"""Ranking by vectors and keywords together."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from olvido.recall.embedders import Vectors
from olvido.recall.index import keywords
from olvido.recall.present import as_hit
from olvido.recall.views import View
from olvido.records import Record
from olvido.store.rows import RecordRow
from olvido.text.terms import canonical

KEYWORD_SHARE = 0.4
# What the user said outranks the model's echo of it.
REPLY_DISCOUNT = 0.08
_RECORD_FIELDS = ("kind", "role", "session_id", "agent_id", "key")


@dataclass(frozen=True, slots=True, repr=False)
class Query:
    text: str
    vector: Vectors
    k: int
    now: int
    as_of: int | None = None
    filters: Mapping[str, Any] = field(default_factory=dict)
    exclude: frozenset[str] = frozenset()  # records whose clauses are left out


def search(view: View, query: Query) -> list[Record]:
    """The best `k` clauses that hold at the time asked about, no two alike."""
    index, lineage = view.index, view.lineage
    columns = index.columns
    valid = columns["recallable"] & (columns["expires"] > query.now)
    if query.as_of is None:
        valid &= columns["until"] > query.now
    else:
        valid &= (columns["since"] <= query.as_of) & (columns["until"] > query.as_of)
    scores = (1 - KEYWORD_SHARE) * index.similarity(query.vector)
    scores += KEYWORD_SHARE * index.overlap(keywords(query.text))
    scores -= REPLY_DISCOUNT * columns["reply"]
    hits: dict[str, Record] = {}
    for row in _best_first(scores, np.flatnonzero(valid), 4 * query.k):
        clause = lineage.clauses[index.ids[row]]
        if clause.record_id in query.exclude:
            continue
        said = canonical(clause.statement)
        if said not in hits and _passes(view, clause.id, lineage.record_of(clause), query.filters):
            hits[said] = as_hit(view, clause, float(scores[row]))
            if len(hits) == query.k:
                break
    return list(hits.values())


def _best_first(scores: Vectors, rows: Any, expected: int) -> Iterator[int]:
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
