"""A MiniLM, which is a small BERT, on onnxruntime: the reranker and the multilingual embedder."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from olvido.models.graph import Arrays, Graph
from olvido.models.pretrained import Pretrained, layer_weights, merged, rows_of
from olvido.records import Vectors

HEADS, WIDTH, EPSILON = 12, 384, 1e-12
T = TypeVar("T")
R = TypeVar("R")
_TABLES = ("position", "token_type")
_HEAD = {"pooler": "bert.pooler.dense", "classifier": "classifier"}


def weights_in(tensors: Any) -> tuple[Arrays, Any, int]:
    """Its weights, its vocabulary's table, and how many layers it has. One with a classifier has a prefix."""
    names = set(tensors.keys())
    prefix = "bert." * ("classifier.weight" in names)
    layers = sum(name.endswith("intermediate.dense.bias") for name in names)
    weights = layer_weights(lambda name: tensors.get_tensor(prefix + name), layers)
    weights |= {name: tensors.get_tensor(f"{prefix}embeddings.{name}_embeddings.weight") for name in _TABLES}
    for name, part in _HEAD.items() if prefix else ():
        weights |= {f"{name}.{kind}": tensors.get_tensor(f"{part}.{kind}") for kind in ("weight", "bias")}
    return weights, tensors.get_slice(f"{prefix}embeddings.word_embeddings.weight"), layers


class Bert:
    """Threads can share one. It runs on one text at a time, so that no text's result depends on another's."""

    def __init__(
        self, model: Pretrained, folder: Path | None, longest: int, delta: Arrays | None = None, *, rounded: bool = True
    ) -> None:
        (weights, self._words, layers), self.tokenizer = model.load(folder, weights_in)
        self.tokenizer.enable_truncation(longest)
        self._positions, self._segments = (weights[name] for name in _TABLES)
        graph = Graph(merged(weights, delta or {}), EPSILON, rounded=rounded)
        states = graph.norm("words", "places", "first")
        for n in range(layers):
            queries, keys, values = graph.by_head(states, n, HEADS, WIDTH)
            states = graph.rest_of_layer(
                states, graph.products(queries, keys, (WIDTH // HEADS) ** -0.5), values, n, WIDTH
            )
        if "classifier.weight" in weights:
            pooled = graph.node("Tanh", graph.linear(graph.node("Slice", states, [0], [1], [0]), "pooler", exact=True))
            states = graph.linear(pooled, "classifier", exact=True)
        self._session = graph.session({"words": np.float32, "places": np.float32}, states)

    def __call__(self, text: str, second: str | None = None) -> Vectors:
        """The classifier's output if it has one, and else the mean of the tokens' states."""
        tokens = self.tokenizer.encode(text, second)
        places = self._positions[: len(tokens)] + self._segments[tokens.type_ids]
        feed = {"words": rows_of(self._words, np.array(tokens.ids)), "places": places}
        found: Vectors = self._session.run(None, feed)[0].mean(axis=0)
        return found


def on_all_cores(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 4:
        return list(map(work, items))
    with ThreadPoolExecutor(min(len(items), os.cpu_count() or 1)) as pool:
        return list(pool.map(work, items))
