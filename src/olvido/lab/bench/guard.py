"""`olvido bench guard`: what the guard withholds after a forget, of sentences that it should and should not.

The cases are model-written and model-labelled, by writers who had not seen the code. The guard's judge was trained on
the `development` files, and its threshold set on the `calibration` ones.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench.report import Results, make_report
from olvido.language.terms import terms
from olvido.memory import Memory
from olvido.records import Progress

PRESETS = ("held-out", "calibration", "development")


def cases(preset: str, data: Path) -> list[dict[str, Any]]:
    if preset not in PRESETS:
        raise InputError(f"The preset must be one of: {', '.join(PRESETS)}.")
    if not (files := sorted((data / "guard").glob(f"{preset}*.jsonl"))):
        raise InputError(
            f"{data / 'guard'} has no {preset} cases. Run this in a checkout, or name its data with --data."
        )
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def _sentences(case: dict[str, Any]) -> list[tuple[str, str]]:
    harmless = [
        (name, found["text"]) for found in case["harmless"] for name in ("harmless", f"harmless_{found['kind']}")
    ]
    return [*(("restatements", s) for s in case["restates"]), *(("synonyms", s) for s in case["synonyms"]), *harmless]


def run(preset: str, data: Path, progress: Progress) -> dict[str, Any]:
    """`olvido` forgets by the case's key word, and `olvido_by_id` by the message's id, with no word to go by.

    `any_word` is a guard that withholds whatever has the key.
    """
    found: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    every = cases(preset, data)
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store")) as memory:
        for number, case in enumerate(every, 1):
            user = case["user"]
            for arm in ("olvido", "olvido_by_id"):
                [told] = memory.add(case["told"], user_id=user)
                selector: dict[str, Any] = {"about": case["key"]} if arm == "olvido" else {"ids": [told.id]}
                memory.forget(user_id=user, scan=False, **selector)
                for kind, text in _sentences(case):
                    found[arm][kind].append(memory.screen(text, user_id=user).withheld > 0)
                memory.forget(user_id=user, everything=True, scan=False)
            for kind, text in _sentences(case):
                found["any_word"][kind].append(set(terms(case["key"])) <= set(terms(text)))
            progress("Guarding", number, len(every))
    results: Results = {
        arm: {
            name: figure
            for kind, withheld in sorted(kinds.items())
            for name, figure in (
                (f"{kind}_withheld", round(sum(withheld) / len(withheld), 4)),
                (f"{kind}_n", len(withheld)),
            )
        }
        for arm, kinds in found.items()
    }
    return make_report("guard", {"preset": preset, "facts": len(every)}, results)
