"""`olvido bench memory --preset updates`: whether `add` notices what is no longer true, and spares what still is."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from olvido.errors import InputError
from olvido.lab.bench.report import Report, make_report
from olvido.language.terms import terms
from olvido.lineage.views import View
from olvido.memory import Memory
from olvido.memory.verbs import Verbs
from olvido.records import Progress, Record, new_id
from olvido.store.rows import RecordRow
from olvido.upkeep import facts, updates
from olvido.upkeep.writing import Entry

PRESETS = {"updates": "held-out", "updates-development": "development"}
SHIFTS = (1, 7, 31)
"""For the control, each earlier statement of STALE meets the later ones that are so many places on."""
_DAY, _START, _CROWD = 24 * 3600, 1_700_000_000, "crowd"


class Case(NamedTuple):
    earlier: str
    later: str
    kind: str = ""
    ends: bool = True
    before: Sequence[Mapping[str, str]] = ()
    same_chat: bool = False


def _lines(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text("utf-8").split("\n") if line.strip()]
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or is not UTF-8 text. Check --cases and --data.") from None


def _json(path: Path) -> list[dict[str, Any]]:
    try:
        return [dict(json.loads(line)) for line in _lines(path)]
    except (ValueError, TypeError):
        raise InputError(f"{path} must have one JSON object a line.") from None


def read_cases(path: Path) -> list[Case]:
    try:
        return [Case(**fields) for fields in _json(path)]
    except TypeError:
        raise InputError(f"Each case in {path} must have these fields: {', '.join(Case._fields)}.") from None


def _tell(memory: Verbs, user: str, case: Case, day: int | None = None) -> tuple[Record, Record]:
    """The earlier and the later record. With no `day`, one is added straight after the other."""
    first, second = (None, None) if day is None else (day, day + _DAY * (not case.same_chat))
    [earlier] = memory.add(case.earlier, user_id=user, at=first)
    *_, later = memory.add([*case.before, {"role": "user", "content": case.later}], user_id=user, at=second)
    return memory.get(earlier.id, user_id=user) or earlier, later


def _is_superseded(record: Record) -> bool:
    return any(clause.superseded_at for clause in record.clauses)


def _is_doubted(record: Record) -> bool:
    return not _is_superseded(record) and any(clause.doubted_by for clause in record.clauses)


def _alone(memory: Memory, cases: Sequence[Case]) -> Iterator[Record]:
    for case in cases:
        with memory.transaction(user_id="alone") as branch:
            yield _tell(branch, "alone", case)[0]
            branch.abort()


def _pairs(memory: Memory, cases: Sequence[Case]) -> Iterator[tuple[str, float]]:
    for case, earlier in zip(cases, _alone(memory, cases), strict=True):
        name = "changes_found" if case.ends else "lookalikes_retired"
        yield from ((label, _is_superseded(earlier)) for label in (name, f"{name}/{case.kind}"))
        yield f"{name.split('_')[0]}_in_doubt", _is_doubted(earlier)


def _among_others(memory: Memory, cases: Sequence[Case], others: Sequence[str]) -> Iterator[tuple[str, float]]:
    for number, text in enumerate(others):
        memory.add(text, user_id=_CROWD, at=_START + 3600 * number)
    stored = {record.id: record for record in memory.export(user_id=_CROWD) if record.kind == "episode"}
    for record in stored.values():
        yield "others_retired_by_one_another", _is_superseded(record)
    for case in (case for case in cases if case.ends):
        with memory.transaction(user_id=_CROWD) as branch:
            earlier, later = _tell(branch, _CROWD, case, _START + 3600 * len(others) + _DAY)
            ended = {r.sources[0] for r in branch.history(later) if r.clauses[0].superseded_by in _clause_ids(later)}
            yield "crowd_changes_found", _is_superseded(earlier)
            yield "crowd_changes_in_doubt", _is_doubted(earlier)
            yield "crowd_bystanders_retired_in_20_changes", 20 * len(ended & stored.keys())
            branch.abort()


def _clause_ids(record: Record) -> set[str]:
    return {clause.id for clause in record.clauses}


def _candidates(memory: Memory, cases: Sequence[Case]) -> Iterator[tuple[str, float]]:
    """The search by itself, among the other facts, beside plain cosine. Nothing is judged."""
    engine, day = memory.engine, _START + 10**8
    for case in (case for case in cases if case.ends):
        with engine.reading(_CROWD) as stored:
            view = stored.copy()
        earlier, later = _stored_unread(memory, view, case, day)
        ids = [clause.id for clause in view.lineage.parts(later)]
        passage = updates.gather(view, engine.reader, ids, english_only=engine.embedding.english_only)
        found = [one.record_id for one in passage.earlier] if passage else []
        said = view.statements(view.lineage.parts(later))
        known = facts.KnownFacts(view, said[0], english_only=False)
        plain = [one.record_id for one in known.nearest(np.array([one.vector for one in said]), "", 9)]
        unshared = set(terms(case.earlier)).isdisjoint(terms(case.later))
        for name, ranked in (("search", found), ("cosine", plain)):
            yield from ((f"{name}_in_first_{most}", earlier in ranked[:most]) for most in (4, 9))
            yield from [(f"{name}_in_first_9_sharing_no_word", earlier in ranked[:9])] * unshared


def _stored_unread(memory: Memory, view: View, case: Case, day: int) -> tuple[str, str]:
    turns = [("user", case.earlier), *((turn["role"], turn["content"]) for turn in case.before), ("user", case.later)]
    times = [day, *[day + _DAY * (not case.same_chat)] * (len(turns) - 1)]
    rows = [RecordRow(new_id(), "episode", at * 10**6, role) for at, (role, _) in zip(times, turns, strict=True)]
    entries = [Entry(row, text, fresh=True, infer=True) for row, (_, text) in zip(rows, turns, strict=True)]
    memory.engine.writer.storing(entries)(view)
    return rows[0].id, rows[-1].id


def _stale(memory: Memory, pairs: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, float]]:
    cases = [Case(p["M_old"], p["M_new"], "direct" if p["type"] == "T1" else "implied") for p in pairs]
    cases += [
        Case(case.earlier, cases[(n + shift) % len(cases)].later, "mismatched")
        for n, case in enumerate(cases)
        for shift in SHIFTS
    ]
    for case, earlier in zip(cases, _alone(memory, cases), strict=True):
        yield f"stale_{case.kind}", _is_superseded(earlier)
        yield f"stale_{case.kind}_in_doubt", _is_doubted(earlier)


def _add_times(memory: Memory, folder: Path) -> dict[str, float]:
    """Of the user's messages in whole chats, added in turn to the memory that has the other facts."""
    times = []
    for history in (json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))):
        for turn in (turn for session in history["sessions"] for turn in session["turns"]):
            if history["language"] == "en":
                began = time.perf_counter()
                memory.add(turn, user_id=_CROWD, session_id=history["id"])
                times += [1000 * (time.perf_counter() - began)] * (turn["role"] == "user")
    if not times:
        raise InputError(f"{folder} has no English histories. Check --cases.")
    return {"add_median_ms": median(times), "add_p90_ms": float(np.quantile(times, 0.9)), "add_n": len(times)}


