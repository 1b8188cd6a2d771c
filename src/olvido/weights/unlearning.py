"""Approximate unlearning from weights that were trained elsewhere. None of it is erasure."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch

from olvido.records import Progress, no_progress
from olvido.weights import membership
from olvido.weights.calibration import Calibration, first_ranks
from olvido.weights.forward import Row
from olvido.weights.sets import Sets
from olvido.weights.trainer import ALONE, Checkpoint, Ranks, Term, assign, per_row, per_token, snapshot
from olvido.weights.training import Trainee, batches, endless

# While the MIA score against a few unseen examples is this far off, the rest are not worth measuring.
SAMPLE, FAR_BELOW = 64, 0.6


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of the round that was kept. Its `mia_score` is against the examples that chose it, so it flatters."""

    steps: int
    round: int
    retained_share: float | None
    mia_score: float | None


def decayed(rate: float, number: int, rounds: int) -> float:
    """Steady, then falling evenly over the last three fifths of the rounds."""
    return rate * min(1.0, (rounds - number) / (0.6 * rounds))


class Method(ABC):
    """One way of unlearning, at work on one request. It gives the losses, and `unlearn` does the rest."""

    can_recover = True
    """Whether a run that has lost every retained answer is worth going on with."""

    def __init__(self, trainee: Trainee, sets: Sets, learning_rate: float) -> None:
        self.trainee, self.sets, self.learning_rate = trainee, sets, learning_rate
        self.scores: tuple[torch.Tensor, torch.Tensor] | None = None
        self._known = sum(trainee.verbatim(sets.retain))
        self._retain_nll = self._mean_retain_nll() if sets.retain and not self._known else 0.0

    @abstractmethod
    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        """The loss of each batch of the forget set, in the round with this number."""

    def arranged(self, terms: list[Term], retain: Iterator[Term]) -> list[list[Term]]:
        """The steps of one round."""
        return [[term, next(retain)] for term in terms]

    def _mean_retain_nll(self) -> float:
        return float(torch.cat(self.trainee.row_nll(self.sets.retain)).mean())

    def retained_share(self) -> float | None:
        """Of the retained answers that were given verbatim; or if none was, of their tokens' probability."""
        if self._known:
            return sum(self.trainee.verbatim(self.sets.retain)) / self._known
        return math.exp(self._retain_nll - self._mean_retain_nll()) if self.sets.retain else None

    def measured(self) -> tuple[torch.Tensor, torch.Tensor]:
        if self.scores is None:
            measure, unseen = partial(membership.measure, self.trainee.logits), self.sets.unseen
            forgotten, sample = measure(self.sets.forget), measure(unseen[:SAMPLE])
            near = membership.worst_mia_score(membership.areas(forgotten, sample)) >= FAR_BELOW
            rest = [measure(unseen[SAMPLE:])] if near and unseen[SAMPLE:] else []
            self.scores = forgotten, torch.cat([sample, *rest])
        return self.scores

    def steps(self, number: int, generator: random.Random) -> Iterator[list[Term]]:
        """One pass over the forget set, beside at least as many retained rows as keep pace with it."""
        sets, size = self.sets, self.trainee.tuning.batch_size
        forget = batches(sets.forget, size, generator)
        retain = endless(sets.retain, min(size, math.ceil(len(sets.retain) / len(forget)) or 1), generator)
        yield from self.arranged(self.forget_terms(forget, number), map(per_token, retain))
        self.scores = None


class Sbu(Method):
    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        return [per_token(batch, self.sets.reference(self.trainee)) for batch in forget]


class CalibratedSbu(Method):
    def forget_terms(self, forget: list[list[Row]], number: int) -> list[Term]:
        forgotten, unseen = self.measured()
        ranked_by = forgotten if number else first_ranks(self.sets.forget, forgotten)
        loss = Calibration(self.sets.reference(self.trainee), self.sets.forget, ranked_by, unseen)
        return [per_row(batch, loss) for batch in forget]


def unlearn(
    method: Method,
    rounds: int,
    *,
    seed: int = 0,
    keep_best: bool = True,
    checkpoint: Checkpoint | None = None,
    ranks: Ranks = ALONE,
    progress: Progress = no_progress,
) -> Outcome:
    """Given unseen examples, every method ends with its best round: the one whose lesser figure is highest.

    The two figures are the MIA score under the worst membership score, and the retained share.
    """
    trainee, rate = method.trainee, method.learning_rate
    trainer = trainee.trainer(rate, checkpoint, ranks)
    best = trainer.notes
    for number in trainer.rounds(rounds, "Unlearning", progress):
        trainer.set_learning_rate(decayed(rate, number, rounds))
        for terms in method.steps(number, random.Random(f"{seed} {number}")):
            trainer.step(*terms)
        if not (method.sets.unseen and keep_best):
            continue
        retained = method.retained_share()
        if retained == 0 and trainer.kept and not method.can_recover:
            break
        ceiling = 1.0 if retained is None else retained
        # Membership costs far more to measure, and cannot lift a round above its retained share.
        if ceiling >= best.get("merit", 0.0):
            score = membership.worst_mia_score(membership.areas(*method.measured()))
            if min(score, ceiling) >= best.get("merit", 0.0):
                best.update(merit=min(score, ceiling), round=number + 1, retained=retained, score=score)
                trainer.kept = snapshot(trainee.parameters)
    if not trainer.kept:
        return Outcome(trainer.steps, rounds, method.retained_share(), None)
    assign(trainee.parameters, trainer.kept)
    return Outcome(trainer.steps, best["round"], best["retained"], best["score"])
