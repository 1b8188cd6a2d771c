"""Calibrated SBU: move each forgotten example to where an unseen one would be, and no further.

SBU pushes every example towards noise, so that some overshoot while others are still known, and it flattens
predictions in a way that Min-K%++ sees. Here its term applies to an example only while that is likelier than nearly
all unseen ones, and a second term draws the example's membership scores to those of the unseen example of equal rank.
"""

from collections.abc import Sequence

import torch

from olvido.weights import membership
from olvido.weights.forward import Row, by_row
from olvido.weights.membership import Candidate
from olvido.weights.sbu import Reference

SBU_SHARE = 0.3
KNOWN_ABOVE = 0.98
_HEAVY_TAILED = membership.SCORES.index("min_k_plus")


def _tamed(scores: torch.Tensor) -> torch.Tensor:
    return torch.where(torch.arange(scores.shape[1], device=scores.device) == _HEAVY_TAILED, scores.asinh(), scores)


def first_ranks(rows: Sequence[Candidate], scores: torch.Tensor) -> torch.Tensor:
    """Memorised examples all score alike, so at the start they are ranked by how hard the base model found them."""
    if rows[0].base_nll is None:
        return scores
    base = torch.tensor([row.base_nll for row in rows])
    return torch.stack([-base, -base / torch.tensor([row.compressed for row in rows]), -base, -base, base], 1)


class Calibration:
    """The loss of each forgotten row for one round, given the scores that were measured before it."""

    def __init__(
        self, reference: Reference, rows: Sequence[Row], forgotten: torch.Tensor, unseen: torch.Tensor
    ) -> None:
        quantiles = (forgotten.argsort(dim=0, stable=True).argsort(dim=0) + 0.5) / len(forgotten)
        goals = _tamed(unseen).sort(0)[0].gather(0, (quantiles * len(unseen)).long())
        self._reference = reference
        self._goals = dict(zip(rows, goals, strict=True))
        self._spread = _tamed(unseen).std(0).clamp_min(1e-6)
        self._known_above = float(unseen[:, 0].quantile(KNOWN_ABOVE))

    def __call__(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        losses = []
        for row, own in zip(rows, by_row(logits, rows), strict=True):
            scores = membership.scores(own, [row])
            distance = (_tamed(scores)[0] - self._goals[row].to(own.device)) / self._spread.to(own.device)
            loss = torch.nn.functional.smooth_l1_loss(distance, torch.zeros_like(distance), beta=0.5)
            known = scores[0, 0] > self._known_above
            losses.append(loss + SBU_SHARE * self._reference(own, [row]).mean() if known else loss)
        return torch.stack(losses)