def run(memory: Memory, preset: str, own: Path, data: Path | None, progress: Progress) -> Report:
    folder = own / "updates" / PRESETS[preset]
    cases, others = read_cases(folder / "pairs.jsonl"), _lines(folder / "bystanders.txt")
    tasks = [_pairs(memory, cases), _among_others(memory, cases, others), _candidates(memory, cases)]
    tasks += [_stale(memory, _json(data / "stale" / "pairs.jsonl"))] if data and preset == "updates" else []
    values: dict[str, list[float]] = defaultdict(list)
    for done, (name, value) in enumerate(each for task in tasks for each in task):
        values[name].append(value)
        progress("Benchmarking", done, None)
    results = {name: fmean(found) for name, found in values.items() if "/" not in name}
    results |= {f"{name}_n": len(values[name]) for name in results if not name.endswith("_in_doubt")}
    results |= _add_times(memory, own / "erasure" / PRESETS[preset])
    progress("Benchmarking", 1, 1)
    kinds = {
        name: {"superseded": sum(found), "of": len(found)} for name, found in sorted(values.items()) if "/" in name
    }
    settings = {"preset": preset, "llm": getattr(memory.engine.llm, "name", None)}
    return make_report("memory", settings, {"olvido": results}, tables={"By kind": kinds})
