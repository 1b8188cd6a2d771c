"""The forward pass of training: logits at answer positions only, with frozen layers computed once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from olvido.errors import ModelError


@dataclass(eq=False)
class Row:
    """One tokenised example. `hidden` is the frozen layers' output for it, once computed."""

    prompt: list[int]
    answer: list[int]
    hidden: torch.Tensor | None = None

    @property
    def inputs(self) -> list[int]:
        # Position i predicts token i + 1, so the last token is a target only.
        return self.prompt + self.answer[:-1]


def decoder_layers(model: Any) -> tuple[str, torch.nn.ModuleList]:
    """The model's stack of blocks, and its name."""
    depth = model.config.get_text_config().num_hidden_layers
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == depth:
            return name, module
    raise ModelError(f"{type(model).__name__} has no list of decoder layers to put an adapter on.")


class _Reached(Exception):
    """Ends a forward pass at the first trained layer."""


class AnswerLogits:
    """Computes, for a batch of rows, the logits that predict their answers.

    The first `frozen` layers hold nothing trainable, so their output is computed once a row and they are
    skipped afterwards. The first row is run both ways: an architecture for which the two disagree, or
    that cannot be split, gets the plain path.
    """

    def __init__(self, model: Any, frozen: int) -> None:
        self._model = model
        self._frozen = frozen
        self._layers = decoder_layers(model)[1]
        self.fast: bool | None = None

    def __call__(self, rows: Sequence[Row]) -> torch.Tensor:
        if self.fast is None:
            self.fast = self._agrees(rows[0])
        return self._split(rows) if self.fast else self.plain(rows)

    def targets(self, rows: Sequence[Row]) -> torch.Tensor:
        return torch.tensor([token for row in rows for token in row.answer], device=self._model.device)

    def plain(self, rows: Sequence[Row]) -> torch.Tensor:
        return _at_answers(self._model(input_ids=self._ids(rows), use_cache=False).logits, rows)

    def _ids(self, rows: Sequence[Row]) -> torch.Tensor:
        # Padding is on the right, where causal attention never looks, so no mask is needed.
        return pad_sequence([torch.tensor(row.inputs) for row in rows], batch_first=True).to(self._model.device)

    @torch.no_grad()
    def _agrees(self, row: Row) -> bool:
        plain = self.plain([row]).float()
        tolerance = 1e-3 if self._model.dtype == torch.float32 else 0.25
        try:
            return torch.allclose(self._split([row]).float(), plain, atol=tolerance)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            return False

    def _split(self, rows: Sequence[Row]) -> torch.Tensor:
        hidden = pad_sequence([self._frozen_output(row) for row in rows], batch_first=True)
        head = self._model.get_output_embeddings()
        # The head sees only answer positions; whatever the model does to logits afterwards still applies.
        hook = head.register_forward_pre_hook(lambda _, args: (_at_answers(args[0], rows)[None],))
        try:
            with self._skipping(hidden):
                logits: torch.Tensor = self._model(input_ids=self._ids(rows), use_cache=False).logits[0]
        finally:
            hook.remove()
        return logits

    @contextmanager
    def _skipping(self, hidden: torch.Tensor) -> Iterator[None]:
        skipped = [(layer, vars(layer).get("forward")) for layer in list(self._layers)[: self._frozen]]
        for layer, _ in skipped:
            layer.forward = lambda *_, **__: hidden
        try:
            yield
        finally:
            for layer, own in skipped:
                del layer.forward
                if own is not None:
                    layer.forward = own

    @torch.no_grad()
    def _frozen_output(self, row: Row) -> torch.Tensor:
        """Computed for a row alone, so that its bits do not depend on which rows were beside it."""

        def capture(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            row.hidden = (args[0] if args else kwargs["hidden_states"])[0]
            raise _Reached

        if row.hidden is None:
            hook = self._layers[self._frozen].register_forward_pre_hook(capture, with_kwargs=True)
            try:
                self._model(input_ids=self._ids([row]), use_cache=False)
            except _Reached:
                pass
            finally:
                hook.remove()
        if row.hidden is None:
            raise RuntimeError("The model never called its first trained layer.")
        return row.hidden


def _at_answers(values: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    return torch.cat([values[i, len(row.prompt) - 1 : len(row.inputs)] for i, row in enumerate(rows)])
