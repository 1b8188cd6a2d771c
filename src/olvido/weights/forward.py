"""The forward pass of training: packed rows, logits at answer positions only, and frozen layers computed once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from olvido.models.packing import (
    UNSUPPORTED,
    Pack,
    decoder_layers,
    inputs_of,
    logits_only_at,
    longest_packable,
    packs,
    same_logits,
)

MEASURED_TOGETHER = 96
"""Answer tokens in one pass of measuring. Each has a logit for every word of the vocabulary."""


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


def targets(rows: Sequence[Row], like: torch.Tensor) -> torch.Tensor:
    return torch.tensor([token for row in rows for token in row.answer], device=like.device)


def by_row(values: torch.Tensor, rows: Sequence[Row]) -> Sequence[torch.Tensor]:
    """Values of answer tokens, split by row."""
    return torch.split(values, [len(row.answer) for row in rows])


class AnswerLogits:
    """Computes, for a batch of rows, the logits that predict their answers.

    The first `frozen` layers hold nothing trainable, so their output is computed once a row and they are
    skipped afterwards. Two made-up rows are run both ways first: an architecture for which the two disagree,
    or that cannot be split, gets the plain path.
    """

    def __init__(self, model: Any, frozen: int) -> None:
        self.model = model
        self._frozen = frozen
        self._layers = decoder_layers(model)[1]
        self.fast = self._agrees([Row([5, 9, 7, 3], [8, 4, 1]), Row([5, 9, 2], [6, 7])])

    def __call__(self, rows: Sequence[Row]) -> torch.Tensor:
        if not self._packable(rows):
            return self.plain(rows)
        self.prepare(rows)
        parts = [self._split(rows[part], pack) for part, pack in packs([row.inputs for row in rows])]
        # Logits are large, and cat would copy even a single part.
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def measured(self, rows: Sequence[Row]) -> Iterator[tuple[torch.Tensor, Sequence[Row]]]:
        """The logits of any number of rows, a few at a time and without gradients."""
        self.prepare(rows)
        start = size = 0
        for end, row in enumerate(rows, 1):
            size += len(row.answer)
            if size >= MEASURED_TOGETHER or end == len(rows) or (not self.fast and end - start >= 8):
                with torch.no_grad():
                    logits = self(rows[start:end])
                yield logits, rows[start:end]
                start, size = end, 0

    def plain(self, rows: Sequence[Row]) -> torch.Tensor:
        # Padding is on the right, where causal attention never looks, so no mask is needed.
        ids = pad_sequence([torch.tensor(row.inputs) for row in rows], batch_first=True).to(self.model.device)
        logits = self.model(input_ids=ids, use_cache=False).logits
        return torch.cat([logits[i, len(row.prompt) - 1 : len(row.inputs)] for i, row in enumerate(rows)])

    def prepare(self, rows: Sequence[Row]) -> None:
        """Run the frozen layers. A row's bits depend on its neighbours, so a repeatable run prepares all first."""
        new = [row for row in rows if row.hidden is None] if self._frozen and self._packable(rows) else []
        for part, pack in packs([row.inputs for row in new]):
            [hidden] = inputs_of(self.model, pack, [self._layers[self._frozen]])
            for row, path in zip(new[part], pack.paths, strict=True):
                row.hidden = hidden[path]

    def _packable(self, rows: Sequence[Row]) -> bool:
        return self.fast and all(len(row.inputs) <= longest_packable(self.model) for row in rows)

    @torch.no_grad()
    def _agrees(self, rows: Sequence[Row]) -> bool:
        self.fast = True
        plain = self.plain(rows)
        try:
            return same_logits(self(rows), plain, self.model.dtype)
        except UNSUPPORTED:
            return False

    def _split(self, rows: Sequence[Row], pack: Pack) -> torch.Tensor:
        nodes = [node for row, path in zip(rows, pack.paths, strict=True) for node in path[len(row.prompt) - 1 :]]
        with self._skipping(rows, pack), logits_only_at(self.model, torch.tensor(nodes, device=self.model.device)):
            logits: torch.Tensor = self.model(**pack.inputs(self.model), use_cache=False).logits.squeeze(0)
        return logits

    @contextmanager
    def _skipping(self, rows: Sequence[Row], pack: Pack) -> Iterator[None]:
        parts, seen = [], 0
        for row, path in zip(rows, pack.paths, strict=True):
            # Nodes are numbered as they are made, so a row's new ones are the end of its path.
            if row.hidden is not None and path[-1] >= seen:
                parts.append(row.hidden[seen - path[-1] - 1 :])
                seen = path[-1] + 1
        hidden = torch.cat(parts)[None] if self._frozen else None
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
