"""How one user's messages follow one another, as arrays with an entry for each message of the index."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from olvido.language.people import label_of
from olvido.language.readers.protocol import PAUSE
from olvido.lineage.views import View
from olvido.records import Vectors
from olvido.store.rows import RecordRow

Numbers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


class Exchanges:
    """It is made again after any change, so it never holds anything of an erased clause.

    Each array has one more entry than there are messages. That last one stands for no message, and is all zeros.
    """

    def __init__(self, view: View) -> None:
        self._lineage, self._index, columns = view.lineage, view.index, view.index.columns
        self.size = len(view.index.messages) + 1
        self.of_row: Numbers = np.where(columns["alive"], columns["message"], self.size - 1).astype(np.int64)
        self._a_row = np.zeros(self.size, np.int64)
        self._a_row[self.of_row] = np.arange(len(columns))
        self.clauses = self.total(columns["alive"])
        self.alive: Mask = self.clauses > 0
        self.at: Numbers = self._column("since")
        self.local_at: Numbers = self.at + self._column("offset") * 10**6
        self.second_hand: Mask = self._column("second_hand") > 0
        self.length = self.total(columns["length"])
        self.asking = self.total(columns["length"] * columns["asks"]) / np.maximum(self.length, 1)
        """How much of it is questions, from 0 to 1."""
        self.speaker = np.zeros(self.size, np.int64)
        named = np.flatnonzero(columns["speaker"])
        self.speaker[self.of_row[named]] = columns["speaker"][named]
        self._link(np.flatnonzero(self._column("spoken") * self._column("recallable")), self._column("session"))
        other = (self.speaker != self.speaker[self.before]) | (self.second_hand != self.second_hand[self.before])
        self.takes_turn: Mask = other & self.alive[self.before]
        """Whether it follows someone else's message."""

    @classmethod
    def of(cls, view: View) -> "Exchanges":
        if "exchanges" not in view.kept:
            view.kept["exchanges"] = cls(view)
        found: Exchanges = view.kept["exchanges"]
        return found

    def _column(self, name: str) -> Any:
        column = self._index.columns[name]
        return (column[self._a_row] if len(column) else self._a_row).astype(np.int64) * self.alive

    def _link(self, spoken: Numbers, sessions: Numbers) -> None:
        """A conversation ends with its session or at a long pause. A derived record is one by itself."""
        order = spoken[np.lexsort((self.at[spoken], sessions[spoken]))]
        follows = (sessions[order[1:]] == sessions[order[:-1]]) & (np.diff(self.at[order]) <= PAUSE)
        self.before, self.after = np.full((2, self.size), self.size - 1)
        self.before[order[1:][follows]], self.after[order[:-1][follows]] = order[:-1][follows], order[1:][follows]
        opens = np.concatenate([[True], ~follows])[: len(order)]
        self.conversation = np.arange(self.size)
        """Each is known by its first message."""
        self.conversation[order] = order[opens][np.cumsum(opens) - 1]

    def total(self, by_row: Any) -> Vectors:
        return np.bincount(self.of_row, by_row, self.size).astype(np.float32)

    def best(self, by_row: Vectors, least: float = 0) -> Vectors:
        found = np.full(self.size, least, np.float32)
        np.maximum.at(found, self.of_row, by_row)
        return found

    def best_of_conversation(self, by_message: Vectors) -> Vectors:
        found = np.zeros(self.size, np.float32)
        np.maximum.at(found, self.conversation, by_message)
        return found[self.conversation]

    def record(self, message: int) -> RecordRow:
        return self._lineage.record_of(self._lineage.clauses[self._index.ids[self._a_row[message]]])

    @cached_property
    def speakers(self) -> dict[int, str]:
        """The name for each value of `speaker`. A label that opens only a message or two, as "Note:" may, is none."""
        values, firsts, counts = np.unique(self.speaker, return_index=True, return_counts=True)
        found = {}
        for value, message, count in zip(values.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            if value and ((row := self.record(message)).name or count > 2):
                found[value] = row.name or label_of(self._lineage.parts(row.id)[0].text)
        return found
