"""How the adapters kept by `olvido train-notes` do on held-out episodes, and on real questions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from olvido.agent.policies import DEFAULT_BUDGET, policy_of, prompt_for
from olvido.lab.answers import VERDICTS, mentions
from olvido.lab.bench.parts import Part, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.supersession.arms import from_notes
from olvido.lab.notes.environment import ANSWER_TOKENS, play, reading_prompt, verdict_on
from olvido.lab.notes.episodes import Episode
from olvido.lab.notes.generator import Generator
from olvido.lab.notes.settings import HELD_OUT, Schedule
from olvido.lab.notes.training import step_folder
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.weights import stats

SWAPPED = 48
"""The episodes that a strong model plays."""


def verdicts(
    model: str, adapter: Path | None, episodes: Sequence[Episode], budget: int, dtype: str | None = None
) -> dict[str, Any]:
    """The policy both writes and answers, greedily."""
    policy = policy_of(LocalModel(model, dtype=dtype, thinking=False), adapter)
    games = play(episodes, policy, policy, budget)
    kept = [game.episode.answer is None or mentions(game.notes, game.episode.answer) for game in games]
    return {"verdicts": [game.verdict for game in games], "notes": [game.notes for game in games], "kept": kept}


def swapped(
    model: str, adapter: Path, strong: str, episodes: Sequence[Episode], budget: int, dtype: str | None
) -> dict[str, Any]:
    """Whether the writer or the answerer fails: the verdicts with each, and both, swapped for a strong model.

    That model is not trained for notes either, so where the episodes have ideal notes, those are read too.
    """
    policies = {
        "policy": policy_of(LocalModel(model, dtype=dtype, thinking=False), adapter),
        "strong": policy_of(LocalModel(strong, dtype=dtype, thinking=False)),
    }
    written = {
        "policy writes": from_notes(episodes, policies["policy"], prompt_for(adapter), budget),
        "strong writes": from_notes(episodes, policies["strong"], prompt_for(None), budget),
    }
    if all(episode.ideal for episode in episodes):
        written["ideal notes"] = [episode.ideal[-1] for episode in episodes]
    found = {}
    for writer, notes in written.items():
        prompts = [reading_prompt(text, episode.question) for text, episode in zip(notes, episodes, strict=True)]
        for answerer, answering in policies.items():
            replies = answering(prompts, ANSWER_TOKENS)
            found[f"{writer}, {answerer} answers"] = list(map(verdict_on, episodes, replies))
    return {"arms": found}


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
    *,
    natural: Sequence[Episode] = (),
    strong: str | None = None,
    development: Sequence[Episode] = (),
    dtype: str | None = None,
) -> Report:
    """`natural` episodes take the place of the generated test. `strong` is swapped in on `development` episodes."""
    start = "warm_start" if schedule.warm_start else "base"
    steps = sorted({*range(schedule.save_every, schedule.steps, schedule.save_every), schedule.steps} - {0})
    arms = {"base": None, start: step_folder(out, 0)} | {f"step_{n}": step_folder(out, n) for n in steps}
    generator = Generator("test", schedule.seed, schedule.budget)
    held_out = list(natural[: schedule.held_out]) or generator.episodes(schedule.held_out, HELD_OUT)
    parts = {}
    if strong:
        tried = list(development[:SWAPPED]) or generator.episodes(SWAPPED, HELD_OUT)
        parts["swaps"] = Part(swapped, (model, step_folder(out, 0), strong, tried, schedule.budget, dtype))
    parts |= {f"held-out-{arm}": Part(verdicts, (model, arms[arm], held_out, schedule.budget, dtype)) for arm in arms}
    for arm in ("base", start, list(arms)[-1]) if real else ():
        parts[f"real-{arm}"] = Part(verdicts, (model, arms[arm], list(real), DEFAULT_BUDGET, dtype))
    found = run_parts(parts, out, workers, progress)

    def table(test: str) -> Results:
        played = {arm: part for arm in arms if (part := found.get(f"{test}-{arm}"))}
        rows = _table({arm: part["verdicts"] for arm, part in played.items()}, start)
        return {arm: row | {"value_in_notes": fmean(played[arm]["kept"])} for arm, row in rows.items()}

    settings = {"model": model, **asdict(schedule), "training_minutes": round(sum(p["seconds"] for p in curve) / 60, 1)}
    tables = {f"LongMemEval knowledge updates, in {DEFAULT_BUDGET} characters": table("real")} if real else {}
    if strong:
        swaps = found["swaps"]["arms"]
        tables[f"The start of GRPO, with {strong} swapped in"] = _table(swaps, next(iter(swaps)))
    return make_report("train-notes", settings, table("held-out"), tables=tables) | {"curve": curve}


def pictures(report: Report, folder: Path) -> list[Path]:
    from olvido.lab.bench import plots

    lines = {name: [(point["step"], point[name]) for point in report["curve"]] for name in ("reward", "with_advantage")}
    skipped = 1 if report["settings"]["warm_start"] else 0
    tested = [(arm, found["accuracy"]) for arm, found in report["results"].items()][skipped:]
    lines["held-out accuracy"] = [(int(arm[5:]) if arm.startswith("step_") else 0, value) for arm, value in tested]
    return [plots.curves(folder / "learning.png", "Learning to keep notes", ("Step", ""), lines)]
