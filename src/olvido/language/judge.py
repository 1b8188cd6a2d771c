"""A few small bidirectional LSTMs that score a masked clause, run in numpy.

`python -m olvido.lab.guard.train` makes their weights.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olvido.language.masking import HIT, Token

WEIGHTS = "judge.npz"
STEP = 1 / 48
"""Weights are stored as whole multiples of this, a byte each."""
_SLOTS = 7


def encode(window: Sequence[Token], vocabulary: Mapping[str, int]) -> NDArray[np.int64]:
    """A row for each token: its word, then its traits. Nought stands for what is missing or unknown."""
    rows = np.zeros((len(window), _SLOTS), np.int64)
    for row, token in zip(rows, window, strict=True):
        row[: 1 + len(token.traits)] = [vocabulary.get(name, 0) for name in names(token)]
    return rows


def names(token: Token) -> list[str]:
    return [token.word, *(f"@{trait}" for trait in token.traits)]


class Judge:
    """Each array of weights has one entry for each network, and those of the LSTM one for each direction in that."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._vocabulary = {str(name): number for number, name in enumerate(arrays["vocabulary"], 1)}
        self._threshold = float(arrays["threshold"])
        self._embedding, self._input, self._recurrent, self._bias, self._output = (
            arrays[name].astype(np.float32) * STEP for name in ("embedding", "input", "recurrent", "bias", "output")
        )

    def withholds(self, window: Sequence[Token]) -> bool:
        return self.score(window) > self._threshold

    def score(self, window: Sequence[Token]) -> float:
        """The networks' mean log odds that the clause restates the fact."""
        tokens = self._embedding[:, encode(window, self._vocabulary)].sum(axis=2)
        driven = np.stack([tokens, tokens[:, ::-1]], axis=1) @ self._input + self._bias[:, :, None]
        networks, _, size, _ = self._recurrent.shape
        state = cell = np.zeros((networks, 2, 1, size), np.float32)
        steps = []
        for at in range(len(window)):
            gates = driven[:, :, at : at + 1] + state @ self._recurrent
            # A sigmoid that cannot overflow. The gates are in torch's order: input, forget, cell, output.
            opened = np.tanh(gates * 0.5) * 0.5 + 0.5
            news = opened[..., :size] * np.tanh(gates[..., 2 * size : 3 * size])
            cell = opened[..., size : 2 * size] * cell + news
            state = opened[..., 3 * size :] * np.tanh(cell)
            steps.append(state)
        both = np.concatenate(steps, axis=2)
        states = np.concatenate([both[:, 0], both[:, 1, ::-1]], axis=2)
        at_hits = states[:, [token.word == HIT for token in window]]
        pooled = np.concatenate([states.max(axis=1), at_hits.mean(axis=1)], axis=1)
        return float((pooled * self._output).sum() / networks)


@cache
def trained() -> Judge:
    with (resources.files("olvido.language") / WEIGHTS).open("rb") as file, np.load(file) as arrays:
        return Judge(arrays)
