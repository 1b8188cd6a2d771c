"""How the adapters kept by `olvido train-notes` do on held-out episodes, and on real questions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from olvido.agent.policies import DEFAULT_BUDGET, policy_of
from olvido.lab.answers import VERDICTS
from olvido.lab.bench.parts import Part, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.notes.environment import play
from olvido.lab.notes.episodes import Episode
from olvido.lab.notes.generator import Generator
from olvido.lab.notes.settings import HELD_OUT, Schedule
from olvido.lab.notes.training import step_folder
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.weights import stats


def verdicts(model: str, adapter: Path | None, episodes: Sequence[Episode], budget: int) -> dict[str, Any]:
    """The policy both writes and answers, greedily."""
    policy = policy_of(LocalModel(model), adapter)
    return {"verdicts": [game.verdict for game in play(episodes, policy, policy, budget)]}


def _table(arms: Mapping[str, list[str]], start: str) -> Results:
    """`p` is McNemar's, against the adapter from which GRPO started."""
    right = {arm: [verdict == "correct" for verdict in found] for arm, found in arms.items()}
    table = {}
    for arm, found in arms.items():
        accuracy = stats.share(right[arm])
        table[arm] = {"accuracy": accuracy.value, "low": accuracy.low, "high": accuracy.high, "episodes": accuracy.n}
        table[arm] |= {verdict: found.count(verdict) / len(found) for verdict in VERDICTS[1:]}
        table[arm] |= {} if arm == start else {"p": stats.mcnemar(right[arm], right[start])}
    return table


def run(
    model: str,
    out: Path,
    schedule: Schedule,
    curve: list[dict[str, float]],
    real: Sequence[Episode],
    workers: int | None,
    progress: Progress,
) -> Report:
    start = "warm_start" if schedule.warm_start else "base"
    steps = sorted({*range(schedule.save_every, schedule.steps, schedule.save_every), schedule.steps} - {0})
    arms = {"base": None, start: step_folder(out, 0)} | {f"step_{n}": step_folder(out, n) for n in steps}
    held_out = Generator("test", schedule.seed, schedule.budget).episodes(schedule.held_out, HELD_OUT)
    parts = {f"held-out-{arm}": Part(verdicts, (model, arms[arm], held_out, schedule.budget)) for arm in arms}
    for arm in ("base", start, list(arms)[-1]) if real else ():
        parts[f"real-{arm}"] = Part(verdicts, (model, arms[arm], list(real), DEFAULT_BUDGET))
    found = run_parts(parts, out, workers, progress)

    def table(test: str) -> Results:
        return _table({arm: part["verdicts"] for arm in arms if (part := found.get(f"{test}-{arm}"))}, start)

    settings = {"model": model, **asdict(schedule), "training_minutes": round(sum(p["seconds"] for p in curve) / 60, 1)}
    tables = {f"LongMemEval knowledge updates, in {DEFAULT_BUDGET} characters": table("real")} if real else {}
    return make_report("train-notes", settings, table("held-out"), tables=tables) | {"curve": curve}


def pictures(report: Report, folder: Path) -> list[Path]:
    from olvido.lab.bench import plots

    lines = {name: [(point["step"], point[name]) for point in report["curve"]] for name in ("reward", "with_advantage")}
    skipped = 1 if report["settings"]["warm_start"] else 0
    tested = [(arm, found["accuracy"]) for arm, found in report["results"].items()][skipped:]
    lines["held-out accuracy"] = [(int(arm[5:]) if arm.startswith("step_") else 0, value) for arm, value in tested]
    return [plots.curves(folder / "learning.png", "Learning to keep notes", ("Step", ""), lines)]
