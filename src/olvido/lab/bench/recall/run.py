"""The presets of `olvido bench recall`."""

import tempfile
from pathlib import Path

from olvido.errors import InputError
from olvido.lab.bench.recall import answering, finding, histories, lasting, timing
from olvido.lab.bench.recall.histories import NOTHING, History
from olvido.lab.bench.report import Report, Results, make_report
from olvido.memory import Memory
from olvido.models.chat import ChatModel
from olvido.records import Progress

PRESETS = ("held-out", "development", "all", "profile", "speed", "answers")
NO_DATA = "LoCoMo, LongMemEval and BEAM were not run. Give --data, a folder with locomo/, longmemeval/ and beam/."


def _sets(preset: str, data: Path | None, cases: Path) -> dict[str, list[History]]:
    """The project's own histories, and the public ones, each with only the questions that the preset takes."""
    folder = cases / "recall" / ("training" if preset == "development" else "held-out")
    sets = {name: histories.read(name, reader, data) for name, reader in histories.PUBLIC.items() if data}
    sets["messy"] = histories.read("recall", histories.own, folder)
    wanted = (True, False) if preset in ("all", "speed") else (preset != "development",)
    return {
        name: [
            h._replace(questions=asked) for h in found if (asked := [q for q in h.questions if q.held_out in wanted])
        ]
        for name, found in sets.items()
    }


def _finding(memory: Memory, sets: dict[str, list[History]], progress: Progress) -> tuple[Results, dict[str, Results]]:
    found, floor = finding.new_tally(), finding.new_tally()
    idle = [question for history in sets["messy"] for question in history.questions if question.kind == NOTHING]
    todo = [(name, n, history) for name, each in sets.items() for n, history in enumerate(each)]
    for done, (name, n, history) in enumerate(todo):
        progress("Storing and asking", done, len(todo))
        finding.measure(memory, name, history, () if name == "messy" else idle[n :: len(sets[name])], found, floor)
    by_type = dict(sorted(finding.means(found).items()))
    results = {arm: {name: by_type[name][arm] for name in sets} for arm in found["messy"]}
    return results, {
        "Evidence among ten turns, by type": by_type,
        "The floor": dict(sorted(finding.means(floor).items())),
    }


def run(
    preset: str,
    data: Path | None,
    cases: Path,
    embedder: str,
    llm: ChatModel | None,
    out: Path | None,
    progress: Progress,
) -> Report:
    if preset not in PRESETS:
        raise InputError(f"The preset must be one of: {', '.join(PRESETS)}.")
    if (preset == "answers") != (llm is not None):
        raise InputError("--llm MODEL goes with the answers preset, which needs it.")
    sets, tables = {} if preset == "profile" else _sets(preset, data, cases), dict[str, Results]()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Memory(Path(out or scratch, "store"), embedder=embedder, forget_requests="ignore") as memory,
    ):
        if llm:
            short = {name: found for name, found in sets.items() if name != "beam"}
            results = answering.measure(memory, short, llm, Path(out or scratch, "answers.json"), progress)
        elif preset == "profile":
            results = {"olvido": lasting.measure(memory, cases / "profile/held-out/people.txt")}
        elif preset == "speed":
            timed = {name: timing.measure(memory, f"timing-{name}", found) for name, found in sets.items()}
            results = {"olvido": {f"{name}_{key}": value for name in timed for key, value in timed[name].items()}}
        else:
            results, tables = _finding(memory, sets, progress)
    settings = {"preset": preset, "embedder": embedder, "llm": getattr(llm, "name", None)}
    return make_report("recall", settings, results, tables=tables, notes=[NO_DATA] * (not data and preset != "profile"))
