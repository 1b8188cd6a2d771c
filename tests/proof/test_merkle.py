"""The tree, held to pymerkle at every size."""

import hashlib

import pymerkle
import pytest

from olvido.proof import merkle

LEAVES = [b"entry %d" % number for number in range(34)]


@pytest.fixture(scope="module")
def tree():
    made = merkle.Tree()
    for leaf in LEAVES:
        made.append(leaf)
    return made


def test_roots_and_inclusion_proofs_are_pymerkles(tree):
    theirs = pymerkle.InmemoryTree.init_from_entries(LEAVES, algorithm="sha256")
    assert tree.root(0) == hashlib.sha256(b"").digest()
    for size in range(1, len(LEAVES) + 1):
        assert tree.root(size) == theirs.get_root(size)
        for index in range(size):
            # Its path starts with the leaf itself.
            assert tree.inclusion(index, size) == theirs.prove_inclusion(index + 1, size).path[1:]


def test_the_consistency_proofs_of_the_rfcs_example(tree):
    def node(start, end):
        return tree.root(end, start)

    assert tree.consistency(3, 7) == [node(2, 3), node(3, 4), node(0, 2), node(4, 7)]
    assert tree.consistency(4, 7) == [node(4, 7)]
    assert tree.consistency(6, 7) == [node(4, 6), node(6, 7), node(0, 4)]


def spoilt(proof):
    yield from ([*proof[:n], bytes(32), *proof[n + 1 :]] for n in range(len(proof)))
    yield from [proof[:-1]] * bool(proof)
    yield [*proof, bytes(32)]


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 34])
def test_only_the_true_proof_verifies(tree, size):
    root = tree.root(size)
    for n in range(size):
        proof = tree.inclusion(n, size)
        assert [i for i in range(-1, size + 1) if merkle.is_included(LEAVES[n], i, size, root, proof)] == [n]
        assert not any(merkle.is_included(LEAVES[n], n, size, root, each) for each in spoilt(proof))
    for n in range(size + 1):
        proof = tree.consistency(n, size)
        assert merkle.is_consistent(n, tree.root(n), size, root, proof)
        assert not merkle.is_consistent(n, bytes(32), size, root, proof)
        assert not any(merkle.is_consistent(n, tree.root(n), size, root, each) for each in spoilt(proof))
    assert not merkle.is_consistent(size + 1, root, size, root, [])
