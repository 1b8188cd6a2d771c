"""A plan as a person reviews it: each clause that it names, in its conversation, with what would become of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from olvido import inputs
from olvido.forget.kept import THREAD_KIND
from olvido.forget.request import Match, Plan
from olvido.lineage.graph import Lineage
from olvido.memory.engine import Engine
from olvido.reasons import Reason, Selector
from olvido.store.rows import RecordRow

MOST = 1000
"""Clauses of a plan that are shown. Of a whole conversation or user, a sample is enough."""
SAMPLE = 30
_NEAR = 2
_FOLLOWING = (Reason.BLENDED, Reason.UNSUPPORTED, Reason.REPEATS_SOURCE, Reason.SAW, Reason.HELD)
"""What a tick cannot change."""
_FAINT = (Reason.RELATED, Reason.SCATTERED_TERMS)


class _Named(NamedTuple):
    match: Match
    fate: str


def preview(engine: Engine, plan: Plan) -> dict[str, Any]:
    doubtful = {match.id for match in plan.review}
    near = (match for match in plan.near_misses if match.id not in doubtful and match.why not in _FAINT)
    named = [
        *(_Named(match, "goes") for match in plan.matches),
        *(_Named(match, "review") for match in plan.review),
        *(_Named(match, "held" if match.why is Reason.HELD else "stays") for match in near),
    ]
    most = SAMPLE if plan.request.selector in (Selector.EVERYTHING, Selector.SESSION) else MOST
    by_user: dict[str, list[_Named]] = {}
    for each in named[:most]:
        by_user.setdefault(each.match.user_id, []).append(each)
    excerpts = []
    for user_id, theirs in by_user.items():
        with engine.views.reading(user_id, salvage=True) as view:
            excerpts += [{"user_id": user_id, **each} for each in _excerpts(view.whole().lineage, theirs)]
    summary = ("digest", "outcome", "kept", "counts", "places", "out_of_reach", "similar_users", "notes")
    return {name: getattr(plan, name) for name in summary} | {
        "going": len(plan.matches),
        "review": len(plan.review),
        "users": len({match.user_id for match in plan.matches}),
        "not_shown": len(named[most:]),
        "can_change": plan.request.selector is Selector.ABOUT,
        "excerpts": excerpts,
    }


def _clause(id: str, text: str, named: _Named | None) -> dict[str, Any]:
    if named is None:
        return {"id": id, "text": text, "fate": "stays", "why": None, "fixed": False}
    fixed = named.match.why in _FOLLOWING or id == named.match.record_id
    return {"id": id, "text": text, "fate": named.fate, "why": named.match.why.name.lower(), "fixed": fixed}


def _excerpts(lineage: Lineage, named: Sequence[_Named]) -> Iterator[dict[str, Any]]:
    """One for each conversation, and a last for all else. None stands where messages or clauses are skipped."""
    own = {each.match.id: each for each in named if each.match.id in lineage.clauses}
    records = {lineage.clauses[id].record_id for id in own}
    sessions: dict[str | None, list[RecordRow]] = {}
    for row in sorted((row for row in lineage.records.values() if row.kind == "episode"), key=lambda row: row.at):
        sessions.setdefault(row.session_id, []).append(row)
    for rows in sessions.values():
        if marked := {n for n, row in enumerate(rows) if row.id in records}:
            around = _with_gaps(sorted({n + step for n in marked for step in (-1, 0, 1)}), len(rows))
            # Of a neighbour, the end that is next to the match.
            lines = [n if n is None else _line(lineage, rows[n], own, its_end=n + 1 in marked) for n in around]
            yield {"conversation": True, "lines": lines}
    derived = (row for row in lineage.records.values() if row.id in records and row.kind != "episode")
    lines = [_line(lineage, row, own, its_end=False) for row in derived]
    for each in (each for each in named if each.match.id not in own):
        kind, clause = each.match.kind.replace(THREAD_KIND, "thread"), _clause(each.match.id, each.match.text, each)
        lines.append({"kind": kind, "role": None, "name": None, "local_at": None, "clauses": [clause]})
    yield from [{"conversation": False, "lines": lines}] if lines else ()


def _line(lineage: Lineage, row: RecordRow, own: Mapping[str, _Named], *, its_end: bool) -> dict[str, Any]:
    parts = lineage.parts(row.id)
    marked = [n for n, clause in enumerate(parts) if clause.id in own] or [len(parts) - 1 if its_end else 0]
    around = _with_gaps(sorted({n + step for n in marked for step in range(-_NEAR, _NEAR + 1)}), len(parts))
    clauses = [n if n is None else _clause(parts[n].id, parts[n].statement, own.get(parts[n].id)) for n in around]
    at = inputs.moment(row.at, row.utc_offset).isoformat()
    return {"kind": row.kind, "role": row.role, "name": row.name, "local_at": at, "clauses": clauses}


def _with_gaps(numbers: Sequence[int], size: int) -> Iterator[int | None]:
    last = -1
    for number in (number for number in numbers if 0 <= number < size):
        yield from [None] * (number > last + 1)
        yield (last := number)
    yield from [None] * (last < size - 1)
