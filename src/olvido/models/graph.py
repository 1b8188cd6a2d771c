"""Putting a transformer's graph together for onnxruntime, where the hub has only its weights."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from olvido.records import Vectors

Arrays: TypeAlias = Mapping[str, Vectors]
_CONTRIBUTED = "com.microsoft"
_LEVELS = 64
"""Of a rounded weight, each side of zero. With more, sums overflow on processors that have AVX2 and no VNNI."""


class Graph:
    """Each method adds nodes, and gives the name of their result.

    A `rounded` graph multiplies small integers, which is twice as fast and less exact. It scales them by all that it
    is given at once, so it must be given one text at a time, or one text would leave a trace in another's result.
    """

    def __init__(self, weights: Arrays, epsilon: float, *, rounded: bool) -> None:
        import onnx

        self._onnx, self._weights, self._epsilon, self._rounded = onnx, weights, epsilon, rounded
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outside: dict[str, Vectors] = {}

    def node(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(self._onnx.helper.make_node(kind, names, [name := f"v{len(self._nodes)}"], **attributes))
        return name

    def _constant(self, value: ArrayLike) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        self._constants.append(self._onnx.numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def weight(self, name: str) -> str:
        tensor, array = self._onnx.TensorProto, self._outside.setdefault(name, self._weights[name])
        outside = tensor(name=name, data_type=tensor.FLOAT, dims=array.shape, data_location=tensor.EXTERNAL)
        outside.external_data.add(key="location", value="given")
        self._constants.append(outside)
        return name

    def linear(self, states: str, name: str, *, exact: bool = False) -> str:
        if self._rounded and not exact:
            weight = self._weights[f"{name}.weight"]
            steps = abs(weight).max(axis=1) / _LEVELS
            whole, bias = np.round(weight.T / steps).astype(np.int8), self.weight(f"{name}.bias")
            return self.node("DynamicQuantizeMatMul", states, whole, steps, "", bias, domain=_CONTRIBUTED)
        return self.node("Gemm", states, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"), transB=1)

    def norm(self, states: str, change: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", self.node("Add", states, change), scale, shift, epsilon=self._epsilon)

    def products(self, rows: str, others: str, scale: float = 1.0) -> str:
        return self.node("FusedMatMul", rows, others, transB=1, alpha=scale, domain=_CONTRIBUTED)

    def by_head(self, states: str, n: int, heads: int, width: int) -> list[str]:
        """The queries, keys and values of layer `n`."""
        qkv = self.node("Reshape", self.linear(states, f"{n}.qkv"), [-1, 3 * heads, width // heads])
        stacked = self.node("Transpose", qkv, perm=[1, 0, 2])
        return [self.node("Slice", stacked, [at * heads], [(at + 1) * heads], [0]) for at in range(3)]

    def rest_of_layer(self, states: str, scores: str, values: str, n: int, width: int) -> str:
        """All that follows the scores of attention."""
        attended = self.node("Transpose", self.node("MatMul", self.node("Softmax", scores), values), perm=[1, 0, 2])
        states = self.norm(states, self.linear(self.node("Reshape", attended, [-1, width]), f"{n}.out"), f"{n}.middle")
        inner = self.node("Gelu", self.linear(states, f"{n}.up"), domain=_CONTRIBUTED)
        return self.norm(states, self.linear(inner, f"{n}.down"), f"{n}.last")

    def session(self, inputs: Mapping[str, type], output: str) -> Any:
        """It runs on one thread, and threads can share it. The cores share out the texts instead."""
        import onnxruntime

        helper = self._onnx.helper
        *given, result = (
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None)
            for name, kind in {**inputs, output: np.float32}.items()
        )
        graph = helper.make_graph(self._nodes, "encoder", given, [result], self._constants)
        sets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIBUTED, 1)]
        model = helper.make_model(graph, opset_imports=sets, ir_version=9).SerializeToString()
        options = onnxruntime.SessionOptions()
        weights = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in self._outside.values()]
        options.add_external_initializers(list(self._outside), weights)
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
