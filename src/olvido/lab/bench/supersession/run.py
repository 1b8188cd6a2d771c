"""The paper's diagnosis: where the current value is lost as a history grows, and whether more room helps."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from olvido.agent.policies import DEFAULT_BUDGET, prompt_for
from olvido.lab.bench.parts import Part, data_file, preset_named, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.supersession import arms
from olvido.lab.bench.supersession.arms import Models
from olvido.lab.notes.episodes import Episode, lengthened, longmemeval_asides, read_longmemeval
from olvido.lab.notes.generator import Difficulty, Generator
from olvido.records import Progress
from olvido.weights import stats

SHORTEST = 2
FAILURES = ("compressed_away", "not_overwritten", "misread")
NOTES = (
    "Every arm has the same reader. olvido puts no more characters in its prompt than notes do, but keeps the whole "
    "history in store, which notes may not.",
    "A longer history is the same episode with sessions about other things added, so every test is paired (McNemar).",
    "LongMemEval (Wu et al.) is the user's turns only, lengthened with the sessions of its other questions: its "
    "figures are not comparable with published ones. It labels no stale values, so there not_overwritten means a "
    "reply with words that only the fact's earlier session has.",
)


@dataclass(frozen=True, slots=True)
class Preset:
    """Arms that run a model over a whole long history get only the first `slow` episodes.

    `proportional` are the lengths at which notes also get a budget that grows with the history.
    Models after the first run at the `compared` lengths alone. `real` bounds the number of LongMemEval's questions.
    With `padded`, those take the place of the generated episodes, and the slow arms stop at that length.
    """

    episodes: int
    slow: int
    budget: int
    lengths: tuple[int, ...]
    proportional: tuple[int, ...]
    compared: tuple[int, ...]
    real: int
    split: str = "test"
    seed: int = 0
    padded: int = 0


PRESETS = {
    "quick": Preset(24, 6, 80, (2, 48), (), (2,), 0),
    "cpu": Preset(100, 20, 80, (2, 6, 48), (6,), (2,), 1000),
    "real": Preset(0, 20, DEFAULT_BUDGET, (2, 6, 48), (6,), (2,), 1000, padded=6),
    "paper": Preset(200, 200, DEFAULT_BUDGET, (2, 4, 12, 24, 48), (4, 12, 24, 48), (2, 48), 1000),
}
_DIFFICULTY = Difficulty(sessions=SHORTEST)


def generated(preset: Preset, length: int) -> list[Episode]:
    generator = Generator(preset.split, f"bench {preset.seed}", preset.budget)
    episodes, asides = generator.episodes(preset.episodes, _DIFFICULTY), generator.asides(2000, _DIFFICULTY)
    return _lengthened(episodes, length, asides)


def _lengthened(episodes: Sequence[Episode], length: int, asides: Sequence[str]) -> list[Episode]:
    return [lengthened(episode, length, asides, random.Random(i)) for i, episode in enumerate(episodes)]


def _runs(
    models: Models, preset: Preset, real: list[Episode], asides: Sequence[str], first: bool
) -> Iterator[tuple[str, str, list[Episode], int]]:
    """Each arm's name, setting, episodes and budget."""
    names = ["olvido", "full_context", "notes", *(["notes_trained"] if models.policy else [])]
    for length in reversed(preset.lengths if first else preset.compared):
        episodes = _lengthened(real, length, asides) if preset.padded else generated(preset, length)
        few = episodes[: preset.slow]
        for arm in names[:1] if 0 < preset.padded < length else names:
            chosen = episodes if first and (arm == "olvido" or length == SHORTEST) else few
            yield arm, str(length), chosen, preset.budget
        if first and length in preset.proportional:
            yield "notes_proportional", str(length), few, preset.budget * length // SHORTEST
    for arm in names if real and first and not preset.padded else ():
        yield arm, "longmemeval", real, DEFAULT_BUDGET


