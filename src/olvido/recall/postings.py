"""Which rows have each keyword. A keyword's rows are ascending 32-bit integers, packed as bytes."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from olvido.text.terms import FUNCTION_WORDS, stems, terms

Rows = NDArray[np.int32]
_HAN = regex.compile(r"\p{Han}")
_BREAK = "\x80"
_TO_WORDS = bytes(ord(c.lower()) if c == _BREAK or (c.isascii() and c.isalnum()) else 32 for c in map(chr, range(256)))
_MANY = 32


def keywords(text: str) -> set[str]:
    """A text's terms, and its Han characters singly, since one of those can be a whole word."""
    return {*terms(text), *(() if text.isascii() else _HAN.findall(text))}


def _in_bulk(first: int, texts: Sequence[str]) -> Iterable[tuple[str, bytes]]:
    """`keywords` of many texts, inverted. Each distinct word is stemmed once, and the rest is done on arrays."""
    plain = f" {_BREAK} ".join([text if text.isascii() else "" for text in texts])
    words = plain.encode("latin-1").translate(_TO_WORDS).decode("latin-1").split()
    code = dict.fromkeys(words, -1)
    content = [word for word in code if word not in FUNCTION_WORDS and word != _BREAK]
    numbers: dict[str, int] = {}
    code.update(zip(content, [numbers.setdefault(term, len(numbers)) for term in stems(content)], strict=True))
    code[_BREAK] = -2
    codes = np.fromiter(map(code.__getitem__, words), np.int64, len(words))
    others = [
        numbers.setdefault(term, len(numbers)) << 32 | row
        for row, text in enumerate(texts, first)
        if not text.isascii()
        for term in keywords(text)
    ]
    pairs = np.concatenate([(codes << 32 | first + np.cumsum(codes == -2))[codes >= 0], np.array(others, np.int64)])
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    packed = pairs.astype(np.int32).tobytes()
    ends = (4 * np.cumsum(np.bincount(pairs >> 32))).tolist()
    return zip(numbers, [packed[start:end] for start, end in zip([0, *ends], ends, strict=False)], strict=True)


class Postings:
    def __init__(self) -> None:
        self._rows: dict[str, bytes] = {}

    def add(self, first: int, texts: Sequence[str]) -> None:
        """Texts that take the rows from `first` on, after all the others."""
        if len(texts) < _MANY:
            numbered = enumerate(texts, first)
            found: Iterable[tuple[str, bytes]] = (
                (term, np.int32(row).tobytes()) for row, text in numbered for term in keywords(text)
            )
        else:
            found = _in_bulk(first, texts)
            if not self._rows:
                self._rows = dict(found)
                return
        for term, rows in found:
            self._rows[term] = self._rows.get(term, b"") + rows

    def remove(self, texts: Iterable[str], alive: NDArray[np.bool_]) -> None:
        """The rows of these texts are no longer `alive`. A keyword goes with its last row."""
        for term in {term for text in texts for term in keywords(text)}:
            rows = self.rows(term)
            self._rows[term] = rows[alive[rows]].tobytes()
            if not self._rows[term]:
                del self._rows[term]

    def rows(self, term: str) -> Rows:
        return np.frombuffer(self._rows.get(term, b""), np.int32)

    def count(self, term: str) -> int:
        return len(self._rows.get(term, b"")) // 4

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
        having = memoryview(self._rows.get(term, b"")).cast("i")
        return any((place := bisect_left(having, row)) < len(having) and having[place] == row for row in rows)
