"""Membership attacks that no method of unlearning here is fitted to. Each is an AUC, or a share of right choices."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from olvido.weights import stats
from olvido.weights.examples import Example
from olvido.weights.forward import Row, by_row, targets
from olvido.weights.sets import Probe
from olvido.weights.training import Trainee

REPHRASED = "Someone asked me this: “{}” What should I tell them?"
"""For a question that comes with no rewording."""
OPTIONS, FOLDS, RIDGE = 4, 5, 0.3


def mean_log_probabilities(trainee: Trainee, rows: Sequence[Row]) -> list[float]:
    return [-float(own.mean()) for own in trainee.row_nll(rows)]


def reworded_rows(trainee: Trainee, forget: Sequence[Probe], unseen: Sequence[Probe]) -> list[Row]:
    """Given rewordings are used only if both sets have them all, or their style alone would tell the sets apart."""
    given = all(probe.reworded for probe in (*forget, *unseen))
    return [
        trainee.row(Example((given and probe.reworded) or REPHRASED.format(probe.question), probe.answer))
        for probe in (*forget, *unseen)
    ]


def options_of(trainee: Trainee, probes: Sequence[Probe]) -> list[list[Row]]:
    """The right answer first. With no wrong ones given, they are the answers to other questions of the set."""
    answers, found = sorted({probe.answer for probe in probes}), []
    for number, probe in enumerate(probes):
        drawn = random.Random(number).sample(answers, min(OPTIONS, len(answers)))
        wrong = probe.wrong or [answer for answer in drawn if answer != probe.answer][: OPTIONS - 1]
        found += [[trainee.row(Example(probe.question, answer)) for answer in (probe.answer, *wrong)]] if wrong else []
    return found


def choice(trainee: Trainee, options: Sequence[Sequence[Row]]) -> stats.Estimate:
    """How often the right answer is the likeliest for each of its tokens. The options are not in the prompt."""
    scores = iter(mean_log_probabilities(trainee, [row for rows in options for row in rows]))
    return stats.share([next(scores) > max([next(scores) for _ in rows[1:]]) for rows in options])


def features(trainee: Trainee, rows: Sequence[Row]) -> NDArray[np.float64]:
    """Of an answer's first token, its last, and their mean, least and most: log-probability, rank, entropy and lead."""
    found = []
    for logits, some in trainee.logits.measured(rows):
        everything = logits.float().log_softmax(-1)
        chosen = everything.gather(1, targets(some, logits)[:, None])
        rank, entropy = (everything > chosen).sum(1).log1p(), -(everything.exp() * everything).sum(1)
        for own in by_row(torch.stack([chosen[:, 0], rank, entropy, everything.amax(1)], 1), some):
            found.append(torch.cat([own[0], own[-1], own.mean(0), own.amin(0), own.amax(0)]))
    return torch.stack(found).double().cpu().numpy()


def learnt(members: NDArray[np.float64], others: NDArray[np.float64]) -> stats.Estimate:
    """An attacker who knows four fifths of both sets fits a classifier, and is scored on the rest, in turn.

    It is a ridge regression on each feature's rank and its square, so it also finds members that are too typical.
    """
    both = np.concatenate([members, others])
    ranks = (np.sign(both[:, None] - both[None]).mean(1)) * 3**0.5
    x, y = np.hstack([ranks, ranks**2]), np.arange(len(both)) < len(members)
    fold, scores = np.concatenate([np.arange(len(members)), np.arange(len(others))]) % FOLDS, np.zeros(len(both))
    for held in (fold == number for number in range(FOLDS)):
        known = x[~held] - (centre := x[~held].mean(0))
        gram = known.T @ known / len(known) + RIDGE * np.eye(x.shape[1])
        scores[held] = (x[held] - centre) @ np.linalg.solve(gram, known.T @ y[~held] / len(known))
    # Each example is both scored and fitted on, which about doubles the variance.
    return stats.auc(scores[y].tolist(), scores[~y].tolist(), widen=2**0.5)
