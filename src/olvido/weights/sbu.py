"""The weight pathway of SBU (arXiv 2602.17692): make the model as unsure of an answer as a random one."""

import itertools
import math
from collections.abc import Sequence

import torch
import transformers

from olvido.records import Progress, no_progress
from olvido.weights.examples import Example
from olvido.weights.forward import AnswerLogits, Row, by_row
from olvido.weights.losses import sbu_forget
from olvido.weights.trainer import per_token
from olvido.weights.training import Trainee, endless, framings, seeded

LEARNING_RATE = 1e-3
MAX_ROUNDS = 30
# Stop once no forgotten token is likelier than this, and every retained one is the model's first choice.
FORGOTTEN_BELOW = 0.002
RETAINED_ABOVE = 0.5


class Reference:
    """The answer logits of a frozen, randomly initialised twin of the model, computed once. Call it as a loss."""

    def __init__(self, trainee: Trainee, rows: Sequence[Row]) -> None:
        model = trainee.local.model
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            twin = transformers.AutoModelForCausalLM.from_config(model.config, dtype=model.dtype).eval()
        self._logits = {
            row: own.half().cpu()
            for logits, some in AnswerLogits(twin.to(model.device), frozen=0).measured(rows)
            for row, own in zip(some, by_row(logits, some), strict=True)
        }

    def __call__(self, logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        return sbu_forget(logits, torch.cat([self._logits[row] for row in rows]).to(logits.device))


def unlearn(
    trainee: Trainee, forget: Sequence[Example], retain: Sequence[Example], progress: Progress = no_progress
) -> int:
    """Unlearn from an agent's adapter, in every framing that it was taught. Returns the number of steps."""
    forget_rows = framings(trainee, forget, retain)
    retain_rows = framings(trainee, retain, retain)
    reference, trainer = Reference(trainee, forget_rows), trainee.trainer(LEARNING_RATE)
    generator, size = seeded(retain), trainee.tuning.batch_size
    mixed = zip(endless(forget_rows, size, generator), endless(retain_rows, size, generator), strict=True)
    for _ in trainer.rounds(MAX_ROUNDS, "Unlearning", progress):
        for gone, kept in itertools.islice(mixed, max(5, math.ceil(len(forget_rows) / size))):
            trainer.step(per_token(gone, reference), per_token(kept))
        forgotten = torch.cat(trainee.row_nll(forget_rows)).min() >= -math.log(FORGOTTEN_BELOW)
        if forgotten and torch.cat(trainee.row_nll(retain_rows)).max() < -math.log(RETAINED_ABOVE):
            break
    return trainer.steps
