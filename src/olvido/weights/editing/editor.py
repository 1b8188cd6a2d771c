"""The interface of an editor. Implement `edit`, and the harness does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench


class Editor(ABC):
    """Changes `bench.model` in place. Whatever else it must remember goes in `state`, so that a run can resume.

    Both are derived from the facts, and must be erased with them.
    """

    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.state: dict[str, torch.Tensor] = {}

    @abstractmethod
    def edit(self, edits: Sequence[Edit]) -> None:
        """Write these facts, in order."""

    def complete(self, prompts: Sequence[str], limit: int) -> list[str]:
        """What the edited model writes after each prompt, greedily, in at most `limit` tokens."""
        return self.bench.local.greedy([self.bench.encode(prompt).tokens for prompt in prompts], limit)

    def reading(self, tokens: list[int]) -> AbstractContextManager[object]:
        """The model as it would be for this text. Only an editor that routes has anything to do here."""
        return nullcontext()
