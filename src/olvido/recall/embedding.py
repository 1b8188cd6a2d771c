"""A store's embedder: its output checked, and its identity matched against the one that filled the store."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from olvido.errors import InputError, ModelError, OlvidoError, StoreError
from olvido.recall import embedders, fitted
from olvido.recall.embedders import Embedder
from olvido.records import Vectors
from olvido.store.protocol import Store
from olvido.store.vectors import absent, packed

_SETTING = "embedder"
_PROBE = "Which embedder turned this sentence into numbers?"
_ASKED = (
    ("where do I live?", "I live in a small flat near the harbour."),
    ("what am I allergic to?", "I am allergic to shellfish."),
    ("when is the dentist appointment?", "My dentist appointment moved to Friday."),
    ("what car do I drive?", "We bought a used electric hatchback."),
    ("how is my Italian going?", "I have been taking Italian lessons since spring."),
    ("who is my manager?", "My new manager wants weekly reports."),
    ("what sport do I play?", "I play badminton on Tuesdays."),
    ("how much is the loan?", "There is 4,000 left on the loan."),
)
"""Questions with their answers. Each question is unrelated to the other answers."""
_UNRELATED, _RELATED = 0.064, 0.52
"""The default embedder's mean cosines for those."""


class Scale(NamedTuple):
    """Turns an embedder's cosines into the default one's, for which recall's weights and thresholds were fitted.

    `family` names the sorters that fit its vectors.
    """

    family: str
    slope: float = 1
    shift: float = 0

    def __call__(self, cosines: Any) -> Any:
        return (
            cosines if (self.slope, self.shift) == (1, 0) else np.float32(self.slope) * cosines + np.float32(self.shift)
        )


class Embedding:
    """An embedder is known by its `name` attribute or, without one, by its vector for a fixed sentence."""

    def __init__(self, store: Store, embedder: Embedder | str | None) -> None:
        self._store = store
        self._matched: tuple[str, int | None] | None = None
        self._dimensions: int | None = None
        if embedder is None:
            name = json.loads(store.setting(_SETTING) or "{}").get("name") or ""
            embedder = name if embedders.is_built_in(name) else embedders.MiniLM.name
        self._embedder = embedders.by_name(embedder) if isinstance(embedder, str) else embedder
        if not callable(self._embedder):
            raise InputError("embedder must be a callable from a list of strings to a 2-D float array.")

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, one row a text."""
        vectors = self._embed(texts)
        self._dimensions = vectors.shape[1]
        return vectors

    def stored(self, texts: Sequence[str], wanted: Sequence[bool]) -> list[bytes]:
        """The vector of each text as a row holds it. Those that are not `wanted` are not embedded."""
        chosen = list(compress(texts, wanted)) or texts[:1]
        found = iter(map(packed, self(chosen)) if chosen else ())
        return [next(found) if each else absent(self._dimensions or 0) for each in wanted]

    def _embed(self, texts: Sequence[str]) -> Vectors:
        try:
            vectors = np.array(self._embedder(list(texts)), dtype=np.float32)
        except OlvidoError:
            raise
        except Exception as error:
            failure = type(error).__name__
        else:
            if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
                raise ModelError(f"The embedder returned shape {vectors.shape} for {len(texts)} texts, not a row each.")
            if not np.isfinite(vectors).all():
                raise ModelError("The embedder returned NaN or infinity.")
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
            return vectors
        # Raised out here and unchained, since the embedder's own message may quote the text.
        raise ModelError(f"The embedder raised {failure}. Call it directly to see why.")

    @cached_property
    def _identity(self) -> dict[str, Any]:
        if isinstance(name := getattr(self._embedder, "name", None), str):
            return {"name": name}
        # A look-up table of ready-made vectors has none for the probe; then only the size is compared.
        with suppress(ModelError):
            return {"probe": self._embed([_PROBE])[0].round(4).tolist()}
        return {}

    @property
    def english_only(self) -> bool:
        return self._identity.get("name") == embedders.MiniLM.name

    @cached_property
    def scale(self) -> Scale:
        """Any embedder but the default is measured on a few fixed sentences, once."""
        if (
            family := embedders.FAMILIES.get(self._identity.get("name", ""), fitted.WORDS_ONLY)
        ) != embedders.MiniLM.name:
            with suppress(ModelError):
                unrelated, related = self.cosines_of_probes()
                if related - unrelated > 0.02:
                    slope = (_RELATED - _UNRELATED) / (related - unrelated)
                    return Scale(family, slope, _UNRELATED - slope * unrelated)
        return Scale(family)

    def cosines_of_probes(self) -> tuple[float, float]:
        vectors = self._embed([text for pair in _ASKED for text in pair])
        cosines = vectors[::2] @ vectors[1::2].T
        return float(cosines[~np.eye(len(_ASKED), dtype=np.bool_)].mean()), float(cosines.diagonal().mean())

    def check(self) -> None:
        """Refuse an embedder other than the store's. Called in each transaction that uses its vectors."""
        self._check(self._store.setting(_SETTING))

    def _check(self, setting: str | None) -> None:
        if setting and (setting, self._dimensions) != self._matched:
            self._compare(json.loads(setting))
            self._matched = setting, self._dimensions

    def _compare(self, stored: dict[str, Any]) -> None:
        ours, theirs = self._identity.get("probe"), stored.get("probe")
        same = self._identity.get("name") == stored.get("name") and self._dimensions in (None, stored["dimensions"])
        if same and ours and theirs:
            same = len(ours) == len(theirs) and np.allclose(ours, theirs, atol=0.02)
        if not same:
            raise StoreError(
                f"This store was filled by another embedder ({stored.get('name', 'a custom one')}, "
                f"{stored['dimensions']} dimensions). Open it with that one, or change over with "
                "`olvido reembed --embedder NAME` or Memory.reembed(embedder)."
            )

    def adopt(self, *, replace: bool = False) -> None:
        """In a transaction that writes vectors: become the store's embedder if it has none, or check."""
        if not (known := self._store.setting(_SETTING)) and self._dimensions:
            # Another user's first write may be about to choose one.
            self._store.take_turn(_SETTING)
            known = self._store.setting(_SETTING)
        if known and not replace:
            self._check(known)
        elif replace or self._dimensions:
            # A store with no vectors has no embedder, and takes the next that writes.
            identity = json.dumps(self._identity | {"dimensions": self._dimensions}) if self._dimensions else ""
            self._store.set_setting(_SETTING, identity)
