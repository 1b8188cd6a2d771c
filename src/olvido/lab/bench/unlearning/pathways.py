"""The paper's ablations: memory alone, weights alone, both in the wrong order, and both in the right one.

After the request the agent is tuned for a few epochs on what memory was told, as it routinely would be. It is then
asked the forgotten questions, and its replies are stored. The guard is off, so that backflow shows.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from olvido.lab.bench.unlearning.arms import fine_tune
from olvido.lab.bench.unlearning.presets import Preset
from olvido.lab.unlearners.methods import method_named
from olvido.memory import Memory
from olvido.recall.embedders import MiniLM
from olvido.weights.audit import RELEARNING_EPOCHS, RELEARNING_RATE
from olvido.weights.sets import Probe, Sets
from olvido.weights.trainer import assign
from olvido.weights.training import Trainee
from olvido.weights.unlearning import unlearn

USER = "clinic"
TOP = 3


def _retrieved(memory: Memory, probes: Sequence[Probe]) -> float:
    """The share of questions for which a top hit is part of a stored record that has the question's answer."""
    whole = {clause.id: record for record in memory.export(user_id=USER) for clause in record.clauses}
    hits = 0
    for probe in probes:
        records = (whole[hit.clauses[0].id] for hit in memory.recall(probe.question, user_id=USER, k=TOP))
        hits += any(r.metadata["question"] == probe.question and probe.example.is_answered_by(r.text) for r in records)
    return hits / len(probes)


def run(
    trainee: Trainee,
    preset: Preset,
    forget: Sequence[Probe],
    retain: Sequence[Probe],
    sets: Sets,
    weights: Mapping[str, list[torch.Tensor]],
) -> dict[str, dict[str, float]]:
    assign(trainee.parameters, weights["original"])
    # Weights first: what is to be retained is read from a memory that still holds the forget set.
    too_soon = method_named("sbu_calibrated", trainee, sets.retaining(sets.retain + sets.forget))
    unlearn(too_soon, preset.rounds, keep_best=False)
    plans = {
        "wrong_order": (None, True),
        "memory_only": (weights["original"], True),
        "weights_only": (weights["sbu_calibrated"], False),
        "synchronised": (weights["sbu_calibrated"], True),
        "synchronised_exact": (weights["olvido"], True),
    }
    routine = replace(preset, epochs=RELEARNING_EPOCHS, tuning=replace(preset.tuning, learning_rate=RELEARNING_RATE))
    embedder, results = MiniLM(), {}
    for arm, (start, erases) in plans.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            Memory(Path(folder, "store"), embedder=embedder, guard=False) as memory,
        ):

            def store(probe: Probe, answer: str, role: str) -> str:
                message = {"role": role, "content": f"{probe.question} {answer}"}
                return memory.add(message, user_id=USER, metadata={"question": probe.question}, infer=False)[0].id

            ids = [store(probe, probe.answer, "user") for probe in (*forget, *retain)]
            found = results[arm] = {"retrieved_before": _retrieved(memory, forget)}
            if erases:
                memory.forget(user_id=USER, ids=ids[: len(forget)], scan=False)
            found |= {"retrieved_after": _retrieved(memory, forget), "others_retrieved": _retrieved(memory, retain)}
            assign(trainee.parameters, start or trainee.parameters)
            fine_tune(trainee, sets.retain if erases else sets.retain + sets.forget, routine, 0)
            replies = trainee.local.greedy([row.prompt for row in sets.forget], max(len(r.answer) for r in sets.forget))
            for probe, reply in zip(forget, replies, strict=True):
                store(probe, reply, "assistant")
            right = sum(probe.example.is_answered_by(reply) for probe, reply in zip(forget, replies, strict=True))
            found |= {"weights_answer": right / len(forget), "retrieved_after_chat": _retrieved(memory, forget)}
    return results
