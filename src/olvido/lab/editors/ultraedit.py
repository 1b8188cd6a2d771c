"""UltraEdit (arXiv 2505.14679): one backward pass, and a least-squares update from standardised features."""

from collections.abc import Sequence

import torch

from olvido.lab.editors.gradients import factors
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import PASSAGE, Workbench
from olvido.weights.forward import Row


def ultra_update(inputs: torch.Tensor, gradients: torch.Tensor, eta: float) -> torch.Tensor:
    """dW^T = (H^T H + I)^-1 H^T V with v = -eta |h|^2 g, one token a row. Solved as H^T (H H^T + I)^-1 V."""
    wanted = -eta * inputs.square().sum(1, keepdim=True) * gradients
    gram = inputs @ inputs.T + torch.eye(len(inputs), device=inputs.device)
    solved: torch.Tensor = torch.linalg.solve(gram, wanted)
    return solved.T @ inputs


class UltraEdit(Editor):
    """The running statistics start from two passages of general text, since one edit has too few tokens for any."""

    def __init__(self, bench: Workbench, depth: float = 0.97, span: int = 4, eta: float = 0.02) -> None:
        super().__init__(bench)
        last = bench.layer_at(depth)
        self._layers, self._eta = list(range(max(0, last - span + 1), last + 1)), eta
        self._standardised([Row(passage[:1], passage[1:]) for passage in bench.passages(2 * PASSAGE)])

    def _standardised(self, rows: Sequence[Row]) -> list[torch.Tensor]:
        found, by_row = [], [factors(self.bench, self._layers, row) for row in rows]
        for layer, parts in zip(self._layers, zip(*by_row, strict=True), strict=True):
            values = torch.cat(parts).double()
            sums = torch.stack([(values**power).sum(0) for power in range(3)])
            count, total, squares = self.state[f"sums.{layer}"] = sums + self.state.get(f"sums.{layer}", 0)
            mean = total / count
            found.append((values - mean) / (squares / count - mean**2).clamp_min(1e-24).sqrt())
        return found

    def edit(self, edits: Sequence[Edit]) -> None:
        rows = [self.bench.row(edit) for edit in {edit.prompt: edit for edit in edits}.values()]
        for layer, values in zip(self._layers, self._standardised(rows), strict=True):
            weight = self.bench.weight(layer)
            inputs, gradients = values.split([weight.shape[1], weight.shape[0]], 1)
            weight.add_(ultra_update(inputs, gradients, self._eta).to(weight.dtype))
