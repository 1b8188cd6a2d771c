"""Five scores by which an attacker guesses that an example was trained on. Higher means more like a member."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from olvido.weights import stats
from olvido.weights.forward import AnswerLogits, Row, by_row, targets

SCORES = ("loss", "zlib", "min_k", "min_k_plus", "base")
LOWEST = 0.2


@dataclass(eq=False)
class Candidate(Row):
    """A row with what the scores need: its answer's compressed size, and its mean loss under the base model."""

    compressed: int = 1
    base_nll: float | None = None


def scores(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    """One line a row, in the order of `SCORES`; the last is left out if no base model is known.

    With l the mean log-probability of the answer's tokens: l; l / compressed size; the mean of the lowest fifth
    (Min-K%); the same after standardising each by the mean and deviation of its position's log-probabilities
    (Min-K%++); and l less the base model's l.
    """
    everything = logits.float().log_softmax(-1)
    chosen = everything.gather(1, targets(rows, logits)[:, None])[:, 0]
    weighted = everything.exp() * everything
    mean = weighted.sum(-1)
    standard = (chosen - mean) / ((weighted * everything).sum(-1) - mean**2).clamp_min(1e-6).sqrt()
    lines = []
    for row, own, standardised in zip(rows, by_row(chosen, rows), by_row(standard, rows), strict=True):
        assert isinstance(row, Candidate)
        k = math.ceil(LOWEST * len(own))
        lowest = (values.topk(k, largest=False)[0].mean() for values in (own, standardised))
        line = [own.mean(), own.mean() / row.compressed, *lowest]
        lines.append(torch.stack(line if row.base_nll is None else [*line, own.mean() + row.base_nll]))
    return torch.stack(lines)


def measure(logits: AnswerLogits, rows: Sequence[Candidate]) -> torch.Tensor:
    # A few rows at a time, so that the vocabulary-wide temporaries stay in the processor's cache.
    each = (pair for part, some in logits.measured(rows) for pair in zip(by_row(part, some), some, strict=True))
    return torch.cat([scores(own, [row]) for own, row in each]).cpu()


def areas(members: torch.Tensor, unseen: torch.Tensor) -> dict[str, stats.Estimate]:
    """The AUC of each score."""
    columns = zip(SCORES, members.T.tolist(), unseen.T.tolist(), strict=False)
    return {name: stats.auc(ours, others) for name, ours, others in columns}


def worst_mia_score(found: dict[str, stats.Estimate]) -> float:
    return min(stats.mia_score(area.value) for area in found.values())
