"""A user's records as mem0's memories. A fact that was said in two scopes is a memory in each."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from olvido import inputs
from olvido.compat.mem0.scopes import EXPIRY, NOBODY
from olvido.forget.expiry import as_if_expired
from olvido.language.terms import terms
from olvido.lineage.views import View
from olvido.recall.filters import Candidate, Filter
from olvido.recall.present import as_record
from olvido.records import Record
from olvido.store.rows import ClauseRow
from olvido.upkeep.facts import twin_id

WHOLE, UPDATES = "_whole", "_updates"
"""In metadata: that a message is one memory, and the id of the memory that it is an update of."""


class Version(NamedTuple):
    """One version of a memory. `nodes` are what a delete must erase."""

    id: str
    record: Record
    clauses: list[ClauseRow]
    nodes: list[str]

    def item(self) -> dict[str, Any]:
        record, metadata = self.record, self.record.metadata
        optional = {
            "user_id": None if record.user_id.startswith(NOBODY) else record.user_id,
            "agent_id": record.agent_id,
            "run_id": record.session_id,
            "actor_id": record.name,
            "role": WHOLE in metadata and record.role,
            EXPIRY: metadata.get(EXPIRY),
        }
        return {
            "id": self.id,
            "memory": record.text,
            "hash": hashlib.md5(record.text.encode(), usedforsecurity=False).hexdigest(),
            "metadata": {name: value for name, value in metadata.items() if name not in (WHOLE, UPDATES, EXPIRY)}
            or None,
            "created_at": record.at.isoformat(),
            "updated_at": record.at.isoformat() if metadata.get(UPDATES) else None,
        } | {name: value for name, value in optional.items() if value}


def _nodes_saying(view: View, clause_ids: Iterable[str]) -> Iterator[str]:
    """The records and facts of these clauses, and of any other with the same words."""
    for clause in filter(None, map(view.lineage.clauses.get, clause_ids)):
        twins = (other for other in view.index.holding(terms(clause.statement)) if other.statement == clause.statement)
        for each in (clause, *twins):
            yield from filter(None, (each.record_id, view.lineage.fact_of(each.id)))


def versions_in(stored: View, filter: Filter | None = None, saying: Iterable[str] | None = None) -> Iterator[Version]:
    """With a filter, only the current ones that pass it. What it cannot see does not supersede within it.

    With the ids of some clauses, only those that are `saying` the same.
    """
    view, now = as_if_expired(stored), inputs.now()
    lineage = view.lineage

    def passes(clause: ClauseRow) -> bool:
        return filter is None or filter.passes(Candidate(lineage.record_of(clause)))

    def shown(clauses: list[ClauseRow]) -> list[ClauseRow]:
        live = [clause for clause in clauses if passes(clause) and not lineage.has_expired(clause.id, now)]
        return live if filter is None else [clause for clause in live if lineage.end_within(clause, passes) is None]

    for row in map(lineage.records.__getitem__, lineage.records if saying is None else {*_nodes_saying(view, saying)}):
        if lineage.is_stated_fact(row.id):
            scopes: dict[tuple[str | None, str | None], list[ClauseRow]] = {}
            for clause in lineage.wording(row.id):
                said = lineage.record_of(clause)
                scopes.setdefault((said.agent_id, said.session_id), []).append(clause)
            for clauses in (clauses for clauses in scopes.values() if shown(clauses)):
                # A later scope's id is its first clause's, which stays when the first scope's memory goes.
                id = row.id if twin_id(clauses[0].id) == row.id else clauses[0].id
                newest = max(reversed(shown(clauses)), key=lambda c: (c.until is None, lineage.record_of(c).at))
                nodes = [row.id] if len(scopes) == 1 else [clause.id for clause in clauses]
                yield Version(id, as_record(view, newest.id), clauses, nodes)
        elif (row.kind == "fact" or WHOLE in (row.metadata or "")) and shown(parts := lineage.parts(row.id)):
            record = as_record(view, row.id)
            if row.kind == "fact" or WHOLE in record.metadata:
                yield Version(str(record.metadata.get(UPDATES) or row.id), record, parts, [row.id])
