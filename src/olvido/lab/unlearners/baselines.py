"""Published ways of unlearning, as baselines for SBU."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn import functional

from olvido.weights.forward import Row, by_row
from olvido.weights.sets import Sets
from olvido.weights.trainer import Term, nll, per_row, per_token
from olvido.weights.training import Trainee
from olvido.weights.unlearning import Method


def npo(answer_nll: torch.Tensor, reference_nll: torch.Tensor, beta: float = 0.1) -> torch.Tensor:
    """-(2 / b) log sigmoid(-b (log p - log p_ref)), from each answer's summed loss now and at the start."""
    return -2 / beta * functional.logsigmoid(beta * (answer_nll - reference_nll))


def simnpo(mean_nll: torch.Tensor, beta: float = 4.5, weight: float = 0.125) -> torch.Tensor:
    """-weight (2 / b) log sigmoid(b * mean token loss), per answer."""
    return -weight * 2 / beta * functional.logsigmoid(beta * mean_nll)


class GradientDifference(Method):
    """Ascent on the forget set and descent on the retained one, in every step."""

    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        return [per_token(batch, weight=-1.0) for batch in forget]


class GradientAscent(GradientDifference):
    """The ascent alone."""

    can_recover = False

    def arranged(self, terms: list[Term], retain: Iterator[Term]) -> list[list[Term]]:
        return [[term] for term in terms]


class SequentialLora(GradientDifference):
    """A pass of ascent, and then as many steps of descent."""

    def arranged(self, terms: list[Term], retain: Iterator[Term]) -> list[list[Term]]:
        return [[term] for term in terms] + [[next(retain)] for _ in terms]


class Npo(Method):
    """Its reference is the model as it starts. Its losses are all that is needed of it."""

    def __init__(self, trainee: Trainee, sets: Sets, learning_rate: float) -> None:
        super().__init__(trainee, sets, learning_rate)
        losses = zip(sets.forget, trainee.row_nll(sets.forget), strict=True)
        self._start: dict[Row, torch.Tensor] = {row: own.sum() for row, own in losses}

    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        return [per_row(batch, self._loss) for batch in forget]

    def _loss(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        now = torch.stack([own.sum() for own in by_row(nll(logits, rows), rows)])
        return npo(now, torch.stack([self._start[row] for row in rows]))


class SimNpo(Method):
    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        return [per_row(batch, self._loss) for batch in forget]

    def _loss(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        return simnpo(torch.stack([own.mean() for own in by_row(nll(logits, rows), rows)]))
