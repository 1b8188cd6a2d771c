"""The presets, the parts that they run, and the report."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench.editing import metrics
from olvido.lab.bench.editing.cases import Case, concept_qa, read_cases
from olvido.lab.bench.editing.harness import Harness, MakeEditor
from olvido.lab.bench.editing.scenarios import scenario_qa
from olvido.lab.bench.parts import Part, data_file, preset_named, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.editors.finetune import FineTune
from olvido.lab.editors.locate import AlphaEdit, Memit, Rome
from olvido.lab.editors.ultraedit import UltraEdit
from olvido.lab.editors.wise import Wise
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.routed import Routed
from olvido.weights.editing.workbench import PASSAGE, QUESTION, Workbench

EDITORS: Mapping[str, MakeEditor] = {
    "olvido": partial(Routed, remember=True),
    "olvido_without_variants": partial(Routed, remember=True, variants=False),
    "finetune": FineTune,
    "rome": Rome,
    "memit": Memit,
    "alphaedit": AlphaEdit,
    "ultraedit": UltraEdit,
    "wise": Wise,
}
STATEMENT = "Fact: {}"
NOTES = (
    "A model that is always wrong has tc 1 and gen 0: read them beside final_accuracy.",
    "half_life_over means that the curve had not halved by the end of the stream.",
    "olvido learns from two further wordings of a generated question. No other arm does.",
    "MEND is not built. Data: CounterFact (Meng et al.) and WikiText-2 (Merity et al.).",
)


@dataclass(frozen=True, slots=True)
class Preset:
    """Olvido's editor gets `ours` concept edits, and `edits` of every other stream, as each baseline does."""

    edits: int
    ours: int
    singles: int
    probed: int
    passages: int
    streams: tuple[str, ...]
    baseline_streams: tuple[str, ...]
    every: int = 10
    seed: int = 0


_CPU = Preset(100, 500, 10, 34, 6, ("concept", "scenario", "counterfact"), ("concept", "scenario"))
PRESETS = {
    "quick": Preset(20, 50, 3, 10, 2, ("concept",), ("concept",)),
    "cpu": _CPU,
    "paper": replace(_CPU, edits=500, singles=100, probed=500, passages=64, baseline_streams=_CPU.streams),
}

# Scenario prompts are three times as long, so on a CPU the baselines are asked less often, and fewer neighbours.
_SCENARIO_BASELINES = {"cpu": replace(_CPU, every=20, probed=17)}


def editor_named(name: str) -> MakeEditor:
    """One of ours, or `package.module:Class`."""
    if name in EDITORS:
        return EDITORS[name]
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute) if attribute else None
    except (ImportError, AttributeError, ValueError, TypeError):
        found = None
    if not (isinstance(found, type) and issubclass(found, Editor)):
        raise InputError(f"An editor is one of {', '.join(EDITORS)}, or an importable Editor class as module:Class.")
    return found


def _stream(name: str, count: int, seed: int, data: Path | None, own: Path | None) -> tuple[list[Case], str]:
    """The cases, and the frame round their prompts."""
    if name in ("concept", "scenario"):
        return (concept_qa if name == "concept" else scenario_qa)(count, seed), QUESTION
    cases = read_cases(own or data_file(data, "counterfact/counterfact-val.json"))[: None if own else count]
    return cases, QUESTION if all(case.edit.prompt.rstrip().endswith("?") for case in cases) else STATEMENT


def _text(data: Path | None, split: str) -> str:
    return data_file(data, f"wikitext2/{split}.txt").read_text(encoding="utf-8-sig")


def one_editor(
    model: str, data: Path, own: Path | None, preset: Preset, editor: str, stream: str, checkpoint: Path | None
) -> dict[str, Any]:
    ours = editor == "olvido"
    count = preset.ours if ours and stream == "concept" else preset.edits
    cases, frame = _stream(stream, count, preset.seed, data, own)
    bench = Workbench(LocalModel(model), frame, _text(data, "valid"))
    passages = bench.passages(preset.passages * PASSAGE, _text(data, "test"))
    harness = Harness(bench, cases, passages, len(cases) if editor.startswith("olvido") else preset.probed)
    single = {"single_edit_success": harness.single_edits(editor_named(editor), preset.singles)}
    found = harness.run(editor_named(editor), preset.every, checkpoint)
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
    streams = ("own",) if own else preset.streams
    _text(data, "valid"), _text(data, "test"), list(map(editor_named, names))
    parts = {}
    for stream in streams:
        cases, _ = _stream(stream, preset.edits, preset.seed, data, own)
        content = repr([asdict(case) for case in cases] if own else "")
        for editor in names:
            wanted = editor == "olvido" or stream in ("own", *preset.baseline_streams)
            if wanted and (editor != "olvido_without_variants" or stream == "concept"):
                lighter = stream == "scenario" and not editor.startswith("olvido")
                sizes = _SCENARIO_BASELINES.get(preset_name, preset) if lighter else preset
                arguments = (model, data, own, sizes, editor, stream)
                parts[f"{stream}-{editor}"] = Part(one_editor, arguments, resumes=True, depends_on=content)
    found = run_parts(parts, out, workers, progress)
    tables: dict[str, Results] = {
        stream: {editor: done["figures"] for editor in names if (done := found.get(f"{stream}-{editor}"))}
        for stream in streams
    }
    settings = {"model": model, "preset": preset_name, **asdict(preset), "streams": streams}
    settings |= {"scenario_baselines": asdict(_SCENARIO_BASELINES.get(preset_name, preset))}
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
