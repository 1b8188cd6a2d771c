"""One user's clauses, searchable by vector and by keyword.

It lives in RAM only: an index on disk keeps tokens and vectors after their rows are deleted.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from olvido.language.people import label_of
from olvido.lineage.graph import Lineage
from olvido.lineage.matrix import Matrix
from olvido.lineage.postings import Postings, Rows
from olvido.records import Vectors
from olvido.store.rows import LASTS, ClauseRow
from olvido.store.vectors import HEAD, unpacked

NEVER = 2**63 - 1
_COLUMNS = np.dtype(
    [(name, "?") for name in ("alive", "recallable", "second_hand", "spoken", "asks", "embedded")]
    + [("lasts", "f4")]
    + [(name, "i4") for name in ("message", "position", "length", "offset")]
    + [(name, "i8") for name in ("since", "until", "expires", "session", "speaker")],
    align=True,
)


def vector_of(clause: ClauseRow) -> Vectors:
    return unpacked(clause.vector)


def _lasts(clause: ClauseRow) -> float:
    return next((link.score for link in clause.links if link.kind == LASTS), math.nan)


class Index:
    """Row i of `columns` and of every score array is the clause `ids[i]`."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self.messages: dict[str, int] = {}
        """The number of each record that has had a clause here, in order of arrival."""
        self._postings = Postings()
        self._columns = np.zeros(0, _COLUMNS)
        self._append(clauses := list(lineage.clauses.values()))
        self._matrix = Matrix([clause.vector for clause in clauses])

    @property
    def columns(self) -> NDArray[np.void]:
        return self._columns[: len(self.ids)]

    def put(self, clauses: Sequence[ClauseRow]) -> None:
        """Add clauses, or bring the validity of known ones up to date."""
        if known := [clause for clause in clauses if clause.id in self.rows]:
            self._columns[[self.rows[clause.id] for clause in known]] = self._validity(known)
        if new := list({clause.id: clause for clause in clauses if clause.id not in self.rows}.values()):
            self._append(new)
            self._matrix.add([clause.vector for clause in new])

    def _append(self, clauses: Sequence[ClauseRow]) -> None:
        first, end = len(self.ids), len(self.ids) + len(clauses)
        if end > len(self._columns):
            self._columns = np.concatenate(
                [self.columns, np.zeros(len(clauses) + end // 4 + 16, _COLUMNS)], dtype=_COLUMNS
            )
        self.ids += [clause.id for clause in clauses]
        self.rows.update(zip(self.ids[first:], range(first, end), strict=True))
        self._columns[first:end] = self._validity(clauses)
        self._postings.add(first, [clause.statement if clause.subject else clause.text for clause in clauses])

    def _validity(self, clauses: Sequence[ClauseRow]) -> NDArray[np.void]:
        owners = {id: n for n, id in enumerate(dict.fromkeys(clause.record_id for clause in clauses))}
        rows, of_record = [self._lineage.records[id] for id in owners], np.empty(len(owners), _COLUMNS)
        of_record["alive"] = True
        of_record["recallable"] = [row.kind != "example" and row.role not in ("system", "developer") for row in rows]
        of_record["second_hand"] = [row.role not in (None, "user") or row.maker is not None for row in rows]
        of_record["spoken"] = [row.kind == "episode" for row in rows]
        of_record["message"] = [self.messages.setdefault(id, len(self.messages)) for id in owners]
        of_record["offset"] = [row.utc_offset or 0 for row in rows]
        # Hashes, so that no name is left here when its messages go.
        of_record["session"] = [hash(row.session_id) for row in rows]
        of_record["speaker"] = [hash(row.name or "") for row in rows]
        of_record["since"] = [row.at for row in rows]
        of_record["expires"] = [NEVER if row.expires_at is None or row.held else row.expires_at for row in rows]
        found = of_record.take([owners[clause.record_id] for clause in clauses])
        found["asks"] = ["?" in (end := clause.text[-3:]) or "？" in end for clause in clauses]
        found["embedded"] = [len(clause.vector) != HEAD for clause in clauses]
        found["lasts"] = [_lasts(clause) if clause.verdicts else math.nan for clause in clauses]
        found["position"] = [clause.position for clause in clauses]
        found["length"] = [len(c.text if c.text.isascii() else c.text.encode(errors="replace")) for c in clauses]
        found["until"] = [NEVER if clause.until is None else clause.until for clause in clauses]
        for n in np.flatnonzero((found["position"] == 0) & (found["speaker"] == 0)).tolist():
            if ": " in clauses[n].text[:40]:
                found["speaker"][n] = hash(label_of(clauses[n].text))
        return found

    def remove(self, clauses: Sequence[ClauseRow]) -> None:
        rows = [self.rows.pop(clause.id) for clause in clauses]
        self._matrix.wipe(rows)
        self._columns[rows] = 0
        self._postings.remove((clause.statement for clause in clauses), self._columns["alive"])

    def holding(self, wanted: Collection[str], last: int = 0) -> Iterator[ClauseRow]:
        """The clauses that have all of these terms, or only the `last` so many. Read them before any change."""
        rows = self._postings.with_all(wanted)[-last:] if wanted else []
        return map(self._lineage.clauses.__getitem__, map(self.ids.__getitem__, rows))

    def clauses(self, rows: Iterable[int]) -> list[ClauseRow]:
        return [self._lineage.clauses[self.ids[row]] for row in rows]

    def having(self, term: str) -> Rows:
        return self._postings.rows(term)

    def vectors(self, rows: NDArray[np.int64]) -> Vectors:
        return self._matrix.rows(rows)

    def frequency(self, term: str) -> int:
        return self._postings.count(term)

    def weight(self, term: str) -> float:
        """BM25's inverse document frequency."""
        having = self.frequency(term)
        return math.log(1 + (len(self.rows) - having + 0.5) / (having + 0.5))

    def similarity(self, vector: Vectors) -> Vectors:
        """Cosines, by exact search. That of a clause with no vector is 0."""
        return self._matrix.products(vector)

    def in_any(self, term: str, rows: Collection[int]) -> bool:
        return self._postings.in_any(term, rows)

    def overlap(self, wanted: Collection[str]) -> Vectors:
        """The share of these terms that each clause has, each term counting by its `weight`."""
        shares = np.zeros(len(self.ids), np.float32)
        total = 0.0
        for term in wanted:
            shares[self._postings.rows(term)] += (weight := self.weight(term))
            total += weight
        return shares / np.float32(total or 1)
