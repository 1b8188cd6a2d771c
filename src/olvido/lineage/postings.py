"""Which rows have each keyword. A keyword's rows are ascending 32-bit integers, packed as bytes."""

import re
import struct
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from olvido.language.escapes import escape_signs, unescaped
from olvido.language.terms import FUNCTION_WORDS, stems, terms

Rows = NDArray[np.int32]
_HAN = regex.compile(r"\p{Han}")
_BREAK = "\x80"
_TO_WORDS = bytes(ord(c.lower()) if c == _BREAK or (c.isascii() and c.isalnum()) else 32 for c in map(chr, range(256)))
_MANY = 32
_FEW_TERMS = 16
_PACK = struct.Struct("i").pack


def keywords(text: str) -> set[str]:
    """A text's terms, and its Han characters singly, since one of those can be a whole word."""
    return {*terms(text), *(() if text.isascii() else _HAN.findall(text))}


def _plain(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    """The words of the simple texts, in lower case between spaces, with a break between each text and the next.

    The list has the places of the others: those that are not ASCII, or that have escapes.
    """
    simple = [text if text.isascii() else "" for text in texts]
    ends, joined = np.cumsum(np.fromiter(map(len, simple), np.int64, len(simple)) + 1), " ".join(simple)
    for place in set(ends.searchsorted(escape_signs(joined), "right").tolist()):
        simple[place] *= unescaped(simple[place]) == simple[place]
    others = [place for place, text in enumerate(simple) if not text and texts[place]]
    return f" {_BREAK} ".join(simple).encode("latin-1").translate(_TO_WORDS), others


def _in_bulk(first: int, texts: Sequence[str]) -> Iterable[tuple[str, bytes]]:
    """`keywords` of many texts, inverted. Each distinct word is stemmed once, and the rest is done on arrays."""
    plain, odd = _plain(texts)
    words = plain.decode("latin-1").split()
    code = dict.fromkeys(words, -1)
    content = [word for word in code if word not in FUNCTION_WORDS and word != _BREAK]
    numbers: dict[str, int] = {}
    code.update(zip(content, [numbers.setdefault(term, len(numbers)) for term in stems(content)], strict=True))
    code[_BREAK] = -2
    codes = np.fromiter(map(code.__getitem__, words), np.int64, len(words))
    others = [
        numbers.setdefault(term, len(numbers)) << 32 | first + place for place in odd for term in keywords(texts[place])
    ]
    pairs = np.concatenate([(codes << 32 | first + np.cumsum(codes == -2))[codes >= 0], np.array(others, np.int64)])
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    packed = pairs.astype(np.int32).tobytes()
    ends = (4 * np.cumsum(np.bincount(pairs >> 32))).tolist()
    return zip(numbers, [packed[start:end] for start, end in zip([0, *ends], ends, strict=False)], strict=True)


class _Unindexed:
    """Texts that are searched for one keyword at a time, which is quicker than indexing them for a single query."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self.found = texts, dict[str, bytes]()
        plain, odd = _plain(texts)
        self._plain = b" " + plain
        self._breaks = np.flatnonzero(np.frombuffer(self._plain, np.uint8) == ord(_BREAK))
        self._others = [(row, keywords(texts[row])) for row in odd]

    def rows(self, term: str) -> bytes:
        if term not in self.found:
            # Stemming rewrites at most the last two letters that it keeps, as in "dying" and "die".
            start = re.escape(term[: max(1, len(term) - 2)].encode())
            hits = list(re.finditer(b" (" + start + b"[a-z0-9]*)", self._plain)) if term.isascii() else []
            words = list({hit[1].decode() for hit in hits} - FUNCTION_WORDS)
            meant = {word.encode() for word, stem in zip(words, stems(words), strict=True) if stem == term}
            rows = self._breaks.searchsorted([hit.start() for hit in hits if hit[1] in meant]).tolist()
            rows += (row for row, held in self._others if term in held)
            self.found[term] = np.array(sorted(set(rows)), np.int32).tobytes()
        return self.found[term]


class Postings:
    """Its first texts are indexed only when it changes, or is asked for more keywords than a query or two has."""

    def __init__(self) -> None:
        self._rows: dict[str, bytes] = {}
        self._waiting: _Unindexed | None = None

    def _index(self) -> None:
        if self._waiting:
            self._rows, self._waiting = dict(_in_bulk(0, self._waiting.texts)), None

    def _packed(self, term: str) -> bytes:
        if self._waiting and (term in self._waiting.found or len(self._waiting.found) < _FEW_TERMS):
            return self._waiting.rows(term)
        self._index()
        return self._rows.get(term, b"")

    def add(self, first: int, texts: Sequence[str]) -> None:
        """Texts that take the rows from `first` on, after all the others."""
        self._index()
        found: Iterable[tuple[str, bytes]] = ()
        if len(texts) < _MANY:
            found = ((term, _PACK(row)) for row, text in enumerate(texts, first) for term in keywords(text))
        elif first or 2 * sum(map(str.isascii, texts)) < len(texts):
            found = _in_bulk(first, texts)
        else:
            self._waiting = _Unindexed(texts)
        for term, rows in found:
            self._rows[term] = self._rows.get(term, b"") + rows

    def remove(self, texts: Iterable[str], alive: NDArray[np.bool_]) -> None:
        """The rows of these texts are no longer `alive`. A keyword goes with its last row."""
        self._index()
        for term in {term for text in texts for term in keywords(text)}:
            rows = self.rows(term)
            self._rows[term] = rows[alive[rows]].tobytes()
            if not self._rows[term]:
                del self._rows[term]

    def rows(self, term: str) -> Rows:
        return np.frombuffer(self._packed(term), np.int32)

    def count(self, term: str) -> int:
        return len(self._packed(term)) // 4

    def with_all(self, wanted: Collection[str]) -> list[int]:
        rarest, *rest = sorted(wanted, key=self.count)
        found = self.rows(rarest)
        for term in rest:
            if not len(found):
                break
            rows = self.rows(term)
            found = found[rows.take(rows.searchsorted(found), mode="clip") == found]
        return list(found.tolist())

    def in_any(self, term: str, rows: Iterable[int]) -> bool:
        having = memoryview(self._packed(term)).cast("i")
        return any((place := bisect_left(having, row)) < len(having) and having[place] == row for row in rows)
