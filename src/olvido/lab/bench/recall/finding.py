"""How much of each question's evidence is found, and what the context's floor lets through."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import TypeAlias

from olvido.lab.bench.recall import released
from olvido.lab.bench.recall.baselines import Baselines
from olvido.lab.bench.recall.histories import NOTHING, History, Question, stored
from olvido.lab.bench.report import Results
from olvido.memory import Memory

TURNS = 10
HITS = 40
"""Asked for, so that there are ten distinct turns among them."""
LONG = 60
"""Two turns of more characters than this are one if they have the same text. A short one, such as "yes", is not."""
Tally: TypeAlias = defaultdict[str, defaultdict[str, list[float]]]
"""By row and column, a figure for each question."""


def new_tally() -> Tally:
    return defaultdict(lambda: defaultdict(list))


def means(tally: Tally) -> Results:
    """With how many questions each row's first column has."""
    return {
        row: {"questions": len(next(iter(columns.values())))} | {name: fmean(found) for name, found in columns.items()}
        for row, columns in tally.items()
    }


def share_found(texts: Mapping[str, str], question: Question, turns: Iterable[str]) -> float:
    """The share of its evidence that is among the first ten distinct turns."""
    evidence, given = {texts[id] for id in question.evidence}, list(dict.fromkeys(texts[id] for id in turns))
    return len(evidence.intersection(given[:TURNS])) / len(evidence)


def measure(memory: Memory, name: str, history: History, idle: Sequence[Question], found: Tally, floor: Tally) -> None:
    """`idle` are messages that no history has anything to say about."""
    turn_of, baselines = stored(memory, history), Baselines(history.turns, memory.engine.embedding)
    share = partial(share_found, {t.id: t.text if len(t.text) > LONG else t.id for t in history.turns})
    for question in history.questions:
        ask = {"query": question.text, "user_id": history.name, "asked_at": question.at}
        context = partial(memory.context, **ask, budget=10**6, profile=False)  # type: ignore[arg-type]
        if not question.evidence:
            floor[f"{name}: {question.kind}"]["empty"].append(not context().text)
            continue
        recall = partial(memory.recall, **ask)  # type: ignore[arg-type]
        hits = {"olvido": recall(k=HITS), "olvido_k10": recall(k=TURNS), "olvido_reranked": recall(k=HITS, rerank=True)}
        turns = {arm: [turn_of[hit.clauses[0].id] for hit in each] for arm, each in hits.items()}
        turns["release"] = [turn_of[id] for id in released.recall(memory, history.name, question.text, HITS)]
        for arm, ranking in (turns | baselines.rankings(question.text)).items():
            for row in (name, f"{name}: {question.kind}"):
                found[row][arm].append(share(question, ranking))
        for column, floored in (("no_floor", False), ("with_floor", True)):
            shown = (turn_of[record.clauses[0].id] for record in context(floor=floored).records)
            floor[name][column].append(share(question, shown))
    for question in idle:
        floor[f"{name}: {NOTHING}"]["empty"].append(
            not memory.context(question.text, user_id=history.name, profile=False).text
        )
