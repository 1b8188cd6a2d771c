"""An annex: what a forget took from each user, in ids and keyed hashes, so that it can be taken from a backup too."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Portion(NamedTuple):
    """One user's. `ids` are all else that was blocked, and `restricted` the clauses that a hold kept.

    A metadata key may itself be what was erased, so `metadata` has, for each record, whether each entry went.
    The guard's fingerprints are in hex: `words` of `period` under the user's own key, and `runs` and the older
    kind, `fingerprints`, under the store's.
    """

    clauses: list[str]
    ids: list[str]
    metadata: dict[str, list[bool]]
    threads: list[str]
    fingerprints: Sequence[str] = ()
    restricted: Sequence[str] = ()
    runs: Sequence[str] = ()
    words: Sequence[str] = ()
    period: int = 0


def read_annex(annex: str | None) -> dict[str, Portion]:
    """By user tag."""
    return {tag: Portion(**fields) for tag, fields in json.loads(annex or "{}").items()}


def write_annex(portions: Mapping[str, Portion]) -> str:
    return json.dumps({tag: portion._asdict() for tag, portion in portions.items()}, separators=(",", ":"))


def ids_alone(annex: str) -> str:
    return write_annex({t: p._replace(fingerprints=(), runs=(), words=()) for t, p in read_annex(annex).items()})
