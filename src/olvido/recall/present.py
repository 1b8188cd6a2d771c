"""Rows to the `Record`s that callers see."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from olvido.inputs import moment
from olvido.lineage import doubts
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.records import Clause, Record, Update
from olvido.store.rows import ClauseRow, RecordRow


def _with_verdicts(lineage: Lineage, clause: ClauseRow, placed: Clause) -> Clause:
    if clause.until is None:
        later = tuple(pair.later.id for pair in doubts.about(lineage, clause) if pair.later.until is None)
        return replace(placed, doubted_by=later) if later else placed
    successor, pair = clause.successor if clause.successor in lineage.clauses else None, doubts.ending(lineage, clause)
    return replace(placed, superseded_by=successor, confidence=pair.score if pair else None)


def joined(clauses: Sequence[ClauseRow]) -> tuple[str, tuple[Clause, ...]]:
    """The text of a record's clauses, closed up where some are missing, and each one's place in it."""
    pieces: list[str] = []
    placed: list[Clause] = []
    length, expected = 0, 0
    for clause in clauses:
        lead, text = clause.lead, clause.text
        if clause.position != expected:
            lead = "" if not pieces else "\n" if "\n" in lead else " "
            text = clause.statement
        pieces += [lead, text]
        length += len(lead) + len(text)
        placed.append(Clause(clause.id, text, length - len(text), length, _moment(clause.until)))
        expected = clause.position + 1
    return "".join(pieces), tuple(placed)


def _moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else moment(microseconds)


def _cited(lineage: Lineage, sources: Iterable[str]) -> tuple[str, ...]:
    """Sources as ids that `get` answers to: a clause by its record, and no adapter."""
    records = (lineage.clauses[s].record_id if s in lineage.clauses else s for s in sources)
    return tuple(dict.fromkeys(id for id in records if id in lineage.records))


def _record(view: View, row: RecordRow, text: str, clauses: tuple[Clause, ...], **changes: Any) -> Record:
    if restricted := {id for restriction in row.restrictions for id in restriction.clauses}:
        clauses = tuple(replace(clause, restricted=clause.id in restricted) for clause in clauses)
    ends = [clause.superseded_at for clause in clauses if clause.superseded_at]
    fields: dict[str, Any] = {
        "id": row.id,
        "text": text,
        "kind": row.kind,
        "user_id": view.user_id,
        "session_id": row.session_id,
        "at": moment(row.at),
        "sources": _cited(view.lineage, view.lineage.sources(row.id)),
        "role": row.role,
        "agent_id": row.agent_id,
        "metadata": json.loads(row.metadata) if row.metadata else {},
        "key": row.key,
        "clauses": clauses,
        "redacted": bool(row.redacted),
        "superseded_at": max(ends) if len(ends) == len(clauses) else None,
        "expires_at": _moment(row.expires_at),
        "pinned": bool(row.pinned),
        "held": bool(row.held),
        "restricted": bool(row.restriction) and row.id not in view.lineage.originals,
        "name": row.name,
        "utc_offset": row.utc_offset,
    }
    return Record(**fields | changes)


def as_record(view: View, node: str) -> Record:
    """A record with its surviving clauses joined, or a clause alone."""
    lineage = view.lineage
    if node in lineage.clauses:
        return _alone(view, lineage.clauses[node])
    if lineage.is_stated_fact(node):
        return as_hit(view, lineage.newest_statement(node))
    row = lineage.records[node]
    text, clauses = joined(parts := lineage.parts(node))
    return _record(view, row, text + row.tail, tuple(map(partial(_with_verdicts, lineage), parts, clauses)))


def _alone(view: View, clause: ClauseRow, **changes: Any) -> Record:
    placed = Clause(clause.id, clause.statement, 0, len(clause.statement), _moment(clause.until))
    placed = _with_verdicts(view.lineage, clause, placed)
    row = view.lineage.record_of(clause)
    own = {"id": clause.id, "sources": (row.id,), "restricted": any(clause.id in r.clauses for r in row.restrictions)}
    return _record(view, row, clause.statement, (placed,), **own | changes)


def as_update(view: View, pair: doubts.Pair) -> Update:
    return Update(pair.id, _alone(view, pair.earlier), _alone(view, pair.later), pair.score)


def as_hit(view: View, clause: ClauseRow, score: float | None = None) -> Record:
    """A clause as recall gives it: as its fact if it states one, and as its record if it is all of it."""
    lineage = view.lineage
    if fact := lineage.fact_of(clause.id):
        sources = _cited(lineage, lineage.sources(fact))
        return _alone(view, clause, id=fact, kind="fact", sources=sources, redacted=False, score=score)
    whole = lineage.size(clause.record_id) == 1
    return replace(as_record(view, clause.record_id), score=score) if whole else _alone(view, clause, score=score)


def exact_sources(record: Record) -> list[str]:
    """The ids that stand for exactly the text of this record as it was read."""
    if record.kind == "fact" and record.role is not None:
        return [record.id]
    return [clause.id for clause in record.clauses] or [record.id]
