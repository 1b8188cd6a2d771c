"""The encoder of `models/encoder.py` in torch, with its delta as the only parameters, and their optimiser."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from olvido.language.readers.local.windows import Window
from olvido.models.deberta import EPSILON, FLAGS, FROZEN, HEADS, LAYERS, LINEAR, SCALE, WIDTH, Base, distances

RANK = 16
_MOMENTUM = 0.9


def new_delta(base: Base, heads: int, seed: int) -> dict[str, Tensor]:
    """One that changes nothing yet. Each matrix gains the product of two thin ones, as in LoRA."""
    random = torch.Generator().manual_seed(seed)
    delta = {
        "flags": torch.zeros(FLAGS, WIDTH),
        "heads.weight": 0.01 * torch.randn(heads, WIDTH, generator=random),
        "heads.bias": torch.full([heads], -1.0),
    }
    for name, weight in base.weights.items():
        layer, _, rest = name.partition(".")
        if layer.isdigit() and int(layer) >= FROZEN:
            if weight.ndim == 1:
                delta[name] = torch.zeros(len(weight))
            elif (part := rest.removesuffix(".weight")) in LINEAR:
                rank, (outputs, inputs) = RANK * (2 if part == "qkv" else 1), weight.shape
                delta[f"{layer}.{part}.a"] = torch.randn(rank, inputs, generator=random) / inputs**0.5
                delta[f"{layer}.{part}.b"] = torch.zeros(outputs, rank)
    return {name: tensor.requires_grad_() for name, tensor in delta.items()}


def _by_offset(products: Tensor) -> Tensor:
    *leading, length, width = products.shape
    shifted = products.flatten(-2)[..., length - 1 : length - 1 + length * (width - 1)]
    return shifted.view(*leading, length, width - 1)[..., :length]


class Network:
    """Its products are in `precision`, and all else in float32. bfloat16 is several times faster where it is native."""

    def __init__(self, base: Base, delta: dict[str, Tensor], precision: torch.dtype = torch.float32) -> None:
        self._base, self.delta, self._precision = base, delta, precision
        self._fixed = {
            name: torch.from_numpy(weight).to(precision if weight.ndim > 1 else torch.float32)
            for name, weight in base.weights.items()
        }

    def _weight(self, name: str) -> Tensor:
        return self._fixed[name] + self.delta[name] if name in self.delta else self._fixed[name]

    def _linear(self, states: Tensor, name: str) -> Tensor:
        states, bias = states.to(self._precision), self._weight(f"{name}.bias").to(self._precision)
        product = functional.linear(states, self._fixed[f"{name}.weight"], bias)
        if f"{name}.a" in self.delta:
            a, b = (self.delta[f"{name}.{part}"].to(self._precision) for part in "ab")
            product.addmm_(states @ a.T, b.T)
        return product

    def _norm(self, states: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            states, [WIDTH], self._weight(f"{name}.weight"), self._weight(f"{name}.bias"), EPSILON
        )

    def __call__(self, windows: Sequence[Window]) -> Tensor:
        """A row for each judged line of each window: the mean of its tokens' outputs."""
        count, length = len(windows), max(len(window.ids) for window in windows)
        ids, flags = (np.stack([np.pad(w[field], (0, length - len(w.ids))) for w in windows]) for field in (0, 1))
        bits = torch.from_numpy(np.unpackbits(flags.reshape(-1, 1), 1, FLAGS, "little")).float()
        states = torch.from_numpy(self._base.embedded(ids.reshape(-1)))
        padding = torch.from_numpy(ids == 0)[:, None, None, :].to(self._precision) * -1e4
        as_key, as_query = map(torch.from_numpy, distances(length))
        for n in range(LAYERS):
            if n == FROZEN:
                states = states + bits @ self.delta["flags"]
            qkv = self._linear(states, f"{n}.qkv").view(count, length, 3, HEADS, -1)
            queries, keys, values = qkv.permute(2, 0, 3, 1, 4).contiguous()
            scores = (queries * SCALE) @ keys.mT
            scores += _by_offset(queries @ self._fixed[f"{n}.as_key"][:, as_key].mT)
            scores += _by_offset(keys @ self._fixed[f"{n}.as_query"][:, as_query].mT).mT
            scores += padding
            attended = (scores.softmax(-1) @ values).transpose(1, 2).reshape(-1, WIDTH)
            states = self._norm(states + self._linear(attended, f"{n}.out"), f"{n}.middle")
            inner = functional.gelu(self._linear(states, f"{n}.up"))
            states = self._norm(states + self._linear(inner, f"{n}.down"), f"{n}.last")
        outputs = functional.linear(states, self.delta["heads.weight"], self.delta["heads.bias"])
        spans = [(row * length + a, row * length + b) for row, window in enumerate(windows) for a, b in window.spans]
        return torch.stack([outputs[start:end].mean(0) for start, end in spans])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Its singular values brought near 1, by five Newton-Schulz steps."""
    if tall := len(matrix) > matrix.shape[1]:
        matrix = matrix.T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.T if tall else matrix


class Optimiser:
    """Muon for the thin matrices, which learns faster here than Adam, and Adam for the rest.

    torch's own Muon works in bfloat16, which is slow on most processors.
    """

    def __init__(self, delta: dict[str, Tensor]) -> None:
        self._delta = delta
        self.state = {f"{n}.{kind}": torch.zeros_like(t) for n, t in delta.items() for kind in ("mean", "square")}

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], rate: float, number: int) -> None:
        """`number` counts from 1."""
        for (name, tensor), gradient in zip(self._delta.items(), gradients, strict=True):
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - _MOMENTUM)
            if name.endswith((".a", ".b")):
                tensor -= rate * 0.2 * max(tensor.shape) ** 0.5 * _orthogonal(gradient.lerp(mean, _MOMENTUM))
            else:
                square = self.state[f"{name}.square"].lerp_(gradient**2, 0.02) / (1 - 0.98**number)
                tensor -= (
                    rate * (2 if name == "flags" else 0.5) * mean / (1 - _MOMENTUM**number) / (square.sqrt() + 1e-8)
                )
