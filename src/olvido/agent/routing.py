"""Which weights answer a message: one of the user's edits, their adapter, or one shared shard. Never a blend."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from olvido import inputs
from olvido.forget.borrowing import link_to
from olvido.lineage.graph import Lineage
from olvido.lineage.index import vector_of
from olvido.memory.engine import Engine
from olvido.records import Vectors
from olvido.store.bundles import Bundle
from olvido.store.rows import Artifact
from olvido.weights.adapters import adapter_for, in_service, taught_clause

if TYPE_CHECKING:
    from olvido.models.local import LocalModel

SHARD_ABOVE = 0.5
"""A shard answers if it was taught something at least this close to the message, by cosine, and no other is closer."""


@dataclass(frozen=True, slots=True)
class Route:
    """`node` is what the reply and the cache cite: the user's adapter, or their link to a shard."""

    node: str
    folder: Bundle


def edited_reply(engine: Engine, local: "LocalModel", user_id: str, message: str) -> tuple[str, str] | None:
    """If the message asks about one of the user's edits: the reply, and the node that it cites."""
    if edits := edits_of(engine, local.weights, user_id):
        from olvido.weights.editing import stored

        if (reply := stored.answer(local, edits.folder, message)) is not None:
            return reply, edits.node
    return None


def route(engine: Engine, weights: str, user_id: str, message: str) -> Route | None:
    store = engine.store
    owners = {owner for owner, shard in store.artifacts("shard") if shard.info["weights"] == weights}
    if owners:
        vector = engine.embedding([message[:2000]])[0]
        with engine.views.writing_alone(salvage=True) as view_of:
            # An owner's damaged rows take their shards out of service, and stop nobody else.
            owners = {owner for owner in owners if not view_of(owner).damaged}
            if not view_of(user_id).damaged and (
                shared := _nearest_shard(
                    {user: view_of(user).lineage for user in {user_id, *owners}}, weights, user_id, vector
                )
            ):
                owner, shard = shared
                sources = view_of(owner).lineage.sources(shard.id)
                node = shard.id if owner == user_id else link_to(view_of(user_id), shard.info["line"], sources)
                return Route(node, store.adapter_folder(shard.id))
    with engine.reading(user_id) as view:
        own = _own(view.lineage, weights)
        return own and Route(own.id, store.adapter_folder(own.id))


def edits_of(engine: Engine, weights: str, user_id: str) -> Route | None:
    with engine.reading(user_id) as view:
        edits = _own(view.lineage, weights, edits=True)
        return edits and Route(edits.id, engine.store.adapter_folder(edits.id))


def _own(lineage: Lineage, weights: str, *, edits: bool = False) -> Artifact | None:
    adapter = adapter_for(lineage, weights, edits=edits)
    return adapter if adapter and in_service(lineage, adapter, inputs.now()) else None


def _nearest_shard(
    lineages: dict[str, Lineage], weights: str, user_id: str, vector: Vectors
) -> tuple[str, Artifact] | None:
    def closeness(owner: str, adapter: Artifact) -> float:
        lineage = lineages[owner]
        return float(np.max([vector_of(taught_clause(lineage, s)) @ vector for s in lineage.sources(adapter.id)]))

    own = _own(lineages[user_id], weights)
    best, found = max(SHARD_ABOVE, closeness(user_id, own) if own else 0.0), None
    for owner in sorted(lineages):
        for shard in lineages[owner].of_kind("shard"):
            usable = shard.info["weights"] == weights and in_service(lineages[owner], shard, inputs.now())
            if usable and (score := closeness(owner, shard)) > best:
                best, found = score, (owner, shard)
    return found
