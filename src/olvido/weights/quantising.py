"""Round-to-nearest quantisation, simulated in the model's own precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from olvido.models.packing import decoder_layers

GROUP = 32


def rounded(weight: torch.Tensor, bits: int) -> torch.Tensor:
    """Each run of 32 inputs of an output is rounded to 2^bits even steps between its least and greatest value."""
    groups = weight.float().reshape(-1, GROUP if weight.shape[1] % GROUP == 0 else weight.shape[1])
    low = groups.amin(1, keepdim=True)
    step = ((groups.amax(1, keepdim=True) - low) / (2**bits - 1)).clamp_min(1e-12)
    coarse: torch.Tensor = ((groups - low) / step).round() * step + low
    return coarse.reshape(weight.shape).to(weight.dtype)


@contextmanager
def quantised(model: Any, bits: int) -> Iterator[None]:
    """Every matrix of the model's blocks is as it would be after merging any adapter into it and quantising."""
    originals = []
    modules = dict(decoder_layers(model)[1].named_modules())
    try:
        for name, module in modules.items():
            if not isinstance(module, torch.nn.Linear | Conv1D) or "lora_" in name:
                continue
            wrapper = modules[name.removesuffix(".base_layer")]
            weight = module.weight.data
            with torch.no_grad():
                delta = sum(map(wrapper.get_delta_weight, wrapper.active_adapters)) if wrapper is not module else 0
            merged = weight + delta
            coarse = rounded(merged.T, bits).T if isinstance(module, Conv1D) else rounded(merged, bits)
            originals.append((module, weight))
            module.weight.data = (coarse - delta).to(weight.dtype).contiguous()
        yield
    finally:
        for module, weight in originals:
            module.weight.data = weight
