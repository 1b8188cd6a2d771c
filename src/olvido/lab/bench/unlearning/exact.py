"""Exact mode as an application uses it: many users' adapters in one store, and one record forgotten."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from olvido.agent.loop import Agent
from olvido.lab.bench.unlearning.people import attributes_of
from olvido.lab.bench.unlearning.presets import Preset
from olvido.memory import Memory
from olvido.models.chat import SYSTEM_PROMPT
from olvido.models.local import LocalModel
from olvido.recall.embedders import MiniLM
from olvido.store.bundles import files_of
from olvido.weights.adapters import adapters

FORGETS = 3


def _adapter_files(memory: Memory, user_id: str) -> dict[str, bytes]:
    with memory.engine.reading(user_id) as view:
        [adapter] = adapters(view.lineage)
    return files_of(memory.engine.store.adapter_folder(adapter.id))


def run(model: str, preset: Preset) -> dict[str, Any]:
    local, embedder = LocalModel(model), MiniLM()
    users = {f"user-{number}": attributes_of(number, preset.facts, seed=0) for number in range(preset.users)}
    direct, reworded, forgets, identical = [], [], [], []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Memory(Path(scratch, "used"), embedder=embedder) as used,
        Memory(Path(scratch, "new"), embedder=embedder) as new,
        Agent(used, local) as agent,
        Agent(new, local) as newcomer,
    ):
        began = time.monotonic()
        lessons = {user: agent.teach(user_id=user, pairs=[a.example for a in known]) for user, known in users.items()}
        everything = time.monotonic() - began
        for user, known in users.items():
            asked = [question for one in known for question in (one.example.question, one.reworded)]
            turns = [[{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": q}] for q in asked]
            with local.using(used.engine.store.adapter_folder(lessons[user].adapter_id)):
                replies = local.greedy([local.encode(messages) for messages in turns], 8)
            direct += [one.example.is_answered_by(reply) for one, reply in zip(known, replies[::2], strict=True)]
            reworded += [one.example.is_answered_by(reply) for one, reply in zip(known, replies[1::2], strict=True)]
        for user in list(users)[:FORGETS]:
            gone, *rest = (one.example for one in users[user])
            [record] = [record for record in used.export(user_id=user) if record.text == gone.as_text()]
            began = time.monotonic()
            agent.forget(user_id=user, ids=[record.id])
            forgets.append(time.monotonic() - began)
            newcomer.teach(user_id=user, pairs=rest[::-1])
            identical.append(_adapter_files(used, user) == _adapter_files(new, user))
    return {
        "identical_to_retrained": statistics.fmean(identical),
        "taught_recall": statistics.fmean(direct),
        "reworded_recall": statistics.fmean(reworded),
        "retrain_all_seconds": everything,
        "forget_seconds": statistics.fmean(forgets),
        "forget_speedup": everything / statistics.fmean(forgets),
    }
