"""The pretrained DeBERTa that the local reader is built on: its shape, its tokenizer and its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from olvido.errors import ModelError
from olvido.extras import silence_telemetry
from olvido.records import Vectors

REPOSITORY = "cross-encoder/nli-deberta-v3-xsmall"
REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
FILES = ("model.safetensors", "tokenizer.json")
LAYERS, HEADS, WIDTH = 12, 6, 384
FROZEN = 3
"""The delta leaves this many layers alone. The tokens' flags are added above them."""
FLAGS = 5
EPSILON = 1e-7
SCALE = (3 * WIDTH // HEADS) ** -0.5
"""Attention is the sum of three products: content with content, content with position, and position with content."""
WORDS = "deberta.embeddings.word_embeddings.weight"
Arrays: TypeAlias = Mapping[str, Vectors]

_BUCKETS = 256
_LINEAR = {
    "qkv": tuple(f"attention.self.{part}_proj" for part in ("query", "key", "value")),
    "out": ("attention.output.dense",),
    "up": ("intermediate.dense",),
    "down": ("output.dense",),
}
LINEAR = tuple(_LINEAR)
_NORMS = {"middle": "attention.output.LayerNorm", "last": "output.LayerNorm"}


class Base(NamedTuple):
    """The pretrained model. `words` reads rows of the vocabulary's table, which is too large to be worth loading."""

    weights: Arrays
    words: Any
    tokenizer: Any

    def embedded(self, ids: NDArray[np.int64]) -> Vectors:
        distinct, places = np.unique(ids, return_inverse=True)
        rows = np.concatenate([self.words[id : id + 1] for id in distinct.tolist()])
        return _norm(rows, self.weights, "first")[places.reshape(ids.shape)]


def load_base(folder: Path | None = None) -> Base:
    """From a folder that has the `FILES`, or else from the hub's cache, which fetches them the first time."""
    silence_telemetry()
    from safetensors import safe_open
    from tokenizers import Tokenizer

    try:
        model, vocabulary = (str(folder / file) if folder else _fetch(file) for file in FILES)
        tensors: Any = safe_open(model, "numpy")
        tokenizer = Tokenizer.from_file(vocabulary)
        base = Base(_weights(tensors.get_tensor), tensors.get_slice(WORDS), tokenizer)
    except Exception as error:
        source = f"the folder {folder}" if folder else "huggingface.co"
        raise ModelError(f"Could not load {' and '.join(FILES)} of {REPOSITORY} from {source}.") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # Its cache of words would keep erased ones.
    tokenizer.model._resize_cache(0)
    return base


def _fetch(file: str) -> str:
    import huggingface_hub

    return str(huggingface_hub.hf_hub_download(REPOSITORY, file, revision=REVISION))


def _weights(read: Any) -> Arrays:
    sources: dict[str, tuple[str, ...]] = {"first": ("embeddings.LayerNorm",), "positions": ("encoder.LayerNorm",)}
    for n in range(LAYERS):
        sources |= {f"{n}.{name}": tuple(f"encoder.layer.{n}.{p}" for p in parts) for name, parts in _LINEAR.items()}
        sources |= {f"{n}.{name}": (f"encoder.layer.{n}.{part}",) for name, part in _NORMS.items()}
    weights = {
        f"{name}.{kind}": np.concatenate([read(f"deberta.{part}.{kind}") for part in parts])
        for name, parts in sources.items()
        for kind in ("weight", "bias")
    }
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
