"""The interface of an editor. Implement `edit`, and the harness does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench


class Editor(ABC):
    """A way to write facts into a model. Subclass it, and implement `edit`.

    The changed model and `state` are both derived from the facts, and must be erased with them.

    Args:
        bench: The model to change in place, as `bench.model`, with helpers. `row(edit)` gives an edit's tokens,
            `weight(layer)` an MLP's output matrix, `states(sequences, modules)` what those modules are given, and
            `covariances(layers)` the second moments of those matrices' inputs on general text.

    Attributes:
        state: Whatever else the editor must remember, as tensors by name, so that a run can resume.
    """

    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.state: dict[str, torch.Tensor] = {}

    @abstractmethod
    def edit(self, edits: Sequence[Edit]) -> None:
        """Write these facts, in order.

        Args:
            edits: Each has a `prompt`, the `answer` that is to follow it, the `subject` that it names, if any, and
                `variants`, which are other wordings of the prompt.
        """

    def complete(self, prompts: Sequence[str], limit: int) -> list[str]:
        """What the edited model writes after each prompt, greedily.

        Args:
            prompts: The questions.
            limit: The most tokens in an answer.
        """
        return self.bench.local.greedy([self.bench.encode(prompt).tokens for prompt in prompts], limit)

    def reading(self, tokens: list[int]) -> AbstractContextManager[object]:
        """The model as it would be for this text. Only an editor that routes has anything to do here.

        Args:
            tokens: The text that the model is about to read.
        """
        return nullcontext()
