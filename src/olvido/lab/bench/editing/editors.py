"""The benchmark's editors by name, with their settings."""

import importlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench.editing.attributes import DEVELOPMENT
from olvido.lab.bench.editing.cases import Case, concept_qa
from olvido.lab.bench.editing.harness import MakeEditor
from olvido.lab.editors.finetune import FineTune
from olvido.lab.editors.locate import AlphaEdit, Memit, Rome
from olvido.lab.editors.mend import Lesson, Mend
from olvido.lab.editors.retrieval import Retrieval
from olvido.lab.editors.ultraedit import UltraEdit
from olvido.lab.editors.wise import Wise
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.routed import Routed
from olvido.weights.editing.workbench import QUESTION, STATEMENT, Workbench
from olvido.weights.forward import Row

CONCEPT_LESSONS = 200


def _mend(bench: Workbench, statements: Sequence[Case] = (), steps: int = 1000) -> Editor:
    """Its lessons are concept QA on the development attributes, and any `statements` that are never reported on."""
    questions, lessons = concept_qa(min(CONCEPT_LESSONS, 4 * steps), 1, DEVELOPMENT), []
    for frame, cases in ((QUESTION, questions), (STATEMENT, statements[: 4 * steps])):
        framed = Workbench(bench.local, frame)
        for number, case in enumerate(case for case in cases if case.rewordings and case.neighbours):
            reworded = Edit(case.rewordings[number % len(case.rewordings)], case.edit.answer)
            other = Row(framed.encode(case.neighbours[number % len(case.neighbours)]).tokens, [0])
            lessons.append(Lesson(framed.row(case.edit), framed.row(reworded), other))
    return Mend(bench, lessons, steps)


EDITORS: Mapping[str, MakeEditor] = {
    "olvido": partial(Routed, remember=True),
    "retrieval": Retrieval,
    "finetune": FineTune,
    "rome": Rome,
    "memit": Memit,
    "alphaedit": AlphaEdit,
    "mend": _mend,
    "ultraedit": UltraEdit,
    "wise": Wise,
}
_FORMER_NAMES = {"olvido_without_variants": "olvido"}
# Published for GPT-2 XL: layers 13 to 17 of 48, and 20 steps of Adam at 0.5, which is about a fifth of a state.
_PUBLISHED: dict[str, Any] = {"depth": 17 / 48, "steps": 20, "stride": 0.2}
_GPT2: Mapping[str, MakeEditor] = {
    "rome": partial(Rome, **_PUBLISHED, reach=4.0),
    "memit": partial(Memit, **_PUBLISHED, reach=0.75, weight=20_000),
    "alphaedit": partial(AlphaEdit, **_PUBLISHED, reach=0.75, null_below=0.02, l2=10),
}


def is_ours(name: str) -> bool:
    return _FORMER_NAMES.get(name, name) == "olvido"


def editor_named(name: str, model_type: str = "") -> MakeEditor:
    """One of ours, or `package.module:Class`."""
    if model_type == "gpt2" and name in _GPT2:
        return _GPT2[name]
    if known := EDITORS.get(_FORMER_NAMES.get(name, name)):
        return known
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute) if attribute else None
    except (ImportError, AttributeError, ValueError, TypeError):
        found = None
    if not (isinstance(found, type) and issubclass(found, Editor)):
        raise InputError(f"An editor is one of {', '.join(EDITORS)}, or an importable Editor class as module:Class.")
    return found


def meta_trained(statements: Sequence[Case], steps: int) -> MakeEditor:
    return partial(_mend, statements=statements, steps=steps)
