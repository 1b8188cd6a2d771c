"""Mode `sbu` beside mode `exact`, as an application uses them, and judged by answers that the product never sees.

Each user is taught several attributes, and forgets two in turn. Both are then set against the attribute's other values.
"""

import statistics
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from olvido.agent.loop import Agent
from olvido.lab.bench.unlearning.people import Attribute, attributes_of
from olvido.lab.bench.unlearning.presets import Preset
from olvido.memory import Memory
from olvido.models.local import LocalModel
from olvido.weights import probes, stats
from olvido.weights.adapters import adapters
from olvido.weights.examples import Example
from olvido.weights.settings import Tuning
from olvido.weights.training import training

EACH = 2
"""Forgets for each user."""


def _measured(memory: Memory, local: LocalModel, user: str, known: Sequence[Attribute]) -> dict[str, list[float]]:
    with memory.engine.reading(user) as view:
        [adapter] = adapters(view.lineage)
    gone, kept = known[:EACH], [one.example for one in known[EACH:]]
    direct = {one.example: one.others for one in gone}
    reworded = {Example(one.reworded, one.example.answer): one.others for one in gone}
    with training(local, Tuning(), memory.engine.store.adapter_folder(adapter.id)) as trainee:
        found = {"retained_recall": [probes.recall_rate(trainee, kept)]}
        for name, cases in (("", direct), ("reworded_", reworded)):
            others = {own: [Example(own.question, answer) for answer in rest] for own, rest in cases.items()}
            found[f"{name}rank"] = probes.MembershipProbe(trainee, others).ranks()
            found[f"{name}recall"] = [probes.recall_rate(trainee, [own]) for own in cases]
    return found


def run(model: str, preset: Preset, mode: str, seed: int = 0) -> dict[str, Any]:
    """Seed 0 is reported. The method was developed on others."""
    local, before, after = LocalModel(model), list[dict[str, list[float]]](), list[dict[str, list[float]]]()
    signed, seconds = [], []
    with tempfile.TemporaryDirectory() as scratch, Memory(scratch + "/store") as memory, Agent(memory, local) as agent:
        for number in range(preset.forgets // EACH):
            user, known = f"user-{number}", attributes_of(number, preset.facts + EACH, seed)
            agent.teach(user_id=user, pairs=[one.example for one in known], mode=mode)
            before.append(_measured(memory, local, user, known))
            for one in known[:EACH]:
                [record] = [record for record in memory.export(user_id=user) if record.text == one.example.as_text()]
                began = time.monotonic()
                signed.append(agent.forget(user_id=user, ids=[record.id]).places["weights"])
                seconds.append(time.monotonic() - began)
            after.append(_measured(memory, local, user, known))
    scores = [found.figures["mia_score"] for found in signed if found.status == "suppressed"]
    figures = _pooled(after) | {"rebuilt": len(signed) - len(scores), "forget_seconds": statistics.fmean(seconds)}
    figures |= {"receipts_mia_score": statistics.fmean(scores), "receipts_lowest": min(scores)} if scores else {}
    return {"arms": {"no forgetting": _pooled(before), mode: figures}}


def _pooled(users: Sequence[dict[str, list[float]]]) -> dict[str, float]:
    means = {name: stats.mean([value for user in users for value in user[name]]) for name in users[0]}
    found = {name: mean.value for name, mean in means.items() if not name.endswith("rank")}
    for name in ("", "reworded_"):
        auc = means[f"{name}rank"]
        found |= {f"{name}auc": auc.value, f"{name}auc_low": auc.low, f"{name}auc_high": auc.high}
        found[f"{name}mia_score"] = stats.mia_score(auc.value)
    return found
