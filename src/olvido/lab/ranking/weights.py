"""Fitting the weights of the signals, of the reranker and of the floor, through the product's own search."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.optimize import minimize

from olvido.lab.bench.recall.histories import History, Question, stored
from olvido.lab.ranking.reranker import Shortlisted
from olvido.memory import Memory
from olvido.memory.recalling import Recaller
from olvido.recall import floor, rerank
from olvido.recall.rank import Search
from olvido.recall.signals import SIGNALS

T = TypeVar("T")
CANDIDATES = 100
SHRINK = 2e-4
MEANING = 0.9
"""The weights are scaled so that the two of meaning add up to this, which puts most scores between 0 and 1."""
SHUT = 0.012
"""The share of the questions that have an answer on which the floor's gate may shut."""
_AGAINST = {
    "side of event",
    "second hand",
    "asks",
    "assistant asks",
    "stock phrase",
    "small talk",
    "brief",
    "many clauses",
    "commonplace",
}
_AT_LEAST = {
    "keywords": 3.0,
    "mention": 1.0,
    "side of event": 2.0,
    "small talk": 1.0,
    "assistant asks": 5.0,
    "stock phrase": 4.0,
}
"""In log-odds. The data has too few codes, third persons, events and empty phrases to show what these need."""


class Case(NamedTuple):
    """`evidence` is the ids of its records."""

    user: str
    question: Question
    evidence: frozenset[str]


def cases_of(memory: Memory, histories: Sequence[History]) -> Iterator[Case]:
    for history in histories:
        turns = stored(memory, history)
        records = {turns[r.clauses[0].id]: r.id for r in memory.export(user_id=history.name) if r.kind == "episode"}
        asked = (question for question in history.questions if not question.held_out)
        yield from (Case(history.name, q, frozenset(records[id] for id in q.evidence)) for q in asked)


def _searched(memory: Memory, case: Case, k: int, use: Callable[[Search], T], exclude: Sequence[str] = ()) -> T:
    recaller = Recaller(memory.engine, partial(memory.engine.reading, case.user))
    return recaller.search(recaller.query(case.question.text, k, asked_at=case.question.at, exclude=exclude), use)


def listwise(lists: Sequence[tuple[Any, Any]], bounds: Sequence[tuple[float | None, float | None]]) -> Any:
    """The w that minimises -log softmax(values @ w) of the evidence, averaged over it and the lists, + SHRINK |w|²."""
    lists = [(values, wanted) for values, wanted in lists if wanted.any()]
    values = np.concatenate([values for values, _ in lists]).astype(np.float64)
    owners = np.repeat(np.arange(len(lists)), [len(wanted) for _, wanted in lists])
    wanted = np.concatenate([wanted / wanted.sum() for _, wanted in lists])

    def loss(weights: Any) -> tuple[float, Any]:
        odds = np.exp((scores := values @ weights) - scores.max())
        chances = odds / np.bincount(owners, odds)[owners]
        slope = (chances - wanted) @ values / len(lists) + 2 * SHRINK * weights
        return -wanted @ np.log(chances + 1e-300) / len(lists) + SHRINK * weights @ weights, slope

    return minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x


def ranking(memory: Memory, cases: Sequence[Case]) -> dict[str, float]:
    """Each signal may count only the way that its name says."""

    def candidates(case: Case, search: Search) -> tuple[Any, Any]:
        ids = [search.scope.exchanges.record(message).id for message in search.shortlist.messages.tolist()]
        return search.shortlist.values, np.array([id in case.evidence for id in ids])

    lists = [_searched(memory, case, CANDIDATES, partial(candidates, case)) for case in cases if case.evidence]
    bounds = [(None, -_AT_LEAST.get(n, 0)) if n in _AGAINST else (_AT_LEAST.get(n, 0), None) for n in SIGNALS]
    found = dict(zip(SIGNALS, listwise(lists, bounds), strict=True))
    return {name: weight * MEANING / (found["meaning"] + found["message meaning"]) for name, weight in found.items()}


def shortlists(memory: Memory, cases: Sequence[Case]) -> list[Shortlisted]:
    def shortlisted(case: Case, search: Search) -> Shortlisted:
        texts, scores = rerank.passages(search), {hit.clause.record_id: hit.score for hit in reversed(search.ranked)}
        found, wanted = np.array([scores[id] for id in texts], np.float32), np.isin(list(texts), list(case.evidence))
        return Shortlisted(case.question.text, list(texts.values()), found, wanted)

    return [_searched(memory, case, rerank.MESSAGES, partial(shortlisted, case)) for case in cases if case.evidence]


def reranking(memory: Memory, cases: Sequence[Case]) -> dict[str, float]:
    """On cases that the cross-encoder was not tuned on."""
    lists = []
    for one in shortlists(memory, cases):
        judged = memory.engine.reranker(one.query, dict(zip(map(str, count()), one.passages, strict=False)))
        lists.append((np.column_stack([10 * one.scores, list(judged.values())]), one.wanted))
    first, second = listwise(lists, [(0, None)] * 2)
    return {"reranker": second / first / 10}


def gate(memory: Memory, cases: Sequence[Case], general: Sequence[str]) -> dict[str, float]:
    """Logistic regression. A question is asked of its whole history, and of its evidence with a few others."""
    draw, rows, wanted = random.Random(0), list[Mapping[str, float]](), list[bool]()
    ids = {c.user: [r.id for r in memory.export(user_id=c.user) if r.role] for c in {c.user: c for c in cases}.values()}
    for text, case in zip(general, draw.choices(cases, k=len(general)), strict=True):
        cases = [*cases, Case(case.user, case.question._replace(text=text), frozenset())]
    for case in cases:
        kept = case.evidence | set(draw.sample(ids[case.user], min(len(ids[case.user]), draw.choice([3, 8, 25]))))
        for exclude in ((), [id for id in ids[case.user] if id not in kept]):
            if found := _searched(memory, case, 5, lambda search: search.ranked and floor.evidence(search), exclude):
                rows.append(found)
                wanted.append(bool(case.evidence))
    values, signs = np.array([list(row.values()) for row in rows]), np.where(wanted, 1, -1)
    weights = minimize(lambda w: np.logaddexp(0, -signs * (values @ w)).mean() + 1e-5 * w @ w, np.zeros(len(rows[0]))).x
    weights[0] -= np.quantile((values @ weights)[signs > 0], SHUT)
    return dict(zip(rows[0], weights, strict=True))
