"""A small network that puts a sentence in one of a few classes, from its words and its embedding."""

import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from olvido.language.terms import stems, words
from olvido.models.graph import Arrays
from olvido.records import Vectors

BUCKETS = 2**14
_LONGEST = 600


def buckets(text: str, before: str = "") -> list[int]:
    """Its words and pairs of words, and those of the sentence that it leans on, hashed."""
    found = []
    for mark, sentence in (("", text), (">", before))[: 1 + bool(before)]:
        said = ["^", *stems(words(sentence[:_LONGEST])), "?" if sentence.endswith("?") else "$"]
        found += [mark + gram for gram in (*said, *map(" ".join, itertools.pairwise(said)))]
    return [zlib.crc32(gram.encode(errors="replace")) % BUCKETS for gram in found]


class Sorter:
    """logits = sum(words[buckets]) / sqrt(their number) + relu([vector, vector before] @ up + shift) @ down + bias.

    There is one for each built-in embedder. Any other gets one that has only `words` and `bias`.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def chances(self, hashed: Sequence[int], vector: Vectors, before: Vectors | None = None) -> Vectors:
        arrays = self.arrays
        logits = arrays["words"][hashed].sum(axis=0) / len(hashed) ** 0.5 + arrays["bias"]
        if "up" in arrays:
            inner = vector @ arrays["up"][: len(vector)] + arrays["shift"]
            if before is not None:
                inner += before @ arrays["up"][len(vector) :]
            logits += np.maximum(inner, 0) @ arrays["down"]
        odds = np.exp(logits - logits.max())
        found: Vectors = odds / odds.sum()
        return found
