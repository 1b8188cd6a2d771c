"""The embedders that come with Olvido. Any callable from a list of strings to a 2-D array also serves."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import regex
from numpy.typing import ArrayLike

from olvido.errors import InputError, MissingExtraError, ModelError
from olvido.extras import silence_telemetry
from olvido.language.terms import words
from olvido.models import downloads
from olvido.models.bert import Bert, on_all_cores
from olvido.models.pretrained import Pretrained
from olvido.records import Vectors

Embedder: TypeAlias = Callable[[list[str]], ArrayLike]

MULTILINGUAL = Pretrained(*downloads.MULTILINGUAL)
_ST_PREFIX = "sentence-transformers:"
_DIMENSIONS = 384
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")


class MiniLM:
    """all-MiniLM-L6-v2, quantised, on onnxruntime: 23 MB, fetched on first use, and no torch."""

    name = "minilm"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def __call__(self, texts: list[str]) -> Vectors:
        with self._lock:
            self._loaded = self._loaded or _load_minilm()
        # One text a run: the model quantises activations per batch, so a vector would otherwise carry a
        # trace of the texts that it was embedded with. The cores share out the texts instead.
        return np.array(on_all_cores(partial(_embed, *self._loaded), texts), dtype=np.float32)


def _embed(session: Any, tokenizer: Any, text: str) -> Any:
    if not text.isascii() and len(_OTHER_SCRIPT.findall(text)) > len(_LATIN.findall(text)):
        return _by_spelling(text)
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return session.run(None, feed)[0][0].mean(axis=0)


def _by_spelling(text: str) -> Vectors:
    """For scripts that the model cannot read, and in which it finds all texts alike: hashed runs of characters."""
    vector = np.zeros(_DIMENSIONS, np.float32)
    for word in words(text):
        for start in range(max(1, len(word) - 2)):
            bits = hashlib.shake_128(word[start : start + 3].encode()).digest(_DIMENSIONS // 8)
            vector += np.unpackbits(np.frombuffer(bits, np.uint8)) - np.float32(0.5)
    return vector


def _load_minilm() -> tuple[Any, Any]:
    silence_telemetry()
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(downloads.EMBEDDER.path("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    # A sentence is too small to gain from more.
    options.intra_op_num_threads = 1
    model = str(downloads.EMBEDDER.path("onnx/model_quantized.onnx"))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]), tokenizer


class Multilingual:
    """paraphrase-multilingual-MiniLM-L12-v2 on onnxruntime: 50 languages, 480 MB fetched on first use, and no torch."""

    name = "multilingual"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._model: Bert | None = None

    def __call__(self, texts: list[str]) -> Vectors:
        with self._lock:
            folder = os.environ.get("OLVIDO_MULTILINGUAL_MODEL")
            self._model = self._model or Bert(MULTILINGUAL, Path(folder) if folder else None, 256, rounded=False)
        return np.array(on_all_cores(self._model, texts), dtype=np.float32)


class SentenceTransformer:
    """Any sentence-transformers model, loaded on first use."""

    def __init__(self, model: str) -> None:
        self.name = _ST_PREFIX + model
        self._model: Any = None

    def __call__(self, texts: list[str]) -> ArrayLike:
        if self._model is None:
            silence_telemetry()
            try:
                import sentence_transformers
            except ImportError:
                raise MissingExtraError(f"The embedder {self.name} needs: pip install sentence-transformers") from None
            try:
                self._model = sentence_transformers.SentenceTransformer(
                    self.name.removeprefix(_ST_PREFIX), model_kwargs={"use_safetensors": True}
                )
            except (OSError, ValueError) as error:
                raise ModelError(f"Could not load the embedder {self.name}. Check its name.") from error
        return np.asarray(self._model.encode(texts, show_progress_bar=False))


_OWN: dict[str, Callable[[], Embedder]] = {MiniLM.name: MiniLM, Multilingual.name: Multilingual}
FAMILIES = {name: name for name in _OWN} | {_ST_PREFIX + MULTILINGUAL.repository: Multilingual.name}
"""The built-in embedder that gives the same vectors, by an embedder's name."""


def is_built_in(name: str) -> bool:
    return name in _OWN or name.startswith(_ST_PREFIX)


def by_name(name: str) -> Embedder:
    if not is_built_in(name):
        raise InputError(f"An embedder's name is {', '.join(_OWN)} or {_ST_PREFIX}MODEL. Or pass a callable.")
    return _OWN[name]() if name in _OWN else SentenceTransformer(name.removeprefix(_ST_PREFIX))
