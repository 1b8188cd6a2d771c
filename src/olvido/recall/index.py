"""One user's clauses, searchable by vector and by keyword.

It lives in RAM only: an index on disk keeps tokens and vectors after their rows are deleted.
"""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from olvido.recall.embedders import Vectors
from olvido.store.lineage import Lineage
from olvido.store.rows import ClauseRow
from olvido.text.terms import terms

NEVER = np.iinfo(np.int64).max
_HAN = regex.compile(r"\p{Han}")
_COLUMNS = np.dtype(
    [
        ("alive", "?"),
        ("recallable", "?"),
        ("second_hand", "?"),
        ("since", "i8"),
        ("until", "i8"),
        ("expires", "i8"),
    ],
    align=True,
)


def keywords(text: str) -> set[str]:
    """A text's terms, and its Han characters singly, since one of those can be a whole word."""
    return {*terms(text), *(() if text.isascii() else _HAN.findall(text))}


def vector_of(clause: ClauseRow) -> Vectors:
    return np.frombuffer(clause.vector, dtype=np.float32)


class Index:
    """Row i of `columns` and of every score array is the clause `ids[i]`."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self._postings: dict[str, set[int]] = {}
        self._columns = np.zeros(0, _COLUMNS)
        self._vectors = np.zeros((0, 0), np.float32)
        self.put(list(lineage.clauses.values()))

    @property
    def columns(self) -> NDArray[np.void]:
        return self._columns[: len(self.ids)]

    def put(self, clauses: Sequence[ClauseRow]) -> None:
        """Add clauses, or bring the validity of known ones up to date."""
        if not clauses:
            return
        self._make_room(len(self.ids) + len(clauses), len(clauses[0].vector) // 4)
        for clause in clauses:
            row = self.rows.get(clause.id)
            if row is None:
                row = self.rows[clause.id] = len(self.ids)
                self.ids.append(clause.id)
                self._vectors[row] = vector_of(clause)
                for keyword in keywords(clause.statement):
                    self._postings.setdefault(keyword, set()).add(row)
            record = self._lineage.record_of(clause)
            self._columns[row] = (
                True,
                record.kind != "example" and record.role not in ("system", "developer"),
                record.role not in (None, "user") or record.maker is not None,
                record.at,
                NEVER if clause.until is None else clause.until,
                NEVER if record.expires_at is None or record.held else record.expires_at,
            )

    def _make_room(self, rows: int, dimensions: int) -> None:
        if rows > len(self._columns):
            size, used = rows + rows // 4 + 16, len(self.ids)
            columns, vectors = np.zeros(size, _COLUMNS), np.zeros((size, dimensions), np.float32)
            if used:
                columns[:used], vectors[:used] = self._columns[:used], self._vectors[:used]
            self._columns, self._vectors = columns, vectors

    def remove(self, clause: ClauseRow) -> None:
        row = self.rows.pop(clause.id)
        self._vectors[row] = 0
        self._columns[row] = 0
        for keyword in keywords(clause.statement):
            self._postings[keyword].discard(row)
            if not self._postings[keyword]:
                del self._postings[keyword]

    def holding(self, wanted: Collection[str]) -> list[ClauseRow]:
        """The clauses that have all of these terms."""
        postings = sorted((self._postings.get(term, set()) for term in wanted), key=len)
        return self.clauses(sorted(set.intersection(*postings))) if postings else []

    def clauses(self, rows: Iterable[int]) -> list[ClauseRow]:
        return [self._lineage.clauses[self.ids[row]] for row in rows]

    def frequency(self, term: str) -> int:
        return len(self._postings.get(term, ()))

    def weight(self, term: str) -> float:
        """BM25's inverse document frequency."""
        having = self.frequency(term)
        return math.log(1 + (len(self.rows) - having + 0.5) / (having + 0.5))

    def similarity(self, vector: Vectors) -> Vectors:
        """Cosines, by exact search."""
        return self._vectors[: len(self.ids)] @ vector if self.ids else np.zeros(0, np.float32)

    def joint_overlap(self, wanted: Collection[str], rows: Collection[int]) -> float:
        """`overlap` for several clauses taken as one text."""
        having = (term for term in wanted if not self._postings.get(term, set()).isdisjoint(rows))
        return sum(map(self.weight, having)) / (sum(map(self.weight, wanted)) or 1)

    def overlap(self, wanted: Collection[str]) -> Vectors:
        """The share of these terms that each clause has, each term counting by its `weight`."""
        shares = np.zeros(len(self.ids), np.float32)
        total = 0.0
        for term in wanted:
            if rows := self._postings.get(term):
                shares[np.fromiter(rows, np.intp, len(rows))] += self.weight(term)
            total += self.weight(term)
        return shares / np.float32(total or 1)
