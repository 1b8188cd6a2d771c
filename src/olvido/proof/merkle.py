"""The Merkle tree of RFC 9162, section 2.1, with SHA-256: its root, and proofs of inclusion and of consistency."""

import hashlib
from collections.abc import Sequence

SIZE = 32
EMPTY = hashlib.sha256().digest()


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def _left_size(size: int) -> int:
    """The largest power of two below it."""
    return 1 << (size - 1).bit_length() - 1


class Tree:
    """Level n has the root of each whole run of 2**n leaves, so a proof takes a few dozen hashes."""

    def __init__(self) -> None:
        self._levels = [bytearray() for _ in range(64)]

    def __len__(self) -> int:
        return len(self._levels[0]) // SIZE

    def append(self, data: bytes) -> None:
        node = leaf_hash(data)
        for level in self._levels:
            level += node
            if len(level) // SIZE % 2:
                return
            node = _parent(bytes(level[-2 * SIZE : -SIZE]), node)

    def root(self, end: int, start: int = 0) -> bytes:
        """Of the leaves from `start` up to `end`, which must be a subtree of the tree of the first `end`."""
        if not (size := end - start):
            return EMPTY
        if size.bit_count() == 1:
            at = start // size * SIZE
            return bytes(self._levels[size.bit_length() - 1][at : at + SIZE])
        middle = start + _left_size(size)
        return _parent(self.root(middle, start), self.root(end, middle))

    def inclusion(self, index: int, size: int) -> list[bytes]:
        """The siblings on the way from a leaf up to the root of the first `size`."""
        return [self.root(end, start) for start, end, _ in _siblings(index, size, to_leaf=True)[0]]

    def consistency(self, earlier: int, size: int) -> list[bytes]:
        """What shows that the first `earlier` leaves begin the first `size`."""
        if earlier in (0, size):
            return []
        siblings, start = _siblings(earlier - 1, size, to_leaf=False)
        # The earlier root is left out if it is that node itself, since the verifier has it.
        shared = [self.root(earlier, start)] if start else []
        return shared + [self.root(end, start) for start, end, _ in siblings]


def _siblings(index: int, size: int, *, to_leaf: bool) -> tuple[list[tuple[int, int, bool]], int]:
    """Go down to a leaf, or only to the first subtree that ends with it. Gives that one's start.

    And lowest first, the subtrees passed on the way: their starts, their ends, and whether they are on the left.
    """
    start, end, passed = 0, size, list[tuple[int, int, bool]]()
    while end - start > 1 and (to_leaf or end != index + 1):
        middle = start + _left_size(end - start)
        passed.append((middle, end, False) if index < middle else (start, middle, True))
        start, end = (start, middle) if index < middle else (middle, end)
    return passed[::-1], start


def is_included(data: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    siblings, _ = _siblings(index, size, to_leaf=True)
    if not 0 <= index < size or len(proof) != len(siblings):
        return False
    node = leaf_hash(data)
    for other, (*_span, on_left) in zip(proof, siblings, strict=True):
        node = _parent(other, node) if on_left else _parent(node, other)
    return node == root


def is_consistent(earlier: int, earlier_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < earlier < size:
        return not proof and earlier in (0, size) and earlier_root == (root if earlier else EMPTY)
    siblings, start = _siblings(earlier - 1, size, to_leaf=False)
    if len(proof) != len(siblings) + bool(start):
        return False
    old, *rest = proof if start else [earlier_root, *proof]
    new = old
    for other, (*_span, on_left) in zip(rest, siblings, strict=True):
        old, new = (_parent(other, old), _parent(other, new)) if on_left else (old, _parent(new, other))
    return (old, new) == (earlier_root, root)
