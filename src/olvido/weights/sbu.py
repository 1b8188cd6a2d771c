"""The weight pathway of SBU (arXiv 2602.17692): make the model as unsure of an answer as a random one."""

from collections.abc import Sequence

import torch
import transformers

from olvido.weights.forward import AnswerLogits, Row, by_row
from olvido.weights.losses import sbu_forget
from olvido.weights.training import Trainee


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
