"""Approximate unlearning from weights that were trained elsewhere. None of it is erasure."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from olvido.errors import InputError
from olvido.records import Progress, no_progress
from olvido.weights import losses, membership
from olvido.weights.calibration import Calibration, first_ranks
from olvido.weights.forward import Row, by_row
from olvido.weights.sets import Sets
from olvido.weights.settings import METHODS
from olvido.weights.trainer import ALONE, Checkpoint, Ranks, Term, assign, nll, per_row, per_token, snapshot
from olvido.weights.training import Trainee, batches, endless

MIN_UNSEEN = 4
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


def check(method: str, retain: int, unseen: int) -> None:
    """Refuse a method that these numbers of examples cannot serve."""
    if method not in METHODS:
        raise InputError(f"method must be one of: {', '.join(METHODS)}.")
    if not retain and method != "gradient_ascent":
        raise InputError(f"{method} needs examples to retain. Give them with --retain.")
    if unseen < MIN_UNSEEN and (unseen or method == "sbu_calibrated"):
        raise InputError(f"Calibration needs at least {MIN_UNSEEN} examples that the model never saw, in --unseen.")


def _answer_nll(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    return torch.stack([own.sum() for own in by_row(nll(logits, rows), rows)])


class _Run:
    def __init__(self, trainee: Trainee, sets: Sets, method: str) -> None:
        self.trainee, self.sets, self.method = trainee, sets, method
        self.scores: tuple[torch.Tensor, torch.Tensor] | None = None
        self._known = sum(trainee.verbatim(sets.retain))
        self._retain_nll = self._mean_retain_nll()
        # NPO's reference is the model as it starts. Its losses are all that is needed of it.
        start = trainee.row_nll(sets.forget) if method == "npo" else []
        self._start: dict[Row, torch.Tensor] = {row: own.sum() for row, own in zip(sets.forget, start, strict=False)}

    def _mean_retain_nll(self) -> float:
        return (
            0.0
            if self._known or not self.sets.retain
            else float(torch.cat(self.trainee.row_nll(self.sets.retain)).mean())
        )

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
            self.scores = (
                forgotten,
                torch.cat([sample, measure(unseen[SAMPLE:])]) if near and unseen[SAMPLE:] else sample,
            )
        return self.scores

    def steps(self, number: int, generator: random.Random) -> Iterator[list[Term]]:
        """One pass over the forget set, beside at least as many retained rows as keep pace with it."""
        sets, size = self.sets, self.trainee.tuning.batch_size
        forget = batches(sets.forget, size, generator)
        retain = endless(sets.retain, min(size, math.ceil(len(sets.retain) / len(forget)) or 1), generator)
        terms = list(self._forget_terms(forget, number))
        if self.method == "gradient_ascent":
            yield from ([term] for term in terms)
        elif self.method == "sequential_lora":
            yield from ([term] for term in terms)
            yield from ([per_token(next(retain))] for _ in terms)
        else:
            yield from ([term, per_token(next(retain))] for term in terms)
        self.scores = None

    def _forget_terms(self, forget: list[list[Row]], number: int) -> Iterator[Term]:
        if self.method == "sbu":
            return (per_token(batch, self.sets.reference(self.trainee)) for batch in forget)
        if self.method == "sbu_calibrated":
            forgotten, unseen = self.measured()
            ranked_by = forgotten if number else first_ranks(self.sets.forget, forgotten)
            loss = Calibration(self.sets.reference(self.trainee), self.sets.forget, ranked_by, unseen)
            return (per_row(batch, loss) for batch in forget)
        if self.method in ("npo", "simnpo"):
            return (per_row(batch, self._npo if self.method == "npo" else _simnpo) for batch in forget)
        return (per_token(batch, weight=-1.0) for batch in forget)

    def _npo(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        return losses.npo(_answer_nll(logits, rows), torch.stack([self._start[row] for row in rows]))


def _simnpo(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    return losses.simnpo(torch.stack([own.mean() for own in by_row(nll(logits, rows), rows)]))


def unlearn(
    trainee: Trainee,
    sets: Sets,
    method: str,
    rounds: int,
    learning_rate: float | None = None,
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
    check(method, len(sets.retain), len(sets.unseen))
    run, rate = _Run(trainee, sets, method), learning_rate or METHODS[method]
    trainer = trainee.trainer(rate, checkpoint, ranks)
    best = trainer.notes
    for number in trainer.rounds(rounds, "Unlearning", progress):
        trainer.set_learning_rate(decayed(rate, number, rounds))
        for terms in run.steps(number, random.Random(f"{seed} {number}")):
            trainer.step(*terms)
        if not (sets.unseen and keep_best):
            continue
        retained = run.retained_share()
        if method == "gradient_ascent" and retained == 0 and trainer.kept:
            break
        ceiling = 1.0 if retained is None else retained
        # Membership costs far more to measure, and cannot lift a round above its retained share.
        if ceiling >= best.get("merit", 0.0):
            score = membership.worst_mia_score(membership.areas(*run.measured()))
            if min(score, ceiling) >= best.get("merit", 0.0):
                best.update(merit=min(score, ceiling), round=number + 1, retained=retained, score=score)
                trainer.kept = snapshot(trainee.parameters)
    if not trainer.kept:
        return Outcome(trainer.steps, rounds, run.retained_share(), None)
    assign(trainee.parameters, trainer.kept)
    return Outcome(trainer.steps, best["round"], best["retained"], best["score"])