def _paired(one: list[bool], other: list[bool]) -> dict[str, float]:
    n = min(len(one), len(other))
    first, second = one[:n], other[:n]
    return {"first": sum(first) / n, "second": sum(second) / n, "episodes": n, "p": stats.mcnemar(first, second)}


def _tables(found: dict[tuple[str, str], dict[str, Any]]) -> dict[str, Results]:
    """Accuracy by arm, the detail of each run, and the paired tests."""
    right = {key: [verdict == "correct" for verdict in part["verdicts"]] for key, part in found.items()}
    results: Results = {}
    detail, tests = {}, {}
    for arm, setting in sorted(right, key=lambda key: (key[0] != "olvido", key[0], key[1].zfill(3))):
        hits = right[arm, setting]
        accuracy, failures = stats.share(hits), found[arm, setting]["failures"]
        results.setdefault(arm, {})[f"accuracy_{setting}"] = accuracy.value
        detail[f"{arm} at {setting}"] = {"accuracy": accuracy.value, "low": accuracy.low, "high": accuracy.high}
        detail[f"{arm} at {setting}"] |= {"episodes": accuracy.n} | {name: failures.count(name) for name in FAILURES}
        for other in ("notes", "full_context") if arm == "olvido" else ("notes",):
            if other != arm and (other, setting) in right:
                tests[f"{arm} against {other} at {setting}"] = _paired(hits, right[other, setting])
        if setting.isdigit() and int(setting) > SHORTEST and (arm, str(SHORTEST)) in right:
            tests[f"{arm} at {SHORTEST} against {setting}"] = _paired(right[arm, str(SHORTEST)], hits)
    return {"accuracy": results, "intervals and failures": detail, "paired tests": tests}


def run(
    models: Sequence[Models],
    preset_name: str,
    data: Path | None,
    out: Path | None,
    workers: int | None,
    progress: Progress,
) -> Report:
    """`data` is a folder of data sets, or one LongMemEval file. Without it only generated episodes are run."""
    preset, real, asides = preset_named(PRESETS, preset_name), [], []
    if preset.padded or (data and preset.real):
        file = data if data and data.is_file() else data_file(data, "longmemeval/evidence_turns.json")
        real, asides = read_longmemeval(file)[: preset.real], longmemeval_asides(file) if preset.padded else []
    keys, parts = {}, {}
    for number, these in enumerate(models):
        for arm, setting, episodes, budget in _runs(these, preset, real, asides, number == 0):
            keys[name := f"{number}-{arm}-{setting}"] = number, arm, setting
            needed = these if arm == "notes_trained" else replace(these, policy=None)
            asked = repr(prompt_for(needed.policy)("", "", budget)) if arm.startswith("notes") else ""
            parts[name] = Part(arms.run, (needed, arm, episodes, budget), resumes=True, depends_on=asked)
    found = run_parts(parts, out, workers or (1 if models[0].base_url else None), progress)
    tables: dict[str, Results] = {}
    for number, these in enumerate(models):
        own = {keys[name][1:]: part for name, part in found.items() if keys[name][0] == number and "verdicts" in part}
        tables |= {f"{these.reader}: {title}": table for title, table in _tables(own).items()}
    too_long = [name for name, part in found.items() if "too_long" in part]
    notes = [*NOTES, *(f"{name} was left out: it does not fit the model's window." for name in too_long)]
    settings = {"models": [these.reader for these in models], "judge": models[0].judge, "preset": preset_name}
    results = tables.pop(next(iter(tables)))
    return make_report("supersession", settings | asdict(preset), results, tables=tables, notes=notes)


def pictures(report: Report, folder: Path) -> list[Path]:
    from olvido.lab.bench import plots

    lines = {
        arm: [(n, found[f"accuracy_{n}"]) for n in report["settings"]["lengths"] if f"accuracy_{n}" in found]
        for arm, found in report["results"].items()
    }
    return [plots.curves(folder / "accuracy.png", "The current value", ("Sessions", "Accuracy"), lines)]
