"""MEND (arXiv 2110.11309): a meta-trained network turns the two factors of an edit's gradient into an update."""

import hashlib
import random
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch.nn import Parameter, functional

from olvido.lab.editors.gradients import factors
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench, cache_folder, keep_in_cache
from olvido.weights.forward import Row
from olvido.weights.trainer import nll

LAYERS, RANK, TOGETHER = 3, 256, 4
EDIT_WEIGHT = 0.1
"""Of the loss on the edits, beside the divergence on other prompts."""


class Lesson(NamedTuple):
    """After `edit`, the model is to give the answer of `reworded`, and to go on from `other` as it did before."""

    edit: Row
    reworded: Row
    other: Row


class Network(torch.nn.Module):
    """h = z + relu(s1 U1 V1 z + o1), out = h + relu(s2 U2 V2 h + o2), for standardised factors z.

    The layers share U and V, and each has its own s, o and step size. U starts at zero, so it starts as plain descent.
    """

    def __init__(self, layers: int, inputs: int, outputs: int) -> None:
        super().__init__()
        width, generator = inputs + outputs, torch.Generator().manual_seed(0)
        self._widths, rank = [inputs, outputs], min(RANK, outputs)
        self.down = Parameter(torch.randn(2, width, rank, generator=generator) / width**0.5)
        self.up = Parameter(torch.zeros(2, rank, width))
        self.scales = Parameter(torch.ones(layers, 2, width))
        self.offsets = Parameter(torch.zeros(layers, 2, width))
        self.log_steps = Parameter(torch.full((layers,), -1.0) - torch.tensor(float(inputs)).log())
        self.mean = Parameter(torch.zeros(layers, 1, width), requires_grad=False)
        self.spread = Parameter(torch.ones(layers, 1, width), requires_grad=False)

    def forward(self, found: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From layers by tokens by width, to u and d of the same shape. The update of a layer is d^T u."""
        values = (found - self.mean) / self.spread
        for block in range(2):
            mixed = values @ self.down[block] @ self.up[block]
            # Unlike relu, clamp has a gradient at zero, where training starts.
            values = values + (mixed * self.scales[:, block, None] + self.offsets[:, block, None]).clamp_min(0)
        inputs, gradients = values.split(self._widths, -1)
        return inputs, -self.log_steps.exp()[:, None, None] * gradients


def _add(inputs: torch.Tensor, steps: torch.Tensor, _: Any, args: tuple[torch.Tensor, ...], out: torch.Tensor) -> Any:
    return out + (args[0].float() @ inputs.T @ steps).to(out.dtype)


class Mend(Editor):
    """Meta-trains for `steps` on `lessons` first, or takes the network from the cache. A round is one update."""

    def __init__(
        self, bench: Workbench, lessons: Sequence[Lesson], steps: int = 1000, learning_rate: float = 3e-4
    ) -> None:
        super().__init__(bench)
        last = bench.layer_at(1.0)
        self._layers = list(range(max(0, last - LAYERS + 1), last + 1))
        outputs, inputs = bench.weight(last).shape
        self._network = Network(len(self._layers), inputs, outputs).to(bench.model.device)
        course = [(row.prompt, row.answer) for lesson in lessons for row in lesson], steps, learning_rate
        name = hashlib.sha256(f"{bench.local.weights} {course}".encode()).hexdigest()[:24]
        if (file := cache_folder("mend") / f"{name}.safetensors").is_file():
            self._network.load_state_dict(load_file(file))
        else:
            self._meta_train(lessons, steps, learning_rate)
            keep_in_cache(file, self._network.state_dict())

    def _factors(self, row: Row) -> torch.Tensor:
        return torch.stack(factors(self.bench, self._layers, row))

    def _meta_train(self, lessons: Sequence[Lesson], steps: int, learning_rate: float) -> None:
        """The factors are the untouched model's, so they are computed once and no second derivative is needed."""
        network, logits, generator = self._network, self.bench.logits(self._layers[0]), random.Random(0)
        self.bench.model.requires_grad_(False)
        logits.prepare([row for lesson in lessons for row in lesson])
        found = [self._factors(lesson.edit) for lesson in lessons]
        network.spread.data, network.mean.data = torch.std_mean(torch.cat(found, 1), 1, keepdim=True)
        network.spread.data += 1e-3 * network.spread.mean()
        rest = [network.down, network.up, network.scales, network.offsets]
        groups: list[dict[str, Any]] = [{"params": rest}, {"params": [network.log_steps], "lr": 0.02}]
        optimiser = torch.optim.Adam(groups, learning_rate)
        for _ in range(steps):
            chosen = generator.sample(range(len(lessons)), min(TOGETHER, len(lessons)))
            asked = [generator.choice(lessons[number][:2]) for number in chosen]
            others = [lessons[number].other for number in chosen]
            with torch.no_grad():
                before = logits(others).float().log_softmax(-1)
            with ExitStack() as hooks, torch.enable_grad():
                updates = zip(*network(torch.cat([found[number] for number in chosen], 1)), strict=True)
                for layer, update in zip(self._layers, updates, strict=True):
                    hooks.enter_context(self.bench.matrix(layer).register_forward_hook(partial(_add, *update)))
                both = logits([*asked, *others]).float()
                after = both[-len(before) :].log_softmax(-1)
                moved = functional.kl_div(after, before, reduction="batchmean", log_target=True)
                (EDIT_WEIGHT * nll(both[: -len(before)], asked).mean() + moved).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    def edit(self, edits: Sequence[Edit]) -> None:
        rows = [self.bench.row(edit) for edit in {edit.prompt: edit for edit in edits}.values()]
        found = torch.cat([self._factors(row) for row in rows], 1)
        with torch.no_grad():
            for layer, inputs, steps in zip(self._layers, *self._network(found), strict=True):
                weight = self.bench.weight(layer)
                weight.add_((steps.T @ inputs).nan_to_num(0, 0, 0).to(weight.dtype))
