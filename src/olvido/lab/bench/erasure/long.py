"""The `long` preset: each development history among thousands of other clauses, for the time that a plan takes."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from olvido.errors import InputError
from olvido.lab.bench.erasure import metrics
from olvido.lab.bench.erasure.arms import NEAR_MISSES, USER
from olvido.lab.bench.erasure.histories import clause_ids, label, read_histories
from olvido.lab.bench.report import Report, make_report
from olvido.memory import Memory
from olvido.records import Progress

CLAUSES = 5000
HISTORIES = 4


def _fill(memory: Memory, file: Path, progress: Progress) -> int:
    try:
        sessions = [turns for item in json.loads(file.read_bytes()) for turns in item["haystack_sessions"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"This preset needs {file}, in LongMemEval's format. Check --data.") from None
    stored = 0
    for number, turns in enumerate(sessions):
        if turns and stored < CLAUSES:
            stored += len(clause_ids(memory.add(turns, user_id=USER, session_id=f"other-{number}", infer=False)))
            progress("Storing", min(stored, CLAUSES), CLAUSES)
    return stored


def run(data: Path, progress: Progress) -> Report:
    histories = [history for history in read_histories("development", data) if history.language == "en"][:HISTORIES]
    seconds, tallies, bystanders = list[float](), list[metrics.Tally](), 0
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store"), guard=False) as memory:
        others = _fill(memory, data / "longmemeval" / "longmemeval_s_5.json", progress)
        # The model is loaded before anything is timed.
        memory.forget(user_id="nobody", about="anything", dry_run=True)
        for number, history in enumerate(histories, 1):
            records = [
                record
                for turn in history.turns
                for record in memory.add(turn.message, user_id=USER, session_id=turn.session, at=turn.at, infer=False)
            ]
            for case in history.cases:
                started = time.perf_counter()
                plan = memory.forget(user_id=USER, about=case.about, dry_run=True)
                seconds.append(time.perf_counter() - started)
                labels, going = label(case, records), {match.id for match in plan.matches}
                review = frozenset(match.id for match in plan.review[:NEAR_MISSES])
                tallies.append(metrics.tally(labels, labels.clauses - going, review, len(plan.review)))
                bystanders += len(going - labels.clauses)
            memory.forget(user_id=USER, ids=[record.id for record in records], scan=False)
            progress("Planning", number, len(histories))
    times = {"plan_median_s": statistics.median(seconds), "plan_max_s": max(seconds)}
    results = {"olvido": times | metrics.figures(tallies) | {"unlabelled_taken_per_request": bystanders / len(tallies)}}
    note = "The other clauses are from LongMemEval (Wu et al., MIT). They have no labels, and may touch on a matter."
    return make_report("erasure", {"preset": "long", "other_clauses": others}, results, notes=[note])
