"""Generation for many prompts at once: packed prefill, a cache that is never copied, and rows that leave when done."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer

from olvido.models.kv import PrefixCache
from olvido.models.packing import UNSUPPORTED, additive, logits_only_at, longest_packable, packs, same_logits

MAX_BATCH = 96
MAX_BATCH_TOKENS = 24_000
_ATTENTION = "olvido_one_token"

Prompts = Sequence[Sequence[int]]
Picker = Callable[[torch.Tensor], torch.Tensor]
"""From logits to tokens."""
Watcher = Callable[[Sequence[int]], None]
"""Told before each forward pass which prompts it computes a next token for, in order."""


class _Roomy(DynamicLayer):  # type: ignore[misc]
    """A layer's keys and values with room after them, which `DynamicLayer` would make by copying, at every token."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, filled: int) -> None:
        super().__init__()
        self.keys, self.values, self.filled, self.is_initialized = keys, values, filled, True

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys[:, :, self.filled], self.values[:, :, self.filled] = keys[:, :, 0], values[:, :, 0]
        self.filled += 1
        return self.keys[:, :, : self.filled], self.values[:, :, : self.filled]

    def get_seq_length(self) -> int:
        return self.filled


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, **options: Any
) -> tuple[torch.Tensor, None]:
    """One new token a row. Heads that share keys are queried together, so that keys are not repeated for each."""
    rows, heads, _, width = query.shape
    grouped = query.reshape(rows, key.shape[1], -1, width)
    output = torch.nn.functional.scaled_dot_product_attention(grouped, key, value, mask, scale=options.get("scaling"))
    return output.reshape(rows, 1, heads, -1), None


@contextmanager
def _one_token_attention(model: Any) -> Iterator[None]:
    transformers.AttentionInterface.register(_ATTENTION, _attend)
    usual, model.config._attn_implementation = model.config._attn_implementation, _ATTENTION
    try:
        yield
    finally:
        model.config._attn_implementation = usual


class _Packed:
    """The state of one batch. `logits` are those of each row's next token."""

    def __init__(self, model: Any, prompts: Prompts, room: int, watch: Watcher) -> None:
        self._model, self._watch = model, watch
        self.rows = list(range(len(prompts)))
        self._positions = torch.tensor([len(prompt) for prompt in prompts], device=model.device)
        width = int(self._positions.max())
        visible = torch.arange(width + room, device=model.device) >= width - self._positions[:, None]
        self._mask = additive(visible, model.dtype)
        self._cache = DynamicCache()
        logits = []
        for part, pack in packs(prompts):
            watch(self.rows[part])
            cache = DynamicCache()
            with logits_only_at(model, torch.tensor([path[-1] for path in pack.paths], device=model.device)):
                logits.append(model(**pack.inputs(model), cache=cache, use_cache=True).logits[0])
            nodes = torch.tensor([[0] * (width - len(path)) + path for path in pack.paths], device=model.device)
            for number, layer in enumerate(cache.layers):
                if part.start == 0:
                    empty = (t.new_empty(len(prompts), t.shape[1], width + room, t.shape[3]) for t in _kv(layer))
                    self._cache.layers.append(_Roomy(next(empty), next(empty), width))
                for whole, packed in zip(_kv(self._cache.layers[number]), _kv(layer), strict=True):
                    whole[part, :, :width] = packed[0][:, nodes].transpose(0, 1)
        self.logits = torch.cat(logits)

    def keep(self, places: list[int]) -> None:
        self.rows = [self.rows[place] for place in places]
        self._positions, self._mask = self._positions[places], self._mask[places]
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[places], layer.values[places]

    def feed(self, tokens: torch.Tensor) -> None:
        self._watch(self.rows)
        mask = self._mask[:, None, None, : self._cache.get_seq_length() + 1]
        inputs = {"input_ids": tokens[:, None], "position_ids": self._positions[:, None], "attention_mask": mask}
        with _one_token_attention(self._model):
            self.logits = self._model(**inputs, cache=self._cache, use_cache=True).logits[:, 0]
        self._positions = self._positions + 1


def _kv(layer: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return layer.keys, layer.values


def _unwatched(rows: Sequence[int]) -> None:
    """The default `Watcher`."""


@torch.no_grad()
def can_pack(model: Any) -> bool:
    """Whether this path gives the model's own logits. Recurrent layers and position biases, for two, do not."""
    prompts = [[5, 9, 7, 3, 8, 4], [5, 9, 2, 6]]
    try:
        batch = _Packed(model, [prompt[:-1] for prompt in prompts], 1, _unwatched)
        batch.feed(torch.tensor([prompt[-1] for prompt in prompts], device=model.device))
    except UNSUPPORTED:
        return False
    plain = [model(input_ids=torch.tensor([p], device=model.device), use_cache=False).logits[0, -1] for p in prompts]
    return same_logits(batch.logits, torch.stack(plain), model.dtype)


def fits(model: Any, prompts: Prompts, limit: int) -> bool:
    return max(map(len, prompts), default=0) + limit <= longest_packable(model)


def _batches(prompts: Prompts, limit: int) -> Iterator[list[int]]:
    """Prompts of like length go together, and within a batch those that begin alike."""
    batch: list[int] = []
    for number in sorted(range(len(prompts)), key=lambda i: len(prompts[i])):
        if batch and (len(batch) == MAX_BATCH or (len(batch) + 1) * (len(prompts[number]) + limit) > MAX_BATCH_TOKENS):
            yield sorted(batch, key=lambda i: tuple(prompts[i]))
            batch = []
        batch.append(number)
    if batch:
        yield sorted(batch, key=lambda i: tuple(prompts[i]))


@torch.no_grad()
def generate(
    model: Any, prompts: Prompts, limit: int, ends: Collection[int], pick: Picker, watch: Watcher | None = None
) -> list[list[int]]:
    """Up to `limit` new tokens for each prompt, with the one that ended it."""
    written: list[list[int]] = [[] for _ in prompts]
    for numbers in _batches(prompts, limit):

        def tell(rows: Sequence[int], numbers: list[int] = numbers) -> None:
            (watch or _unwatched)([numbers[row] for row in rows])

        batch = _Packed(model, [prompts[number] for number in numbers], limit, tell)
        for left in reversed(range(limit)):
            tokens, going = pick(batch.logits), []
            for place, token in enumerate(tokens.tolist()):
                reply = written[numbers[batch.rows[place]]]
                if not (reply and reply[-1] in ends):
                    reply.append(token)
                    going += [] if token in ends else [place]
            if not (going and left):
                break
            # Dropping rows copies the cache, so it waits until that pays.
            if len(going) <= 0.75 * len(batch.rows):
                batch.keep(going)
                tokens = tokens[going]
            batch.feed(tokens)
    return written


def one_by_one(
    model: Any, prompts: Prompts, limit: int, ends: Collection[int], pick: Picker, watch: Watcher | None = None
) -> list[list[int]]:
    """`generate` for a model that cannot be packed."""
    written: list[list[int]] = []

    def next_token(logits: torch.Tensor) -> int | None:
        written[-1].append(token := int(pick(logits[None])[0]))
        return None if token in ends else token

    for number, prompt in enumerate(prompts):
        (watch or _unwatched)([number])
        written.append([])
        cache = PrefixCache(model)
        try:
            cache.generate(prompt, limit, next_token)
        finally:
            cache.wipe()
    return written
