"""DeBERTa with a trained delta merged in, on onnxruntime. The hub has no graph for it, so one is put together here.

It runs on one text at a time, so that no text's scores depend on another's.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olvido.models.deberta import EPSILON, FLAGS, FROZEN, HEADS, LAYERS, SCALE, WIDTH, Arrays, Base, distances
from olvido.records import Vectors

_CONTRIBUTED = "com.microsoft"
_LEVELS = 64
"""Of a rounded weight, each side of zero. With more, sums overflow on processors that have AVX2 and no VNNI."""
_INPUTS = {"states": np.float32, "flags": np.float32} | dict.fromkeys(
    ("as_key", "as_query", "length", "first", "last", "skewed"), np.int64
)


def merged(weights: Arrays, delta: Arrays) -> Arrays:
    """A delta has two thin matrices, `.a` and `.b`, for each one that was trained, and what to add to the rest."""
    found = {name: weights.get(name, 0) + delta[name] for name in delta if not name.endswith((".a", ".b"))}
    for name in (name.removesuffix(".a") for name in delta if name.endswith(".a")):
        found[f"{name}.weight"] = weights[f"{name}.weight"] + delta[f"{name}.b"] @ delta[f"{name}.a"]
    return {**weights, **found}


class _Graph:
    """Each method adds nodes, and gives the name of their result. The weights stay outside, in `used`."""

    def __init__(self, weights: Arrays, rounded: bool) -> None:
        import onnx

        self._onnx, self._weights, self._rounded = onnx, weights, rounded
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self.used: dict[str, Vectors] = {}

    def node(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(self._onnx.helper.make_node(kind, names, [name := f"v{len(self._nodes)}"], **attributes))
        return name

    def _constant(self, value: ArrayLike) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        self._constants.append(self._onnx.numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def weight(self, name: str) -> str:
        tensor, self.used[name] = self._onnx.TensorProto, self._weights[name]
        outside = tensor(name=name, data_type=tensor.FLOAT, dims=self.used[name].shape, data_location=tensor.EXTERNAL)
        outside.external_data.add(key="location", value="given")
        self._constants.append(outside)
        return name

    def linear(self, states: str, name: str) -> str:
        if self._rounded and name != "heads":
            weight = self._weights[f"{name}.weight"]
            steps = abs(weight).max(axis=1) / _LEVELS
            whole, bias = np.round(weight.T / steps).astype(np.int8), self.weight(f"{name}.bias")
            return self.node("DynamicQuantizeMatMul", states, whole, steps, "", bias, domain=_CONTRIBUTED)
        return self.node("Gemm", states, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"), transB=1)

    def norm(self, states: str, change: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", self.node("Add", states, change), scale, shift, epsilon=EPSILON)

    def products(self, rows: str, others: str, scale: float = 1.0) -> str:
        return self.node("FusedMatMul", rows, others, transB=1, alpha=scale, domain=_CONTRIBUTED)

    def with_positions(self, rows: str, n: int, role: str) -> str:
        """A product with each offset, shifted row by row so that there is a column for each other token."""
        by_offset = self.products(rows, self.node("Gather", self.weight(f"{n}.{role}"), role, axis=1))
        flat = self.node("Slice", self.node("Reshape", by_offset, [HEADS, -1]), "first", "last", [1])
        return self.node("Slice", self.node("Reshape", flat, "skewed"), [0], "length", [2])

    def layer(self, states: str, n: int) -> str:
        qkv = self.node("Reshape", self.linear(states, f"{n}.qkv"), [-1, 3 * HEADS, WIDTH // HEADS])
        heads = self.node("Transpose", qkv, perm=[1, 0, 2])
        queries, keys, values = (self.node("Slice", heads, [at * HEADS], [(at + 1) * HEADS], [0]) for at in range(3))
        scores = self.node("Add", self.products(queries, keys, SCALE), self.with_positions(queries, n, "as_key"))
        scores = self.node(
            "Add", scores, self.node("Transpose", self.with_positions(keys, n, "as_query"), perm=[0, 2, 1])
        )
        attended = self.node("Transpose", self.node("MatMul", self.node("Softmax", scores), values), perm=[1, 0, 2])
        states = self.norm(states, self.linear(self.node("Reshape", attended, [-1, WIDTH]), f"{n}.out"), f"{n}.middle")
        inner = self.node("Gelu", self.linear(states, f"{n}.up"), domain=_CONTRIBUTED)
        return self.norm(states, self.linear(inner, f"{n}.down"), f"{n}.last")

    def whole(self) -> bytes:
        helper, states = self._onnx.helper, "states"
        for n in range(LAYERS):
            if n == FROZEN:
                states = self.node("Add", states, self.node("MatMul", "flags", self.weight("flags.weight")))
            states = self.layer(states, n)
        *inputs, output = (
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None)
            for name, kind in (_INPUTS | {self.linear(states, "heads"): np.float32}).items()
        )
        graph = helper.make_graph(self._nodes, "reader", inputs, [output], self._constants)
        sets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIBUTED, 1)]
        return bytes(helper.make_model(graph, opset_imports=sets, ir_version=9).SerializeToString())


class Encoder:
    """Threads can share one. If it is `rounded` it multiplies small integers: twice as fast, and less exact."""

    def __init__(self, base: Base, delta: Arrays, *, rounded: bool = False) -> None:
        import onnxruntime

        graph = _Graph({**merged(base.weights, delta), "flags.weight": delta["flags"]}, rounded)
        model, options = graph.whole(), onnxruntime.SessionOptions()
        given = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in graph.used.values()]
        options.add_external_initializers(list(graph.used), given)
        # The cores share out the texts instead.
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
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
