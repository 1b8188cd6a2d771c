"""One of the judge's networks in torch, and how it is fitted. `olvido.language.judge` runs the same sums in numpy."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from olvido.language.judge import STEP

KINDS = ("restates", "general", "advice", "other_person", "other_sense", "question")
WIDTH, HIDDEN = 32, 48
EPOCHS, BATCH, RATE, WARM_UP = 10, 64, 1e-2, 50
DROPOUT, WORD_DROPOUT = 0.2, 0.15

Example: TypeAlias = tuple[NDArray[np.int64], int]
"""An encoded window, and the number of its kind."""


class Network(nn.Module):
    def __init__(self, vocabulary: list[str]) -> None:
        super().__init__()
        self._hit = vocabulary.index("<hit>") + 1
        self._is_word = torch.tensor([False, *(name[0].isalnum() for name in vocabulary)])
        self.embedding = nn.EmbeddingBag(len(vocabulary) + 1, WIDTH, mode="sum", padding_idx=0)
        # A word starts as unknown, so that one which is seldom met adds no noise.
        self.embedding.weight.data *= 0.3 * ~self._is_word[:, None]
        self.lstm = nn.LSTM(WIDTH, HIDDEN, bidirectional=True, batch_first=True)
        self.output = nn.Linear(4 * HIDDEN, len(KINDS), bias=False)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        hits = (rows[..., :1] == self._hit).float()
        rows = rows * ~(self._is_word[rows] & (torch.rand(*rows.shape[:2], 1) < WORD_DROPOUT))
        tokens = self.embedding(rows.flatten(0, 1)).view(*rows.shape[:2], WIDTH)
        states, _ = self.lstm(tokens * functional.dropout(torch.ones(len(rows), 1, WIDTH), DROPOUT))
        pooled = torch.cat([states.max(1).values, (states * hits).sum(1) / hits.sum(1)], 1)
        scores: torch.Tensor = self.output(functional.dropout(pooled, DROPOUT))
        return scores

    def arrays(self) -> dict[str, NDArray[Any]]:
        def both(name: str) -> torch.Tensor:
            return torch.stack([self.lstm.get_parameter(f"{name}_l0{side}") for side in ("", "_reverse")])

        found = {
            "embedding": self.embedding.weight,
            "input": both("weight_ih").mT,
            "recurrent": both("weight_hh").mT,
            "bias": both("bias_ih") + both("bias_hh"),
            "output": self.output.weight[0],
        }
        return {name: (w.detach() / STEP).round().clamp(-127, 127).to(torch.int8).numpy() for name, w in found.items()}


def fit(vocabulary: list[str], draw: Callable[[random.Random], list[Example]], seed: int) -> dict[str, NDArray[Any]]:
    """The weights of a network that has been trained on a fresh `draw` of examples for each epoch."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network, chance = Network(vocabulary), random.Random(seed)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05, fused=True)
    batches = [batch for _ in range(EPOCHS) for batch in _batches(draw(chance), chance)]
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / WARM_UP, 1 - step / len(batches))
        scores = network(torch.from_numpy(np.stack([rows for rows, _ in batch])))
        kinds = torch.tensor([kind for _, kind in batch])
        loss = functional.binary_cross_entropy_with_logits(scores[:, 0], (kinds == 0).float(), reduction="sum")
        # Telling the harmless kinds apart is of no use later, but it teaches grammar.
        loss = loss + 0.5 * functional.cross_entropy(scores[:, 1:], kinds - 1, ignore_index=-1, reduction="sum")
        optimiser.zero_grad()
        (loss / BATCH).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    return network.arrays()


def _batches(examples: list[Example], chance: random.Random) -> list[list[Example]]:
    """Each has windows of one length, so that nothing is padded."""
    by_length: dict[int, list[Example]] = defaultdict(list)
    for example in chance.sample(examples, len(examples)):
        by_length[len(example[0])].append(example)
    batches = [alike[at : at + BATCH] for alike in by_length.values() for at in range(0, len(alike), BATCH)]
    return chance.sample(batches, len(batches))
