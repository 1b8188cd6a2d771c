"""A KV cache that cannot disagree with its transcript. Usable alone, round any transformers model."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from olvido.errors import InputError


def parameters_identity(parameters: Iterator[torch.Tensor]) -> Hashable:
    """Changes when a parameter is replaced or written to.

    Writes through `.data` bypass torch's version counter, so a few values of each tensor are read too.
    """
    return tuple(
        (p.data_ptr(), p._version, *p.detach().reshape(-1)[:: max(1, p.numel() // 3)].tolist()) for p in parameters
    )


def weights_identity(model: Any) -> Hashable:
    """The model's parameters, and which PEFT adapters are switched on at what scale."""
    switches = tuple(
        (tuple(layer.active_adapters), layer.disable_adapters, repr(getattr(layer, "scaling", None)))
        for layer in model.modules()
        if hasattr(layer, "base_layer")
    )
    return parameters_identity(model.parameters()), switches


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(one), len(other)))


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    """Every tensor of a cache, whatever its layers call them."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
    elif hasattr(value, "get_seq_length"):
        yield from _tensors(vars(value))


def _size(cache: Any) -> int:
    return sum(tensor.untyped_storage().nbytes() for tensor in _tensors(cache))


def _zero(cache: Any) -> None:
    # A sliding window is a view into a larger buffer: the whole buffer is wiped.
    for tensor in _tensors(cache):
        if tensor.dim() > 1:
            tensor.new_empty(0).set_(tensor.untyped_storage()).zero_()


@dataclass(frozen=True, slots=True)
class _Snapshot:
    length: int
    cache: Any


class PrefixCache:
    """Keeps the tokens and the weights' identity beside a model's cache, and checks both on every call.

    Pass the whole transcript to `feed` each time. The longest prefix that is still valid is reused: by
    cropping when every layer is a plain `DynamicLayer`, where that is exact, and otherwise from the latest
    snapshot or a new prefill. What is dropped is overwritten with zeros.

    Args:
        model: Any transformers causal language model.
        make_cache: Builds an empty transformers cache. By default the model makes its own.
        identity: Returns a value that changes whenever the weights do. The default looks at the model's parameters and
            at which PEFT adapters are switched on.
        max_snapshot_bytes: The most RAM for snapshots. The oldest are dropped first.

    Attributes:
        reused: How many tokens `feed` has taken from the cache, in total.
        computed: How many tokens have been run through the model, in total.
    """

    def __init__(
        self,
        model: Any,
        *,
        make_cache: Callable[[], Any] | None = None,
        identity: Callable[[], Hashable] | None = None,
        max_snapshot_bytes: int = 512 * 2**20,
    ) -> None:
        self._model = model
        self._make_cache = make_cache
        self._identity = identity or (lambda: weights_identity(model))
        self._max_snapshot_bytes = max_snapshot_bytes
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model
        accepted = inspect.signature(inner.forward).parameters
        self._argument = next((n for n in ("cache", "cache_params") if n in accepted), "past_key_values")
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}
        self._cache: Any = None
        self._tokens: list[int] = []
        self._weights: Hashable = None
        self._snapshots: list[_Snapshot] = []
        self._chunks: bool | None = None
        self.reused = 0
        """Tokens that `feed` took from the cache, in total."""
        self.computed = 0
        """Tokens that were run through the model, in total."""

    @property
    def tokens(self) -> tuple[int, ...]:
        """Exactly what the cache has attended to."""
        return tuple(self._tokens)

    @property
    def nbytes(self) -> int:
        """How many bytes the cache and its snapshots take."""
        return _size(self._cache) + sum(_size(snapshot.cache) for snapshot in self._snapshots)

    def tensors(self) -> list[torch.Tensor]:
        """The live state, for audits."""
        return list(_tensors(self._cache))

    @torch.no_grad()
    def feed(self, tokens: Sequence[int]) -> torch.Tensor:
        """The logits of the token that follows `tokens`.

        Args:
            tokens: The whole transcript, and not only what is new.
        """
        if not len(tokens):
            raise InputError("feed needs at least one token.")
        weights = self._identity()
        if weights != self._weights:
            self.wipe()
            self._weights = weights
        self.keep(tokens[:-1])
        self.reused += len(self._tokens)
        new = tokens[len(self._tokens) :]
        one_by_one = self._tokens and len(new) > 1 and not self._continues_in_chunks(tokens)
        for chunk in ([token] for token in new) if one_by_one else [new]:
            logits = self._run(chunk)
        self.mark()
        return logits

    def generate(
        self, tokens: Sequence[int], max_new_tokens: int, pick: Callable[[torch.Tensor], int | None]
    ) -> list[int]:
        """Continue a transcript. Returns the new tokens.

        Args:
            tokens: The whole transcript.
            max_new_tokens: The most tokens to add.
            pick: Chooses each token from its logits, or returns None to stop.
        """
        new: list[int] = []
        while len(new) < max_new_tokens:
            token = pick(self._run(new[-1:]) if new else self.feed(tokens))
            if token is None:
                break
            new.append(token)
        return new

    @torch.no_grad()
    def keep(self, tokens: Sequence[int]) -> None:
        """Drop whatever is not a prefix of `tokens`. Runs no model: this is all that an abort costs.

        Args:
            tokens: The transcript to go back to.
        """
        length = common_prefix(self._tokens, tokens)
        if length == len(self._tokens):
            return
        while self._snapshots and self._snapshots[-1].length > length:
            _zero(self._snapshots.pop().cache)
        if length and self._croppable():
            for layer in self._cache.layers:
                if layer.get_seq_length():
                    # `crop` leaves a view, from whose storage the tail could be read back.
                    layer.keys[..., length:, :] = 0
                    layer.values[..., length:, :] = 0
            self._cache.crop(length - len(self._tokens))
        else:
            _zero(self._cache)
            self._cache, length = None, 0
            if self._snapshots:
                self._cache, length = copy.deepcopy(self._snapshots[-1].cache), self._snapshots[-1].length
        del self._tokens[length:]

    def mark(self) -> None:
        """Make this point cheap to return to. `feed` does so itself; a croppable cache needs no marks."""
        if self._cache is None or self._croppable():
            return
        if self._snapshots and self._snapshots[-1].length == len(self._tokens):
            return
        self._snapshots.append(_Snapshot(len(self._tokens), copy.deepcopy(self._cache)))
        while sum(_size(snapshot.cache) for snapshot in self._snapshots) > self._max_snapshot_bytes:
            _zero(self._snapshots.pop(0).cache)

    def wipe(self) -> None:
        """Overwrite the cache and its snapshots with zeros, and empty it."""
        for cache in (self._cache, *(snapshot.cache for snapshot in self._snapshots)):
            _zero(cache)
        self._cache, self._tokens, self._snapshots = None, [], []

    def _continues_in_chunks(self, sample: Sequence[int]) -> bool:
        """Some recurrent layers, such as Mamba's, silently start from an empty state when given several tokens.

        Whether this model does is found out once, by running a few tokens both ways.
        """
        if self._chunks is None:
            self._chunks = True
            if any(hasattr(layer, "recurrent_states") for layer in getattr(self._cache, "layers", ())):
                start, rest = [*sample[:3]], [*sample[-2:]]
                whole = PrefixCache(self._model, make_cache=self._make_cache)
                steps = PrefixCache(self._model, make_cache=self._make_cache)
                chunked = [whole._run(chunk) for chunk in (start, rest)][-1].float()
                stepped = [steps._run(chunk) for chunk in (start, rest[:1], rest[1:])][-1].float()
                self._chunks = bool((chunked - stepped).abs().max() <= 1e-4 * stepped.abs().max())
                whole.wipe()
                steps.wipe()
        return self._chunks

    def _croppable(self) -> bool:
        # Subclasses claim `is_croppable` too, and then give wrong logits with no error.
        layers = getattr(self._cache, "layers", ())
        return bool(layers) and all(type(layer) is DynamicLayer for layer in layers)

    @torch.no_grad()
    def _run(self, tokens: Sequence[int]) -> torch.Tensor:
        if self._cache is None and self._make_cache:
            self._cache = self._make_cache()
        ids = torch.tensor([list(tokens)], device=self._model.device)
        try:
            output = self._model(input_ids=ids, use_cache=True, **{self._argument: self._cache}, **self._options)
        except BaseException:
            # Some layers have taken the new tokens and some have not.
            self.wipe()
            raise
        self._cache = getattr(output, self._argument)
        self._tokens += tokens
        self.computed += len(tokens)
        logits: torch.Tensor = output.logits[0, -1]
        return logits
