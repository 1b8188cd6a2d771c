"""The pretrained DeBERTa that the local reader is built on: its shape, its tokenizer and its weights."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olvido.models.downloads import READER
from olvido.models.graph import Arrays
from olvido.models.pretrained import Pretrained, layer_weights, rows_of
from olvido.records import Vectors

MODEL = Pretrained(*READER)
LAYERS, HEADS, WIDTH = 12, 6, 384
FROZEN = 3
"""The delta leaves this many layers alone. The tokens' flags are added above them."""
FLAGS = 5
EPSILON = 1e-7
SCALE = (3 * WIDTH // HEADS) ** -0.5
"""Attention is the sum of three products: content with content, content with position, and position with content."""
WORDS = "deberta.embeddings.word_embeddings.weight"
LINEAR = ("qkv", "out", "up", "down")
_BUCKETS = 256


class Base(NamedTuple):
    """The pretrained model. `words` is its vocabulary's table."""

    weights: Arrays
    words: Any
    tokenizer: Any

    def embedded(self, ids: NDArray[np.int64]) -> Vectors:
        return _norm(rows_of(self.words, ids), self.weights, "first")


def load_base(folder: Path | None = None) -> Base:
    (weights, words), tokenizer = MODEL.load(folder, lambda found: (_weights(found.get_tensor), found.get_slice(WORDS)))
    return Base(weights, words, tokenizer)


def _weights(read: Any) -> Arrays:
    weights = layer_weights(lambda name: read(f"deberta.{name}"), LAYERS, "_proj")
    weights |= {f"positions.{kind}": read(f"deberta.encoder.LayerNorm.{kind}") for kind in ("weight", "bias")}
    positions = _norm(read("deberta.encoder.rel_embeddings.weight"), weights, "positions")
    for n in range(LAYERS):
        projected = (
            positions @ weights[f"{n}.qkv.weight"][: 2 * WIDTH].T + weights[f"{n}.qkv.bias"][: 2 * WIDTH]
        ) * SCALE
        by_head = projected.reshape(len(positions), 2, HEADS, -1).transpose(1, 2, 0, 3).copy()
        weights[f"{n}.as_query"], weights[f"{n}.as_key"] = by_head
    return weights


def distances(length: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of `as_key` and of `as_query` for the offsets 1 - length ... length. Far ones share buckets."""
    offsets, near = np.arange(1 - length, length + 1), _BUCKETS // 2
    far = near + np.ceil(np.log(np.maximum(abs(offsets), 1) / near) / np.log((2 * _BUCKETS - 1) / near) * (near - 1))
    buckets = np.where(abs(offsets) <= near, offsets, np.sign(offsets) * np.minimum(far, _BUCKETS - 1)).astype(np.int64)
    return _BUCKETS - buckets, _BUCKETS + buckets


def _norm(rows: Vectors, weights: Arrays, name: str) -> Vectors:
    standard = (rows - rows.mean(axis=-1, keepdims=True)) / np.sqrt(rows.var(axis=-1, keepdims=True) + EPSILON)
    normed: Vectors = standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]
    return normed
