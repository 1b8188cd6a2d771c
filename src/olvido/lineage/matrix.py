"""The vectors of one user's clauses, by row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from olvido.records import Vectors

_CHUNK = 64


def _stacked(vectors: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


class Matrix:
    """Its first vectors are copied into one array only when it changes, or is searched a second time."""

    def __init__(self, vectors: Sequence[bytes]) -> None:
        self._waiting, self._searched = vectors, False
        self._array, self._used = np.zeros((0, 0), np.float32), 0

    def add(self, vectors: Sequence[bytes]) -> None:
        if not (vectors := [*self._waiting, *vectors]):
            return
        self._waiting, end = (), self._used + len(vectors)
        if end > len(self._array):
            old, self._array = self._array, np.zeros((end + end // 4 + 16, len(vectors[0]) // 4), np.float32)
            if self._used:
                self._array[: self._used] = old[: self._used]
        for start in range(0, len(vectors), _CHUNK):
            chunk = _stacked(vectors[start : start + _CHUNK])
            self._array[self._used : self._used + len(chunk)] = chunk
            self._used += len(chunk)

    def rows(self, rows: NDArray[np.int64]) -> Vectors:
        return _stacked([self._waiting[row] for row in rows.tolist()]) if self._waiting else self._array[rows]

    def wipe(self, rows: list[int]) -> None:
        self.add(())
        self._array[rows] = 0

    def products(self, vector: Vectors) -> Vectors:
        """Row by row on one thread. A matrix product wakes BLAS's threads, which is slow on a busy machine."""
        if self._waiting and not self._searched:
            self._searched, starts = True, range(0, len(self._waiting), _CHUNK)
            return np.concatenate([np.vecdot(_stacked(self._waiting[n : n + _CHUNK]), vector) for n in starts])
        self.add(())
        return np.vecdot(self._array[: self._used], vector) if self._used else np.zeros(0, np.float32)
