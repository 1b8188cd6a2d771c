"""Whether `add` notices a request to forget in a message, and nothing else."""

import json
import tempfile
from pathlib import Path

from olvido.errors import InputError
from olvido.lab.bench.erasure.metrics import share
from olvido.memory import Memory
from olvido.reasons import Reason
from olvido.recall.embedders import Embedder


def figures(file: Path, embedder: Embedder) -> dict[str, float]:
    """Each message follows another of its user's, which a request such as "forget that" should point at."""
    try:
        cases = [(m["text"], m["asks"], m["refers_back"]) for m in map(json.loads, file.read_bytes().splitlines())]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{file} must be JSON Lines with text, asks and refers_back. See data/README.md.") from None
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store"), embedder=embedder) as memory:
        for number, (text, asks, refers_back) in enumerate(cases):
            [before] = memory.add("The spare key is under the third flowerpot.", user_id=str(number))
            plan = memory.add(text, user_id=str(number)).proposed
            pointed = plan and any(m.record_id == before.id and m.why is Reason.POINTED_AT for m in plan.matches)
            outcomes.append((asks, refers_back, bool(plan), bool(pointed)))
    groups = {
        "requests_noticed": [noticed for asks, _, noticed, _ in outcomes if asks],
        "false_alarms": [noticed for asks, _, noticed, _ in outcomes if not asks],
        "that_resolved": [pointed for _, back, _, pointed in outcomes if back],
        "wrongly_taken_for_that": [pointed for asks, back, _, pointed in outcomes if asks and not back],
    }
    return {key: value for name, met in groups.items() for key, value in share(name, sum(met), len(met)).items()}
