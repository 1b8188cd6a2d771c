"""The vectors of one user's clauses, by row. They stay packed, and a clause with none takes no room."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olvido.records import Vectors
from olvido.store import vectors as stored

_CHUNK = 256
"""So many vectors are widened to floats at a time, which keeps them in the processor's cache."""


class Matrix:
    def __init__(self, vectors: Sequence[bytes]) -> None:
        self._bytes, self._size, self._dimensions = bytearray(), 0, 0
        self._rows = bytearray()
        """The row of each packed vector, ascending, as 64-bit integers."""
        self.add(vectors)

    def add(self, vectors: Sequence[bytes]) -> None:
        if not vectors:
            return
        self._dimensions = self._dimensions or stored.dimensions_of(vectors[0])
        lengths = np.fromiter(map(len, vectors), np.int64, len(vectors))
        rows = np.flatnonzero(lengths != stored.HEAD)
        kept = vectors if len(rows) == len(vectors) else [vectors[row] for row in rows.tolist()]
        if not (lengths % 4).all():
            kept = [vector if len(vector) % 4 else stored.packed(stored.unpacked(vector)) for vector in kept]
        self._bytes += b"".join(kept)
        self._rows += (rows + self._size).tobytes()
        self._size += len(vectors)

    def _arrays(self) -> tuple[Any, Any, Any]:
        """Views of the rows, the steps and the levels. None may be kept, or the bytes could not grow."""
        whole = np.frombuffer(self._bytes, np.int8).reshape(-1, stored.packed_size(self._dimensions))
        steps, levels = whole[:, 1 : stored.HEAD].view(np.float32)[:, 0], whole[:, stored.HEAD :][:, : self._dimensions]
        return np.frombuffer(self._rows, np.int64), steps, levels

    def _places(self, rows: NDArray[np.int64]) -> tuple[Any, Any]:
        """Which of these rows have a vector, and where those are."""
        having = np.frombuffer(self._rows, np.int64)
        places = having.searchsorted(rows)
        found = having.take(places, mode="clip") == rows if len(having) else np.zeros(len(rows), np.bool_)
        return found, places[found]

    def rows(self, rows: NDArray[np.int64]) -> Vectors:
        (_, steps, levels), (found, places) = self._arrays(), self._places(rows)
        vectors = np.zeros((len(rows), self._dimensions), np.float32)
        vectors[found] = levels[places] * steps[places, None]
        return vectors

    def wipe(self, rows: list[int]) -> None:
        (_, steps, levels), (_, places) = self._arrays(), self._places(np.array(rows, np.int64))
        steps[places], levels[places] = 0, 0

    def products(self, vector: Vectors) -> Vectors:
        """Row by row on one thread. A matrix product wakes BLAS's threads, which is slow on a busy machine."""
        rows, steps, levels = self._arrays()
        found, sums = np.zeros(self._size, np.float32), np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _CHUNK):
            np.vecdot(levels[start : start + _CHUNK].astype(np.float32), vector, out=sums[start : start + _CHUNK])
        found[rows] = sums * steps
        return found
