"""Many token sequences as one: a prefix tree under an attention mask, with no padding and no prefix run twice."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch

from olvido.errors import ModelError

MAX_PACK = 448
"""Attention grows with the square of a pack's length. At this size it is still a small part of the work."""

# What an architecture raises when it cannot take a mask, positions or a cache in this form.
UNSUPPORTED = (AssertionError, AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)


class Pack:
    """`paths[i]` lists the nodes that spell sequence i."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.paths: list[list[int]] = []
        self._children: dict[tuple[int, int], int] = {}

    def add(self, sequence: Sequence[int]) -> None:
        path, node = [], -1
        for token in sequence:
            node = self._children.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
            path.append(node)
        self.paths.append(path)

    def inputs(self, model: Any) -> dict[str, torch.Tensor]:
        """The arguments under which each node attends to its ancestors alone, at its own depth."""
        size = len(self.tokens)
        visible, depth = np.eye(size, dtype=bool), [0] * size
        for (parent, _), node in self._children.items():
            if parent >= 0:
                visible[node] |= visible[parent]
                depth[node] = depth[parent] + 1
        return {
            "input_ids": torch.tensor([self.tokens], device=model.device),
            "position_ids": torch.tensor([depth], device=model.device),
            "attention_mask": additive(torch.from_numpy(visible).to(model.device), model.dtype)[None, None],
        }


def additive(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


def same_logits(found: torch.Tensor, plain: torch.Tensor, dtype: torch.dtype) -> bool:
    """But for rounding. In bfloat16 that can move a single logit by a half, so there the whole is compared."""
    found, plain = found.float(), plain.float()
    if dtype == torch.float32:
        return torch.allclose(found, plain, atol=2e-3)
    return bool((found - plain).std(-1).mean() < 0.05 * plain.std(-1).mean())


def packs(sequences: Sequence[Sequence[int]]) -> Iterator[tuple[slice, Pack]]:
    """The sequences in order, each pack with the slice of them that it holds."""
    start, pack = 0, Pack()
    for number, sequence in enumerate(sequences):
        if pack.paths and len(pack.tokens) + len(sequence) > MAX_PACK:
            yield slice(start, number), pack
            start, pack = number, Pack()
        pack.add(sequence)
    if pack.paths:
        yield slice(start, len(sequences)), pack


def longest_packable(model: Any) -> int:
    """A pack's mask replaces the model's own, so it is right only within any sliding window or chunk."""
    config = model.config.get_text_config()
    spans = (getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size", "window_size"))
    return min(filter(None, spans), default=2**31)


def decoder_layers(model: Any) -> tuple[str, torch.nn.ModuleList]:
    """The model's stack of blocks, and its name."""
    depth = model.config.get_text_config().num_hidden_layers
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == depth:
            return name, module
    raise ModelError(f"{type(model).__name__} has no list of decoder layers to put an adapter on.")


@contextmanager
def logits_only_at(model: Any, nodes: torch.Tensor) -> Iterator[None]:
    """Have the model's logits be those of these nodes, in this order. What it does to logits afterwards still applies.

    No attention follows the last MLP, so that too is left out everywhere else.
    """
    size = 0

    def gather(_: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        nonlocal size
        size = args[0].shape[1]
        return (args[0][:, nodes], *args[1:])

    def scatter(_: Any, args: tuple[Any, ...], output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(1, size, output.shape[2]).index_copy(1, distinct, output[:, first])

    # Two sequences can end at one node, whose gradient must not be counted twice.
    distinct, first = (torch.from_numpy(a).to(nodes.device) for a in np.unique(nodes.cpu().numpy(), return_index=True))
    with model.get_output_embeddings().register_forward_pre_hook(gather), ExitStack() as hooks:
        if mlp := getattr(decoder_layers(model)[1][-1], "mlp", None):
            hooks.enter_context(mlp.register_forward_pre_hook(gather))
            hooks.enter_context(mlp.register_forward_hook(scatter))
        yield


class _Reached(Exception):
    """Ends a forward pass early."""


def inputs_of(model: Any, pack: Pack, modules: Sequence[torch.nn.Module]) -> list[torch.Tensor]:
    """What each of these modules is given at every node. The pass stops at the last of them to be called."""
    found: dict[torch.nn.Module, torch.Tensor] = {}

    def capture(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        found[module] = (args[0] if args else kwargs["hidden_states"])[0]
        if len(found) == len(set(modules)):
            raise _Reached

    with ExitStack() as hooks, torch.no_grad(), suppress(_Reached):
        for module in set(modules):
            hooks.enter_context(module.register_forward_pre_hook(capture, with_kwargs=True))
        model(**pack.inputs(model), use_cache=False)
    return [found[module] for module in modules]
