"""How long a warm recall takes over 5,000 real messages, with the embedding of its query."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, cycle, islice

import numpy as np

from olvido.lab.bench.recall.histories import History, Question
from olvido.memory import Memory

MESSAGES, QUERIES = 5000, 100


def measure(memory: Memory, user: str, histories: Sequence[History]) -> dict[str, float]:
    """The histories are one user's, over and over until there are enough. They are not read for updates."""
    turns = islice(cycle((h.name, turn) for h in histories for turn in h.turns), MESSAGES)
    total, have = sum(len(h.turns) for h in histories), len(memory.export(user_id=user))
    for n, (name, turn) in islice(enumerate(turns), have, None):
        message = {"role": turn.role, "content": turn.text, "name": turn.name}
        memory.add(message, user_id=user, session_id=f"{n // total} {name} {turn.session}", at=turn.at, infer=False)
    questions: list[Question] = list(chain.from_iterable(h.questions for h in histories))
    questions = questions[:: max(1, len(questions) // QUERIES)]
    found = {"clauses": float(sum(len(record.clauses) for record in memory.export(user_id=user)))}
    calls: dict[str, Callable[..., object]] = {
        "recall": partial(memory.recall, k=10),
        "context": memory.context,
        "reranked": partial(memory.recall, k=10, rerank=True),
    }
    for name, call in calls.items():
        times = []
        for question in (*questions[:3], *questions):
            start = time.perf_counter()
            call(question.text, user_id=user)
            times.append(1000 * (time.perf_counter() - start))
        found |= {f"{name}_p{p}_ms": float(np.percentile(times[3:], p)) for p in (50, 95)}
    return found
