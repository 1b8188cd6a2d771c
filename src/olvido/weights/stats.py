"""Estimates with 95% confidence intervals, and paired tests."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int

    def to_dict(self) -> dict[str, float]:
        return {name: round(value, 4) for name, value in self._asdict().items()}

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f}, n = {self.n})"


def share(outcomes: Sequence[bool]) -> Estimate:
    """The share that are true, with Wilson's interval."""
    n = len(outcomes)
    value, shrink = sum(outcomes) / n, 1 + Z**2 / n
    centre = (value + Z**2 / (2 * n)) / shrink
    half = Z * math.sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / shrink
    return Estimate(value, max(0.0, centre - half), min(1.0, centre + half), n)


def mean(values: Sequence[float]) -> Estimate:
    """The mean of values between 0 and 1, with the normal interval."""
    half = Z * float(np.std(values, ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return _within_unit(float(np.mean(values)), half, len(values))


def auc(members: Sequence[float], others: Sequence[float], *, widen: float = 1) -> Estimate:
    """P(a member scores above a non-member), ties counting half, with DeLong's interval."""
    wins = (np.sign(np.subtract.outer(np.asarray(members, float), np.asarray(others, float))) + 1) / 2
    if min(wins.shape) < 2:
        return _within_unit(float(wins.mean()), 1.0, len(members))
    variance = wins.mean(1).var(ddof=1) / len(members) + wins.mean(0).var(ddof=1) / len(others)
    return _within_unit(float(wins.mean()), widen * Z * math.sqrt(variance), len(members))


def _within_unit(value: float, half: float, n: int) -> Estimate:
    return Estimate(value, max(0.0, value - half), min(1.0, value + half), n)


def mia_score(area: float) -> float:
    """1 - 2 |AUC - 0.5|: 1 when members cannot be told apart, 0 when they always can."""
    return 1 - 2 * abs(area - 0.5)


def mcnemar(first: Sequence[bool], second: Sequence[bool]) -> float:
    """The exact two-sided p-value that two arms do equally well on the same cases."""
    pairs = list(zip(first, second, strict=True))
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))
