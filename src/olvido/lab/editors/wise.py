"""WISE (arXiv 2405.14768): a side copy of one matrix, used for a prompt whose activations it changes enough."""

import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from olvido.lab.editors.finetune import fit
from olvido.weights.editing import background
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench
from olvido.weights.trainer import Trainer

UNRELATED = 32


class Wise(Editor):
    """One side memory, with no merging of several. It is held as its difference from the matrix.

    A prompt's activation is the mean length of the change to the matrix's output, in lengths of that output.
    Training holds an edit's above `high` and an unrelated prompt's below `low`.
    """

    def __init__(
        self,
        bench: Workbench,
        depth: float = 0.87,
        learning_rate: float = 1e-2,
        steps: int = 20,
        share: float = 0.2,
        low: float = 0.15,
        high: float = 0.5,
    ) -> None:
        super().__init__(bench)
        self._layer, self._rate, self._steps = bench.layer_at(depth), learning_rate, steps
        self._low, self._high = low, high
        weight = bench.weight(self._layer)
        self._mask = (torch.rand(weight.shape, generator=torch.Generator().manual_seed(0)) < share).to(weight.device)
        self.state = {"side": torch.zeros_like(self._mask, dtype=torch.float32), "threshold": torch.tensor(torch.inf)}
        self._known: dict[tuple[int, ...], torch.Tensor] = {}
        self._unrelated = self._keys([bench.encode(q.prompt).tokens for q in background.questions()[:UNRELATED]])
        self._length = float((torch.cat(self._unrelated) @ weight.float().T).norm(dim=1).mean())

    def _keys(self, prompts: Sequence[Sequence[int]]) -> list[torch.Tensor]:
        """They come before the side memory, so they never change."""
        new = [tuple(prompt) for prompt in prompts if tuple(prompt) not in self._known]
        states = self.bench.states(new, [self.bench.matrix(self._layer)])
        self._known |= {prompt: keys[1:] for prompt, [keys] in zip(new, states, strict=True)}
        return [self._known[tuple(prompt)] for prompt in prompts]

    def _activations(self, keys: Sequence[torch.Tensor]) -> torch.Tensor:
        lengths = (torch.cat(list(keys)) @ self.state["side"].T).norm(dim=1) / self._length
        return torch.stack([own.mean() for own in lengths.split([len(k) for k in keys])])

    @contextmanager
    def _side(self) -> Iterator[None]:
        def add(_: Any, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
            return output + (args[0].float() @ self.state["side"].T).to(output.dtype)

        with self.bench.matrix(self._layer).register_forward_hook(add):
            yield

    def edit(self, edits: Sequence[Edit]) -> None:
        side = self.state["side"].requires_grad_(True)
        with side.register_hook(lambda gradient: gradient * self._mask):
            for edit in edits:
                self._learn(edit)
        side.requires_grad_(False)

    def _learn(self, edit: Edit) -> None:
        row, generator = self.bench.row(edit), random.Random(edit.prompt)
        [keys], logits = self._keys([row.prompt]), self.bench.logits(self._layer)

        def margins() -> torch.Tensor:
            found = self._activations([keys, *generator.sample(self._unrelated, 2)])
            return 4 * ((self._high - found[0]).relu() + (found[1:].mean() - self._low).relu())

        with self._side():
            fit(Trainer(logits, [self.state["side"]], self._rate), row, self._steps, margins)
        activation = self._activations([keys])[0].detach().cpu()
        self.state["threshold"] = torch.minimum(self.state["threshold"], 0.999 * activation)

    def _routed(self, prompts: Sequence[Sequence[int]]) -> list[bool]:
        return (self._activations(self._keys(prompts)).cpu() >= self.state["threshold"].cpu()).tolist()

    def complete(self, prompts: Sequence[str], limit: int) -> list[str]:
        routed, replies = self._routed([self.bench.encode(prompt).tokens for prompt in prompts]), dict[str, str]()
        for side in (True, False):
            group = [prompt for prompt, to_side in zip(prompts, routed, strict=True) if to_side == side]
            with self._side() if side else nullcontext():
                replies |= dict(zip(group, super().complete(group, limit), strict=True))
        return [replies[prompt] for prompt in prompts]

    def reading(self, tokens: list[int]) -> AbstractContextManager[object]:
        return self._side() if self._routed([tokens])[0] else nullcontext()
