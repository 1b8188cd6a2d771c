"""ForgetBench's metrics (arXiv 2607.26455).

Z[t][i] says whether edit i was answered right in round t. A row has an entry for each edit made by then, so the
newest has age 0. It is None once a later edit has overwritten that one.
"""

import itertools
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TypeAlias

import regex
from wordfreq import zipf_frequency

Matrix: TypeAlias = Sequence[Sequence[bool | None]]


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def edit_success(z: Matrix) -> float | None:
    """ES: the mean over rounds of the newest edit."""
    return _mean(row[-1] for row in z)


def retention(z: Matrix) -> float | None:
    """Ret: the mean over rounds of the accuracy on the edits before the newest."""
    return _mean(_mean(row[:-1]) for row in z)


def forgetting_curve(z: Matrix) -> list[tuple[int, float]]:
    """F(age): the mean of Z at each age that was observed."""
    by_age: dict[int, list[bool]] = {}
    for row in z:
        for age, right in enumerate(reversed(row)):
            if right is not None:
                by_age.setdefault(age, []).append(right)
    return [(age, fmean(by_age[age])) for age in sorted(by_age)]


def smoothed(curve: Sequence[tuple[int, float]], reach: int) -> list[tuple[int, float]]:
    """Each point as the mean of those within `reach` places of it."""
    return [(age, fmean(f for _, f in curve[max(0, i - reach) : i + reach + 1])) for i, (age, _) in enumerate(curve)]


def half_life(curve: Sequence[tuple[int, float]], reach: int = 2) -> float | None:
    """The age, interpolated, at which the smoothed curve first falls to half of F(0). None if it never does.

    It is 0 for a model that was never right: there was nothing to halve.
    """
    if not curve or not curve[0][1]:
        return 0.0
    half = curve[0][1] / 2
    for (before, above), (age, value) in itertools.pairwise([curve[0], *smoothed(curve, reach)[1:]]):
        if value <= half:
            return before + (age - before) * (above - half) / (above - value)
    return None


def area(curve: Sequence[tuple[int, float]]) -> float | None:
    """AUF: the mean of F."""
    return _mean(value for _, value in curve)


def speed(curve: Sequence[tuple[int, float]]) -> float | None:
    """The mean of F(age) - F(age + 1)."""
    return (curve[0][1] - curve[-1][1]) / (curve[-1][0] - curve[0][0]) if len(curve) > 1 else None


def consistency(z: Matrix) -> float | None:
    """TC: 1 - the share of consecutive rounds in which an edit flips. A model that is always wrong gets 1."""
    pairs = (pair for before, after in itertools.pairwise(z) for pair in zip(before, after, strict=False))
    return _mean(one == other for one, other in pairs if one is not None and other is not None)


def fluency(replies: Iterable[str]) -> float:
    """Flu: the share of tokens that are numbers or known words, and do not repeat the one before. Silence is not."""
    valid = []
    for reply in replies:
        words = [regex.sub(r"^\p{P}+|\p{P}+$", "", word).lower() for word in reply.split()] or [""]
        valid += [
            word != before
            and (word.isdigit() or (bool(regex.search(r"\p{L}", word)) and zipf_frequency(word, "en") > 0))
            for before, word in itertools.pairwise(["", *words])
        ]
    return fmean(valid) if valid else 0.0
