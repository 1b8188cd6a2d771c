"""Module paths that a release named, and where each lives now. The old path imports the very same module."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# A package's entry covers the modules in it that have none of their own.
MOVED = {
    "asynchronous": "agent.asynchronous",
    "bench": "lab.bench",
    "branch": "memory.branch",
    "bundles": "store.bundles",
    "consolidating": "upkeep.consolidation",
    "demo": "lab.demo",
    "forgetting": "forget",
    "forgetting.forgetter": "forget.block",
    "forgetting.jobs": "forget.job",
    "importers": "memory.files.formats",
    "notes": "lab.notes",
    "notes.policies": "agent.policies",
    "operations": "memory.admin",
    "stats": "weights.stats",
    "store.lineage": "lineage.graph",
    "text": "language",
    "text.answers": "lab.answers",
    "transfer": "memory.files",
    "upkeep.conflicts": "language.readers.rules.conflicts",
    "verbs": "memory.verbs",
    "weights.editing.finetune": "lab.editors.finetune",
    "weights.editing.locate": "lab.editors.locate",
    "weights.editing.ultraedit": "lab.editors.ultraedit",
    "weights.editing.wise": "lab.editors.wise",
    "writing": "upkeep.writing",
}


class Moved(MetaPathFinder, Loader):
    """It imports nothing until an old path is asked for, so the product never loads the lab by it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        old = max((old for old in MOVED if f"{name}.".startswith(f"olvido.{old}.")), key=len, default=None)
        return None if old is None else ModuleSpec(name, self, loader_state=name.replace(old, MOVED[old], 1))

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None, "the import system sets it from find_spec"
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
