"""The two factors of an edit's gradient, from which UltraEdit and MEND make their updates."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch

from olvido.weights.editing.workbench import Workbench
from olvido.weights.forward import Row
from olvido.weights.trainer import nll


def factors(bench: Workbench, layers: Sequence[int], row: Row) -> list[torch.Tensor]:
    """For each layer, the matrix's input beside the gradient of its output, where the answer is predicted."""
    seen: list[tuple[torch.Tensor, torch.Tensor]] = []

    def watch(_: Any, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        seen.append((args[0], output if output.requires_grad else output.requires_grad_()))

    logits = bench.logits(layers[0])
    logits.prepare([row])
    with ExitStack() as hooks, torch.enable_grad():
        for layer in layers:
            hooks.enter_context(bench.matrix(layer).register_forward_hook(watch))
        gradients = torch.autograd.grad(nll(logits([row]), [row]).sum(), [output for _, output in seen])
    features = (torch.cat([h.detach(), g], -1) for (h, _), g in zip(seen, gradients, strict=True))
    return [values[0, -len(row.answer) :].float().nan_to_num(0, 0, 0) for values in features]
