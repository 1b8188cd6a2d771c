"""Fine-tuning: gradient steps on one MLP's output matrix, until the answer is likely."""

from collections.abc import Callable, Sequence

import torch

from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench
from olvido.weights.forward import Row
from olvido.weights.trainer import Trainer, nll, per_token

LEARNT_BELOW = 0.3
"""The loss under which a token counts as learnt."""


def fit(trainer: Trainer, row: Row, steps: int, penalty: Callable[[], torch.Tensor] | None = None) -> None:
    """Step until the row's answer is learnt and any penalty is nil, or `steps` are taken."""
    done = False

    def loss(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        nonlocal done
        losses, extra = nll(logits, rows), penalty() if penalty else torch.zeros(())
        done = bool(losses.max() < LEARNT_BELOW and extra < 0.05)
        return losses + extra

    for _ in trainer.rounds(steps):
        trainer.step(per_token([row], loss))
        if done:
            break


class FineTune(Editor):
    def __init__(self, bench: Workbench, depth: float = 0.8, learning_rate: float = 2e-3, steps: int = 20) -> None:
        super().__init__(bench)
        self._layer, self._rate, self._steps = bench.layer_at(depth), learning_rate, steps

    def edit(self, edits: Sequence[Edit]) -> None:
        weight = self.bench.matrix(self._layer).get_parameter("weight").requires_grad_(True)
        try:
            for edit in edits:
                fit(Trainer(self.bench.logits(self._layer), [weight], self._rate), self.bench.row(edit), self._steps)
        finally:
            weight.requires_grad_(False)
