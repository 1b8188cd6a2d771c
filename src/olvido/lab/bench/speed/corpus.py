"""Generated records, their ready-made vectors, and exact search over them."""

import random
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np
from wordfreq import top_n_list

from olvido.language.terms import FUNCTION_WORDS
from olvido.records import Vectors

DIMENSIONS = 384
WORDS = 10
"""In each record, besides its marker."""
_CHUNK = 500


class ReadyVectors:
    """Stands in for an embedder at the cost of a look-up: a topic, and two parts that set the text apart."""

    name = "bench-speed"

    def __init__(self) -> None:
        generator = np.random.default_rng(0)
        self._tables = [generator.standard_normal((rows, DIMENSIONS), np.float32) for rows in (61, 2039, 2053)]

    def __call__(self, texts: Sequence[str]) -> Vectors:
        codes = np.array([zlib.crc32(text.encode()) for text in texts])
        topic, first, second = (table[codes % len(table)] for table in self._tables)
        vectors: Vectors = topic + first + second
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    """English content words, drawn by Zipf's law."""
    words = [w for w in top_n_list("en", 20_000) if w.isascii() and w.isalpha() and len(w) > 3]
    words = [word for word in words[200:] if word not in FUNCTION_WORDS]
    return words, list(accumulate(1 / rank for rank in range(20, 20 + len(words))))


def _words(generator: random.Random, count: int) -> str:
    words, weights = _vocabulary()
    return " ".join(generator.choices(words, cum_weights=weights, k=count))


@dataclass(frozen=True, slots=True)
class Corpus:
    records: int
    users: int

    @property
    def each(self) -> int:
        return self.records // self.users

    def texts(self, user: int, start: int, stop: int) -> list[str]:
        """One clause each. The last word is a marker that no other record has."""
        return [f"{_words(random.Random(user << 32 | n), WORDS)} zq{user:05}x{n:06}" for n in range(start, stop)]

    def chunks(self) -> Iterator[tuple[int, list[str]]]:
        """Users take turns, as they do in a store that has grown."""
        for start in range(0, self.each, _CHUNK):
            for user in range(self.users):
                yield user, self.texts(user, start, min(self.each, start + _CHUNK))

    def queries(self, user: int, count: int) -> list[str]:
        generator = random.Random(f"queries {user}")
        return [_words(generator, 4) for _ in range(count)]


def nearest(texts: Sequence[str], queries: Sequence[str], k: int) -> list[set[str]]:
    """The best `k` texts for each query by cosine, with every text scored."""
    embed = ReadyVectors()
    return [{texts[row] for row in np.argsort(-cosines)[:k]} for cosines in embed(queries) @ embed(texts).T]
