"""How a clause's vector is stored. Each is rounded by itself, so none depends on any other text.

packed  How many bytes pad the end, a float32 step, and a signed byte for each dimension.
absent  The byte 255 and the number of dimensions, for a clause that was not embedded. It reads as all zeros.
plain   A float32 for each dimension, as format 1 wrote it. Only this kind has a length that 4 divides.
"""

import numpy as np

from olvido.records import Vectors

HEAD = 5
_ABSENT = b"\xff"


def packed(vector: Vectors) -> bytes:
    """Its direction, to within about 0.003 of any cosine."""
    levels = np.rint(vector * (127 / (abs(vector).max() or 1))).astype(np.int8)
    step = np.float32(1 / (np.linalg.norm(levels.astype(np.float64)) or 1))
    return b"".join([bytes([pad := -len(vector) % 4]), step.tobytes(), levels.tobytes(), bytes(pad)])


def absent(dimensions: int) -> bytes:
    return _ABSENT + dimensions.to_bytes(4)


def is_absent(stored: bytes) -> bool:
    return len(stored) == HEAD and stored[:1] == _ABSENT


def sizes(dimensions: int) -> set[int]:
    """The lengths that a vector of so many dimensions may have."""
    return {HEAD, packed_size(dimensions), 4 * dimensions}


def packed_size(dimensions: int) -> int:
    return HEAD + dimensions + -dimensions % 4


def dimensions_of(stored: bytes) -> int:
    if len(stored) % 4 == 0:
        return len(stored) // 4
    return int.from_bytes(stored[1:]) if is_absent(stored) else len(stored) - HEAD - stored[0]


def unpacked(stored: bytes) -> Vectors:
    if len(stored) % 4 == 0:
        return np.frombuffer(stored, np.float32)
    if is_absent(stored):
        return np.zeros(dimensions_of(stored), np.float32)
    levels, step = np.frombuffer(stored, np.int8, dimensions_of(stored), HEAD), np.frombuffer(stored, np.float32, 1, 1)
    return levels.astype(np.float32) * step
