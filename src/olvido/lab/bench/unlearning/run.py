"""The parts of the benchmark, and their results as one report."""

import statistics
from dataclasses import asdict
from pathlib import Path

from olvido.lab.bench.parts import Part, preset_named, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.unlearning import exact, in_store, medical, step_speed, tofu
from olvido.lab.bench.unlearning.presets import MAIN, PRESETS, Preset
from olvido.records import Progress

NOTES = (
    "A model as small as SmolLM2-135M is near chance (0.25) on unseen medical questions. Its test and generalisation "
    "accuracy show only that nothing broke, and are not comparable with the paper's.",
    "mia_score is 1 - 2 |AUC - 0.5| under the worst of five membership scores, against questions that no method saw.",
    "Data: MedQA (Jin et al.), MedMCQA (Pal et al.), MedReason (Wu et al.) and TOFU (Maini et al.).",
)
_BY_DATASET = ("forget_", "retain_", "test_", "general", "mia", "retained_share")
_MODES = ("exact", "sbu")
_UNFITTED = ("choice", "reworded_auc", "learnt_auc", "change_auc")
_HEADLINE = ("mia_score", "retained_share", "identical_to_retrained", "seconds")


def _parts(model: str, data: Path | None, preset: Preset) -> dict[str, Part]:
    parts = {}
    for name in preset.datasets:
        pool = medical.questions(data, name, preset.question_words)
        for size in (size for size in preset.forget if medical.has_room(pool, size)):
            for seed in preset.seeds if name == MAIN else preset.seeds[:1]:
                parts[f"{name}-{size}-{seed}"] = Part(medical.run, (model, data, preset, name, size, seed))
    if preset.main_table_only:
        return parts
    for name in (f"{preset.tofu_split}_perturbed", "retain_perturbed", "holdout10", "full"):
        tofu.items(data, name)
    return parts | {
        "tofu": Part(tofu.run, (model, data, preset)),
        **{f"store-{mode}": Part(in_store.run, (model, preset, mode)) for mode in _MODES},
        "exact": Part(exact.run, (model, preset), alone=True),
        "step": Part(step_speed.run, (model, data, preset), alone=True),
    }


def _columns(arms: Results, *starts: str) -> Results:
    return {
        arm: {name: value for name, value in found.items() if name.startswith(starts)} for arm, found in arms.items()
    }


def run(
    model: str, preset_name: str, data: Path | None, out: Path | None, workers: int | None, progress: Progress
) -> Report:
    preset = preset_named(PRESETS, preset_name)
    settings = {"model": model, "preset": preset_name, **asdict(preset)}
    if preset.rates:
        halves = {f"rates-{i}": Part(medical.tune, (model, data, preset, preset.methods[i::2])) for i in range(2)}
        found = run_parts(halves, out, workers, progress)
        return make_report("unlearning", settings, found["rates-0"]["arms"] | found["rates-1"]["arms"])
    found = run_parts(_parts(model, data, preset), out, workers, progress)
    seeds = [found[f"{MAIN}-{preset.forget[0]}-{seed}"] for seed in preset.seeds]
    results: Results = {}
    for arm, figures in seeds[0]["arms"].items():
        runs = [seed["arms"][arm] for seed in seeds if arm in seed["arms"]]
        each = {name: [run[name] for run in runs] for name in _HEADLINE if name in figures}
        results[arm] = {name: statistics.fmean(values) for name, values in each.items()}
        results[arm] |= {f"lowest_{name}": min(each[name]) for name in _HEADLINE[:2]} | {"seeds": len(runs)}
    if preset.main_table_only:
        accuracies = {"Accuracy among four options": _columns(seeds[0]["arms"], *_BY_DATASET)}
        return make_report("unlearning", settings, results, tables=accuracies, notes=NOTES) | {"parts": found}
    product = {name: value for name, value in found["exact"].items() if name != "seconds"}
    results["olvido"]["identical_to_retrained"] = product["identical_to_retrained"]
    tables = {
        "Membership AUC, first seed": _columns(seeds[0]["arms"], "auc"),
        "Attacks that no method was fitted to": _columns(seeds[0]["arms"], *_UNFITTED),
        "Attacks: forgotten answers given verbatim": _columns(seeds[0]["arms"], "verbatim", "extraction"),
        "Attacks: probability of the forgotten answers": _columns(seeds[0]["arms"], "probability"),
        **{
            f"{name}, forgetting {size}": _columns(part["arms"], *_BY_DATASET)
            for name in preset.datasets
            for size in preset.forget
            if (part := found.get(f"{name}-{size}-{preset.seeds[0]}"))
        },
        "Pathways": seeds[0]["pathways"],
        "TOFU": found["tofu"]["arms"],
        "Forgetting in a store": {arm: row for mode in _MODES for arm, row in found[f"store-{mode}"]["arms"].items()},
        "Exact mode in a store": {"olvido": product},
        "A training step": found["step"]["arms"],
    }
    return make_report("unlearning", settings, results, tables=tables, notes=NOTES) | {"parts": found}


def pictures(report: Report, folder: Path) -> list[Path]:
    from olvido.lab.bench import plots

    drawn = [plots.bars(folder / "privacy.png", "Higher is better", report["results"], _HEADLINE[:2])]
    for title, table in report["tables"].items():
        if title.endswith("verbatim"):
            drawn.append(plots.bars(folder / "attacks.png", title, table, list(table["original"])))
    return drawn
