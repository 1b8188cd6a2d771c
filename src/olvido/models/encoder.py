"""DeBERTa with a trained delta merged in, on onnxruntime.

It runs on one text at a time, so that no text's scores depend on another's.
"""

import numpy as np
from numpy.typing import NDArray

from olvido.models.deberta import EPSILON, FLAGS, FROZEN, HEADS, LAYERS, SCALE, WIDTH, Base, distances
from olvido.models.graph import Arrays, Graph
from olvido.models.pretrained import merged
from olvido.records import Vectors

_INPUTS: dict[str, type[np.generic]] = {"states": np.float32, "flags": np.float32} | dict.fromkeys(
    ("as_key", "as_query", "length", "first", "last", "skewed"), np.int64
)


def _with_positions(graph: Graph, rows: str, n: int, role: str) -> str:
    """A product with each offset, shifted row by row so that there is a column for each other token."""
    by_offset = graph.products(rows, graph.node("Gather", graph.weight(f"{n}.{role}"), role, axis=1))
    flat = graph.node("Slice", graph.node("Reshape", by_offset, [HEADS, -1]), "first", "last", [1])
    return graph.node("Slice", graph.node("Reshape", flat, "skewed"), [0], "length", [2])


def _layer(graph: Graph, states: str, n: int) -> str:
    queries, keys, values = graph.by_head(states, n, HEADS, WIDTH)
    scores = graph.node("Add", graph.products(queries, keys, SCALE), _with_positions(graph, queries, n, "as_key"))
    from_keys = graph.node("Transpose", _with_positions(graph, keys, n, "as_query"), perm=[0, 2, 1])
    return graph.rest_of_layer(states, graph.node("Add", scores, from_keys), values, n, WIDTH)


class Encoder:
    """Threads can share one. `rounded` is as in `Graph`."""

    def __init__(self, base: Base, delta: Arrays, *, rounded: bool = False) -> None:
        graph = Graph({**merged(base.weights, delta), "flags.weight": delta["flags"]}, EPSILON, rounded=rounded)
        states = "states"
        for n in range(LAYERS):
            if n == FROZEN:
                states = graph.node("Add", states, graph.node("MatMul", "flags", graph.weight("flags.weight")))
            states = _layer(graph, states, n)
        self._session = graph.session(_INPUTS, graph.linear(states, "heads", exact=True))
        self._base = base._replace(weights={name: w for name, w in base.weights.items() if name.startswith("first.")})
        self.tokenizer = base.tokenizer

    def __call__(self, ids: NDArray[np.int64], flags: NDArray[np.uint8]) -> Vectors:
        """For each token of one text, the output of each head. `flags` has a bit for each row of the delta's table."""
        length = len(ids)
        sizes = [length], [length - 1], [length - 1 + length * (2 * length - 1)], [HEADS, length, 2 * length - 1]
        values = self._base.embedded(ids), np.unpackbits(flags[:, None], 1, FLAGS, "little"), *distances(length), *sizes
        feed = {name: np.asarray(value, kind) for (name, kind), value in zip(_INPUTS.items(), values, strict=True)}
        outputs: Vectors = self._session.run(None, feed)[0]
        return outputs
