"""Adapters as nodes of the lineage. Needs no torch.

An artifact of kind `adapter` answers its owner, and one of kind `shard` answers everyone. Its `info` holds:
  line      a name shared by its successive builds, each of which has a new id and folder
  mode      how it forgets: "exact", "sbu" or "edit"
  model     the base model's name, and `weights`, a digest of that model's parameters
  tuning    its `Tuning`
  shard     for a shard, which of its owner's it is
  taints    the forgets that it has yet to undergo; it is out of service while there are any
  outcomes  what each unfinished forget found, until that forget is signed
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from olvido.lineage.graph import Lineage
from olvido.records import new_id
from olvido.store.protocol import Store
from olvido.store.rows import Artifact, Change, ClauseRow, Edge
from olvido.weights.examples import Example, example_of

KINDS = ("adapter", "shard")


def adapters(lineage: Lineage) -> list[Artifact]:
    return lineage.of_kind(*KINDS)


def owners(store: Store) -> list[str]:
    return list(dict.fromkeys(user for kind in KINDS for user, _ in store.artifacts(kind)))


def adapter_for(lineage: Lineage, weights: str, *, edits: bool = False) -> Artifact | None:
    """The user's own adapter for the base model with this digest, or their edits to it."""
    own = (a for a in lineage.of_kind("adapter") if a.info["weights"] == weights)
    return next((adapter for adapter in own if (adapter.info["mode"] == "edit") == edits), None)


def shard_of(owner: str, example: Example, shards: int) -> int:
    """It depends on nothing else that was taught, so erasing one example moves no other."""
    return int.from_bytes(hashlib.sha256(json.dumps([owner, *example]).encode()).digest()[:8]) % shards


def outdated(lineage: Lineage, adapter: Artifact, now: int) -> list[ClauseRow]:
    """What the adapter was taught that has since been superseded or has expired."""
    clauses = [taught_clause(lineage, source) for source in lineage.sources(adapter.id)]
    return [c for c in clauses if (c.until is not None and c.until <= now) or lineage.has_expired(c.id, now)]


def in_service(lineage: Lineage, adapter: Artifact, now: int) -> bool:
    return not adapter.info["taints"] and not outdated(lineage, adapter, now)


def teachable(lineage: Lineage, nodes: Iterable[str], now: int) -> list[str]:
    """Clause by clause, so that forgetting one claim of a message unlearns only that claim."""
    clauses = (c for node in nodes for c in lineage.wording(node) if c.until is None or c.until > now)
    current = (clause for clause in clauses if not lineage.has_expired(clause.id, now))
    return list(dict.fromkeys(lineage.fact_of(clause.id) or clause.id for clause in current))


def current_sources(lineage: Lineage, adapter: Artifact, now: int) -> list[str]:
    """What it was taught, with each superseded value replaced by the present one.

    A shard only loses the old value: nobody has said that the new one may be shared.
    """
    updates = []
    for clause in outdated(lineage, adapter, now) if adapter.kind == "adapter" else ():
        seen = {clause.id}
        while (later := lineage.clauses.get(clause.successor or "")) and later.id not in seen:
            seen.add((clause := later).id)
            updates.append(clause.id)
    return teachable(lineage, [*lineage.sources(adapter.id), *updates], now)


def taught_clause(lineage: Lineage, source: str) -> ClauseRow:
    return lineage.newest_statement(source) if lineage.is_stated_fact(source) else lineage.clauses[source]


def example_at(lineage: Lineage, source: str) -> Example:
    """The pair that a clause or a stated fact is taught as."""
    clause = taught_clause(lineage, source)
    return example_of(lineage.record_of(clause).kind, clause.statement)


def taught_examples(lineage: Lineage, adapter_id: str) -> dict[str, Example]:
    return {source: example_at(lineage, source) for source in lineage.sources(adapter_id)}


def install(
    store: Store,
    lineage: Lineage,
    files: Mapping[str, bytes],
    info: dict[str, Any],
    sources: Iterable[str],
    replaces: Artifact | None,
) -> Change:
    """Store a build's files, and give the change that puts it in place of the one before and of its checkpoint.

    Call it inside the transaction that applies the change, and sweep the store afterwards.
    """
    built = Artifact(new_id(), "shard" if "shard" in info else "adapter", info)
    store.put_adapter(built.id, files)
    edges = [Edge(source, built.id, "saw") for source in sources]
    removed = [checkpoint.id for checkpoint in lineage.of_kind("checkpoint")]
    if replaces:
        # Replies from earlier builds saw what this one holds.
        edges += [Edge(built.id, target, kind) for target, kind in lineage.targets(replaces.id).items()]
        removed.append(replaces.id)
    return Change(removed=removed, artifacts=[built], edges=edges)
