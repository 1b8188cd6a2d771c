"""What a forget took from one user, in ids alone, so that it can be taken from a backup too."""

from typing import NamedTuple


class Portion(NamedTuple):
    """`ids` are all else that was blocked, and `fingerprints` the guard's, in hex.

    A metadata key may itself be what was erased, so `metadata` has, for each record, whether each entry went.
    """

    clauses: list[str]
    ids: list[str]
    metadata: dict[str, list[bool]]
    threads: list[str]
    fingerprints: list[str]
