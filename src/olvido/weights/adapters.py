"""Adapters as nodes of the lineage. Needs no torch.

An adapter's `info` holds:
  line      a name shared by its successive builds, each of which has a new id and folder
  mode      how it forgets: "exact" or "sbu"
  model     the base model's name, and `weights`, a digest of that model's parameters
  tuning    its `Tuning`
  taints    the forgets that it has yet to undergo; it is out of service while there are any
  outcomes  what each unfinished forget found, until that forget is signed
"""

from collections.abc import Iterable, Mapping
from typing import Any

from olvido.records import new_id
from olvido.store.lineage import Lineage
from olvido.store.protocol import Store
from olvido.store.rows import Artifact, Change, ClauseRow, Edge
from olvido.weights.examples import Example, example_of


def adapters(lineage: Lineage) -> list[Artifact]:
    return [artifact for artifact in lineage.artifacts.values() if artifact.kind == "adapter"]


def adapter_for(lineage: Lineage, weights: str) -> Artifact | None:
    """The user's adapter for the base model with this digest."""
    return next((adapter for adapter in adapters(lineage) if adapter.info["weights"] == weights), None)


def outdated(lineage: Lineage, adapter: Artifact, now: int) -> list[ClauseRow]:
    """What the adapter was taught that has since been superseded or has expired."""
    clauses = [_taught_clause(lineage, source) for source in lineage.sources(adapter.id)]
    return [c for c in clauses if (c.until is not None and c.until <= now) or lineage.has_expired(c.id, now)]


def in_service(lineage: Lineage, adapter: Artifact, now: int) -> bool:
    return not adapter.info["taints"] and not outdated(lineage, adapter, now)


def _taught_clause(lineage: Lineage, source: str) -> ClauseRow:
    return lineage.newest_statement(source) if lineage.is_stated_fact(source) else lineage.clauses[source]


def example_at(lineage: Lineage, source: str) -> Example:
    """The pair that a clause or a stated fact is taught as."""
    clause = _taught_clause(lineage, source)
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
    """Store a build's files, and give the change that puts it in place of the one before.

    Call it inside the transaction that applies the change, and sweep the store afterwards.
    """
    id = new_id()
    store.put_adapter(id, files)
    edges = [Edge(source, id, "saw") for source in sources]
    if replaces:
        # Replies from earlier builds saw what this one holds.
        edges += [Edge(id, target, kind) for target, kind in lineage.targets(replaces.id).items()]
    return Change(removed=[replaces.id] if replaces else [], artifacts=[Artifact(id, "adapter", info)], edges=edges)
