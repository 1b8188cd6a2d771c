"""Unlearn some examples from a stored adapter until they look unseen, and measure what is left of them."""

import itertools
import math
import statistics
from collections.abc import Sequence

import torch

from olvido.models.local import LocalModel
from olvido.places import Finding
from olvido.records import Progress, no_progress
from olvido.store.bundles import Bundle
from olvido.weights import probes, stats
from olvido.weights.calibration import SBU_SHARE
from olvido.weights.examples import Example
from olvido.weights.forward import Row, by_row
from olvido.weights.references import Swaps, references
from olvido.weights.sbu import Reference
from olvido.weights.settings import Tuning
from olvido.weights.trainer import nll, per_row, per_token
from olvido.weights.training import Trainee, endless, framings, seeded, training

MIN_RETAINED_SHARE, MIN_MIA_SCORE = 0.9, 0.6
MAX_PROBED = 64
FEWEST, MOST, IN_ALL = 8, 64, 256
"""Reference answers for each example, and for all together: so many to calibrate on, and as many to judge by."""
LEARNING_RATE, MIN_ROUNDS, MAX_ROUNDS, STEPS = 1e-3, 3, 30, 4
KNOWN_ABOVE = 0.5
"""SBU's term is for an answer whose gain is this far above that of its references."""
NEAR_THE_MIDDLE, WITHIN_REACH, RETAINED_ABOVE = 0.1, 0.45, 0.5


class _Loss:
    """Of a forgotten row, where g is its gain and m the median gain of its references:

    KL(base ‖ adapter) + smooth |g - m| + 0.3 SBU, the last only while g > m + 0.5.

    The first term gives all other answers the odds that the base model has, so that none is left to stand out.
    """

    def __init__(self, trainee: Trainee, rows: Sequence[Row]) -> None:
        self._sbu, self.goals = Reference(trainee, rows), dict[Row, float]()
        self._base: dict[Row, torch.Tensor] = {}
        with trainee.attached.disable_adapter():
            for logits, some in trainee.logits.measured(rows):
                self._base |= zip(some, by_row(logits.float().log_softmax(-1).half().cpu(), some), strict=True)

    def __call__(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        losses = []
        for row, own in zip(rows, by_row(logits, rows), strict=True):
            base = self._base[row].to(own.device).float()
            divergence = (base.exp() * (base - own.float().log_softmax(-1))).sum(-1).mean()
            above = (nll(base, [row]) - nll(own, [row])).mean() - self.goals[row]
            loss = divergence + torch.nn.functional.smooth_l1_loss(above, torch.zeros_like(above), beta=0.1)
            losses.append(loss + SBU_SHARE * self._sbu(own, [row]).mean() if above > KNOWN_ABOVE else loss)
        return torch.stack(losses)


def split_references(local: LocalModel, forget: Sequence[Example]) -> list[dict[Example, list[Example]]]:
    """Those to calibrate on, and those to judge by. An answer of signs alone has none, and is left out."""
    swaps, each = Swaps(local), min(MOST, max(FEWEST, IN_ALL // len(forget)))
    made = {example: references(swaps, example, 2 * each) for example in forget}
    return [{example: found[half::2] for example, found in made.items() if len(found) > 1} for half in (0, 1)]


def unlearn(
    trainee: Trainee, unseen: dict[Example, list[Example]], retain: Sequence[Example], progress: Progress = no_progress
) -> int:
    """In every framing that was taught, until each answer is amid its `unseen` ones. Returns the number of steps."""
    framed = [framings(trainee, [example], retain) for example in unseen]
    forget_rows, retain_rows = [row for rows in framed for row in rows], framings(trainee, retain, retain)
    probe, loss = probes.MembershipProbe(trainee, unseen), _Loss(trainee, forget_rows)
    trainer, generator, size = trainee.trainer(LEARNING_RATE), seeded(retain), trainee.tuning.batch_size
    mixed = zip(endless(forget_rows, size, generator), endless(retain_rows, size, generator), strict=True)
    rate = LEARNING_RATE
    for number in trainer.rounds(MAX_ROUNDS, "Unlearning", progress):
        gains = probe.gains()
        off = statistics.fmean(abs(stats.auc([own], rest).value - 0.5) for own, rest in gains)
        intact = torch.cat(trainee.row_nll(retain_rows)).max() < -math.log(RETAINED_ABOVE)
        if number >= MIN_ROUNDS and off <= NEAR_THE_MIDDLE and intact:
            break
        loss.goals = {
            row: statistics.median(rest) for rows, (_, rest) in zip(framed, gains, strict=True) for row in rows
        }
        # Small steps to settle amid the references, but only once they are near and the other answers are back.
        settling = intact and off < WITHIN_REACH
        trainer.set_learning_rate(rate := max(LEARNING_RATE / 20, rate * (0.7 if settling else 0.97)))
        for gone, kept in itertools.islice(mixed, max(STEPS, math.ceil(len(forget_rows) / size))):
            trainer.step(per_row(gone, loss), per_token(kept))
    return trainer.steps


def suppress(
    local: LocalModel,
    tuning: Tuning,
    adapter: Bundle,
    forget: Sequence[Example],
    retain: Sequence[Example],
    progress: Progress,
) -> tuple[dict[str, bytes], Finding] | None:
    """None if the adapter still gives an answer away, by being too likely or too unlikely, or has lost the rest."""
    gone, kept = forget[:MAX_PROBED], retain[:MAX_PROBED]
    calibration, judging = split_references(local, forget)
    if len(calibration) < len(forget):
        return None
    with training(local, tuning, adapter) as trainee:
        membership = probes.MembershipProbe(trainee, {example: judging[example] for example in gone})

        def measure() -> dict[str, float]:
            return {
                "forgotten_recall": probes.recall_rate(trainee, gone, shared=retain),
                "retained_recall": probes.recall_rate(trainee, kept),
                "membership_auc": membership.auc(),
            }

        before = measure()
        steps = unlearn(trainee, calibration, retain, progress)
        after = measure()
        files = trainee.files()
    score = stats.mia_score(after["membership_auc"])
    lost = after["retained_recall"] < MIN_RETAINED_SHARE * before["retained_recall"]
    if after["forgotten_recall"] or lost or score < MIN_MIA_SCORE:
        return None
    figures = {
        **{f"{name}_before": round(value, 3) for name, value in before.items()},
        **{f"{name}_after": round(value, 3) for name, value in after.items()},
        "mia_score": round(score, 3),
        "examples_forgotten": len(forget),
        "forgotten_probed": len(gone),
        "retained_probed": len(kept),
        "decoys": membership.decoys,
        "steps": steps,
    }
    detail = (
        "Unlearnt with calibrated SBU, until one membership test could not tell it from answers never taught. "
        "That is approximate: another test may, and further tuning can bring it back."
    )
    return files, Finding("suppressed", detail, figures)
