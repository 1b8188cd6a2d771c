"""The presets, the parts that they run, and the report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from olvido.lab.bench.editing import metrics
from olvido.lab.bench.editing.cases import Case, concept_qa, read_cases
from olvido.lab.bench.editing.editors import EDITORS, editor_named, is_ours, meta_trained
from olvido.lab.bench.editing.harness import Harness
from olvido.lab.bench.editing.scenarios import scenario_qa
from olvido.lab.bench.parts import Part, data_file, preset_named, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.editors.retrieval import Retrieval
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.weights.editing.workbench import PASSAGE, QUESTION, STATEMENT, Workbench

COUNTERFACT = "counterfact/counterfact-val.json"
REPORTED = 1000
"""CounterFact's edits after these are for choosing settings, and for MEND's meta-training."""
LONG = "_long"
NOTES = (
    "A model that is always wrong has tc 1 and gen 0: read them beside final_accuracy.",
    "half_life_over means that the curve had not halved by the end of the stream.",
    "In a table, every editor has the same edits, in one wording, and the same probes. olvido alone is not told a "
    "stream's subjects.",
    "In a scenario the edges are written, and z is of the questions that need several. Chance is 0.25.",
    "Data: CounterFact (Meng et al.) and WikiText-2 (Merity et al.).",
)


@dataclass(frozen=True, slots=True)
class Preset:
    """Every editor gets `edits` of each of the `streams`. A scenario has `scenarios` questions, and more edges.

    Olvido's editor, which is fast, also gets `ours` edits of the `long_streams`, with every one probed.
    """

    edits: int
    scenarios: int
    ours: int
    singles: int
    probed: int
    passages: int
    streams: tuple[str, ...]
    long_streams: tuple[str, ...]
    meta_steps: int = 1000
    every: int = 10
    seed: int = 0


_CPU = Preset(100, 50, 500, 10, 50, 6, ("concept", "scenario"), ("concept", "counterfact"))
PRESETS = {
    "quick": Preset(20, 0, 50, 3, 10, 2, ("concept",), ("concept",), meta_steps=50),
    "cpu": _CPU,
    "counterfact": replace(_CPU, streams=("counterfact",), long_streams=("counterfact",)),
    "paper": Preset(500, 500, 500, 100, 500, 64, ("concept", "scenario", "counterfact"), (), meta_steps=20_000),
}


def _stream(name: str, preset: Preset, data: Path | None, own: Path | None) -> tuple[list[Case], str]:
    """The cases, and the frame round their prompts."""
    count = preset.ours if name.endswith(LONG) else preset.edits
    if name == "scenario":
        return scenario_qa(preset.scenarios, preset.seed), QUESTION
    if name.startswith("concept"):
        return concept_qa(count, preset.seed), QUESTION
    cases = read_cases(own) if own else read_cases(data_file(data, COUNTERFACT))[: min(count, REPORTED)]
    return cases, QUESTION if all(case.edit.prompt.rstrip().endswith("?") for case in cases) else STATEMENT


def _without_subjects(case: Case) -> Case:
    edges = tuple(replace(edge, subject="") for edge in case.edges)
    return replace(case, edit=replace(case.edit, subject=""), edges=edges)


def _text(data: Path | None, split: str) -> str:
    return data_file(data, f"wikitext2/{split}.txt").read_text(encoding="utf-8-sig")


def one_editor(
    model: str, data: Path, own: Path | None, preset: Preset, editor: str, stream: str, checkpoint: Path | None
) -> dict[str, Any]:
    cases, frame = _stream(stream, preset, data, own)
    cases = list(map(_without_subjects, cases)) if is_ours(editor) and not own else cases
    bench = Workbench(LocalModel(model), frame, _text(data, "valid"))
    make = editor_named(editor, bench.model.config.model_type)
    if editor == "retrieval":
        make = partial(Retrieval, k=max(len(case.written) for case in cases))
    elif editor == "mend":
        statements = read_cases(data / COUNTERFACT)[REPORTED:] if (data / COUNTERFACT).is_file() else []
        make = meta_trained(statements, preset.meta_steps)
    passages = bench.passages(preset.passages * PASSAGE, _text(data, "test"))
    harness = Harness(bench, cases, passages, len(cases) if own or stream.endswith(LONG) else preset.probed)
    single = {"single_edit_success": harness.single_edits(make, preset.singles)}
    found = harness.run(make, preset.every, checkpoint)
    return found | {"figures": single | found["figures"]}


def run(
    model: str,
    preset_name: str,
    data: Path | None,
    own: Path | None,
    editors: Sequence[str],
    out: Path | None,
    workers: int | None,
    progress: Progress,
) -> Report:
    """With `own`, a file of edits takes the place of every stream."""
    preset, names = preset_named(PRESETS, preset_name), list(dict.fromkeys(editors or EDITORS))
    long = [stream + LONG for stream in preset.long_streams if any(map(is_ours, names))]
    streams = ("own",) if own else (*preset.streams, *long)
    _text(data, "valid"), _text(data, "test"), list(map(editor_named, names))
    parts = {}
    for stream in streams:
        content = repr([asdict(case) for case in _stream(stream, preset, data, own)[0]])
        for editor in filter(is_ours, names) if stream in long else names:
            arguments = (model, data, own, preset, editor, stream)
            parts[f"{stream}-{editor}"] = Part(one_editor, arguments, resumes=True, depends_on=content)
    found = run_parts(parts, out, workers, progress)
    tables: dict[str, Results] = {
        stream: {editor: done["figures"] for editor in names if (done := found.get(f"{stream}-{editor}"))}
        for stream in streams
    }
    settings = {"model": model, "preset": preset_name, **asdict(preset), "streams": streams}
    return make_report("editing", settings, tables.pop(streams[0]), tables=tables, notes=NOTES) | {"parts": found}


def pictures(report: Report, folder: Path) -> list[Path]:
    from olvido.lab.bench import plots

    drawn = []
    for stream in report["settings"]["streams"]:
        parts = report["parts"].items()
        if matrices := {name.partition("-")[2]: part["z"] for name, part in parts if name.startswith(f"{stream}-")}:
            curves = {editor: metrics.smoothed(metrics.forgetting_curve(z), 5) for editor, z in matrices.items()}
            curves_file, z_file = folder / f"{stream}-curves.png", folder / f"{stream}-z.png"
            drawn.append(plots.curves(curves_file, f"Forgetting: {stream}", ("Age in edits", "Accuracy"), curves))
            drawn.append(plots.heat_maps(z_file, f"Z: {stream}. Yellow is right", ("Edit", "Round"), matrices))
    return drawn
