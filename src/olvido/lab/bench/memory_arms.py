"""The two stores that `olvido bench memory` compares, behind the few calls that it makes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from olvido.memory import Memory
from olvido.recall.embedders import Embedder
from olvido.records import Record, Vectors


class Found(NamedTuple):
    """A hit, and the labels of the messages that it came from."""

    text: str
    labels: frozenset[str]


class Arm(Protocol):
    def add(self, user: str, text: str, label: str = "", role: str = "user", at: int | None = None) -> None: ...

    def supersede(self, user: str, about: str, new: str) -> None: ...

    def forget(self, user: str, about: str) -> None: ...

    def recall(self, user: str, query: str, k: int) -> list[Found]: ...

    def earlier(self, user: str, query: str) -> Found | None:
        """What was said on this before its latest statement."""


class OlvidoArm:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._labels: dict[str, str] = {}

    def add(self, user: str, text: str, label: str = "", role: str = "user", at: int | None = None) -> None:
        for record in self._memory.add({"role": role, "content": text}, user_id=user, at=at):
            self._labels[record.id] = label

    def supersede(self, user: str, about: str, new: str) -> None:
        self._memory.supersede(about, new, user_id=user)

    def forget(self, user: str, about: str) -> None:
        self._memory.forget(user_id=user, about=about, scan=False)

    def _found(self, hit: Record) -> Found:
        return Found(hit.text, frozenset(self._labels[id] for id in (hit.id, *hit.sources) if id in self._labels))

    def recall(self, user: str, query: str, k: int) -> list[Found]:
        return [self._found(hit) for hit in self._memory.recall(query, user_id=user, k=k)]

    def earlier(self, user: str, query: str) -> Found | None:
        versions = self._memory.history(query, user_id=user)
        return self._found(versions[max(0, len(versions) - 2)]) if versions else None


@dataclass(frozen=True, slots=True, eq=False)
class _Row:
    found: Found
    vector: Vectors
    at: int


class VectorArm:
    """Plain top-k by cosine over whole messages. A forget or an update deletes the nearest one."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._rows: dict[str, list[_Row]] = {}

    def _vector(self, text: str) -> Vectors:
        vector = np.array(self._embedder([text]), dtype=np.float32)[0]
        vector /= np.linalg.norm(vector)
        return np.asarray(vector)

    def _nearest(self, user: str, query: str, k: int) -> list[_Row]:
        vector = self._vector(query)
        return sorted(self._rows.get(user, ()), key=lambda row: -float(row.vector @ vector))[:k]

    def add(self, user: str, text: str, label: str = "", role: str = "user", at: int | None = None) -> None:
        self._rows.setdefault(user, []).append(_Row(Found(text, frozenset([label])), self._vector(text), at or 0))

    def supersede(self, user: str, about: str, new: str) -> None:
        self.forget(user, about)
        self.add(user, new)

    def forget(self, user: str, about: str) -> None:
        for row in self._nearest(user, about, 1):
            self._rows[user].remove(row)

    def recall(self, user: str, query: str, k: int) -> list[Found]:
        return [row.found for row in self._nearest(user, query, k)]

    def earlier(self, user: str, query: str) -> Found | None:
        """The older of the two nearest."""
        return min(self._nearest(user, query, 2), key=lambda row: row.at).found
