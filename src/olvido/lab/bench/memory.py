"""`olvido bench memory`: staying current and forgetting by description, beside a plain vector store."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench import memory_tasks as tasks
from olvido.lab.bench import updates
from olvido.lab.bench.memory_arms import Arm, OlvidoArm, VectorArm
from olvido.lab.bench.own_cases import guard_cases, language_cases
from olvido.lab.bench.report import Report, Results, make_report
from olvido.memory import Memory
from olvido.models.chat import ChatModel
from olvido.recall.embedders import by_name
from olvido.records import Progress

PRESETS = ("quick", "cpu", "languages", "llm", *updates.PRESETS)
_FILES = {
    "forgeteval": "forgeteval/adversarial_385.json",
    "longmemeval": "longmemeval/evidence_turns.json",
    "factconsolidation": "factconsolidation/conflict_resolution_6k.json",
}
Task = Callable[[Arm], tasks.Outcomes]


def _load(data: Path | None, name: str) -> list[dict[str, Any]]:
    if data is None:
        raise InputError(f"This preset needs --data, a folder that holds {', '.join(_FILES.values())}.")
    try:
        return list(json.loads((data / _FILES[name]).read_bytes()))
    except (OSError, ValueError):
        raise InputError(f"{data / _FILES[name]} is missing or is not JSON. Check --data.") from None


def _tasks(preset: str, data: Path | None) -> list[Task]:
    if preset == "languages":
        return [partial(tasks.forgeteval, cases=language_cases(name), name=name) for name in ("spanish", "french")]
    cases = _load(data, "forgeteval")
    if preset == "llm":
        return [lambda arm: tasks.forgeteval(arm, [case for case in cases if tasks.is_held_out(case["id"])][::14])]
    questions, sets, step = _load(data, "longmemeval"), _load(data, "factconsolidation"), 5 if preset == "quick" else 1
    return [
        lambda arm: tasks.forgeteval(arm, cases[::step]),
        lambda arm: tasks.longmemeval(arm, questions[::step]),
        lambda arm: tasks.factconsolidation(arm, sets),
    ]


def _guard(memory: Memory) -> tasks.Outcomes:
    outcomes: tasks.Outcomes = defaultdict(list)
    for number, (claim, *said) in enumerate(guard_cases()):
        user = f"guard-{number}"
        memory.forget(user_id=user, ids=[record.id for record in memory.add(claim, user_id=user)], scan=False)
        kept, synonyms, innocent = (bool(memory.add({"role": "assistant", "content": t}, user_id=user)) for t in said)
        outcomes["guard_misses_rewordings"].append((user, kept))
        outcomes["guard_misses_synonyms"].append((user, synonyms))
        outcomes["guard_false_blocks"].append((user, not innocent))
    return outcomes


def _metrics(outcomes: tasks.Outcomes, *, halves: bool) -> Iterator[tuple[str, float]]:
    """Passes are counts and the rest are shares. `_n` is the number of cases."""
    for name, found in outcomes.items():
        parts = {name: found, f"{name}_held_out": [case for case in found if halves and tasks.is_held_out(case[0])]}
        for label, part in ((label, part) for label, part in parts.items() if part):
            total = sum(met for _, met in part)
            yield label, total if name.endswith("_passes") else total / len(part)
            yield f"{label}_n", len(part)


def run(
    preset: str,
    data: Path | None,
    embedder_name: str | None,
    llm: ChatModel | None,
    progress: Progress,
    *,
    cases: Path = Path("data"),
) -> Report:
    if preset not in PRESETS:
        raise InputError(f"The preset must be one of: {', '.join(PRESETS)}.")
    if preset == "llm" and llm is None:
        raise InputError("The llm preset needs --llm MODEL.")
    name = embedder_name or ("multilingual" if preset == "languages" else "minilm")
    if preset in updates.PRESETS:
        with tempfile.TemporaryDirectory() as scratch, Memory(Path(scratch, "store"), embedder=name, llm=llm) as memory:
            return updates.run(memory, preset, cases, data, progress)
    embedder, todo, public = by_name(name), _tasks(preset, data), preset in ("quick", "cpu")
    results: Results = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Memory(Path(scratch, "plain"), embedder=embedder) as memory,
        Memory(Path(scratch, "llm"), embedder=embedder, llm=llm) as helped,
    ):
        arms: dict[str, Arm] = {"olvido": OlvidoArm(memory), "vectors": VectorArm(embedder)}
        arms |= {"olvido_llm": OlvidoArm(helped)} if llm else {}
        for number, (label, task) in enumerate((label, task) for label in arms for task in todo):
            progress("Benchmarking", number, len(arms) * len(todo))
            results.setdefault(label, {}).update(_metrics(task(arms[label]), halves=public))
        progress("Benchmarking", 1, 1)
        if public:
            results["olvido"].update(_metrics(_guard(memory), halves=False))
        if llm:
            messages = [row for user in helped.users() for row in helped.export(user_id=user) if row.kind == "episode"]
            waiting = sum(len(helped.unextracted(user_id=user)) for user in helped.users())
            results["olvido_llm"] |= {"messages_left": len(messages), "of_which_llm_failed_on": waiting}
    return make_report("memory", {"preset": preset, "embedder": name, "llm": getattr(llm, "name", None)}, results)
