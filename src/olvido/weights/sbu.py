"""The weight pathway of SBU (arXiv 2602.17692): make the model as unsure of an answer as a random one."""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch
import transformers

from olvido.records import Progress, no_progress
from olvido.weights.examples import Example
from olvido.weights.forward import AnswerLogits, Row
from olvido.weights.losses import sbu_loss
from olvido.weights.training import Trainee, batches, framings, seeded

LEARNING_RATE = 1e-3
MAX_ROUNDS = 30
# Stop once no forgotten token is likelier than this, and every retained one is the model's first choice.
FORGOTTEN_BELOW = 0.002
RETAINED_ABOVE = 0.5


@torch.no_grad()
def reference_logits(trainee: Trainee, rows: Sequence[Row]) -> dict[Row, torch.Tensor]:
    """The answer logits of a frozen, randomly initialised twin of the model, which is then dropped."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        twin = transformers.AutoModelForCausalLM.from_config(trainee.local.model.config).eval()
    logits = AnswerLogits(twin, frozen=0)
    return {row: logits.plain([row]).half() for row in rows}


def unlearn(
    trainee: Trainee, forget: Sequence[Example], retain: Sequence[Example], progress: Progress = no_progress
) -> int:
    """Train on mixed batches of forgotten and retained examples. Returns the number of steps."""
    forget_rows = framings(trainee, forget, retain)
    retain_rows = framings(trainee, retain, retain)
    reference = reference_logits(trainee, forget_rows)
    generator = seeded(retain)
    size = trainee.tuning.batch_size
    steps_a_round = max(5, math.ceil(len(forget_rows) / size))

    def endless(rows: Sequence[Row]) -> Iterator[list[Row]]:
        while True:
            yield from batches(rows, size, generator)

    def finished() -> bool:
        if torch.cat(trainee.row_nll(forget_rows)).min() < -math.log(FORGOTTEN_BELOW):
            return False
        return bool(torch.cat(trainee.row_nll(retain_rows)).max() < -math.log(RETAINED_ABOVE))

    def losses() -> Iterator[torch.Tensor]:
        mixed = zip(endless(forget_rows), endless(retain_rows), strict=True)
        for done in range(MAX_ROUNDS):
            progress("Unlearning", done, MAX_ROUNDS)
            for gone, kept in itertools.islice(mixed, steps_a_round):
                logits = trainee.logits(gone)
                target = torch.cat([reference[row] for row in gone]).to(logits.device)
                yield sbu_loss(trainee.nll(kept), logits, target)
            if finished():
                break
        progress("Unlearning", MAX_ROUNDS, MAX_ROUNDS)

    return trainee.optimise(losses(), LEARNING_RATE)
