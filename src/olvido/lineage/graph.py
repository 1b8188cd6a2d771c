"""One user's lineage graph, in RAM."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from olvido.language.clauses import is_question
from olvido.store.rows import Artifact, Change, ClauseRow, EdgeKind, RecordRow


@dataclass(slots=True, repr=False)
class Lineage:
    """Records, clauses and artifacts by id, in order of arrival, and the edges between them."""

    records: dict[str, RecordRow] = field(default_factory=dict)
    clauses: dict[str, ClauseRow] = field(default_factory=dict)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    fingerprints: set[bytes] = field(default_factory=set)
    _parts: dict[str, list[str]] = field(default_factory=dict)
    _targets: dict[str, dict[str, EdgeKind]] = field(default_factory=dict)
    _sources: dict[str, dict[str, EdgeKind]] = field(default_factory=dict)

    def __contains__(self, node_id: str) -> bool:
        return node_id in self.records or node_id in self.clauses or node_id in self.artifacts

    def copy(self) -> "Lineage":
        return Lineage(
            dict(self.records),
            dict(self.clauses),
            dict(self.artifacts),
            set(self.fingerprints),
            {record: list(parts) for record, parts in self._parts.items()},
            {node: dict(edges) for node, edges in self._targets.items()},
            {node: dict(edges) for node, edges in self._sources.items()},
        )

    def apply(self, change: Change) -> None:
        for node in change.removed:
            self._remove(node)
        for source, target, _ in change.cut:
            self._targets.get(source, {}).pop(target, None)
            self._sources.get(target, {}).pop(source, None)
        self.records.update((row.id, row) for row in change.records)
        for clause in change.clauses:
            if clause.id not in self.clauses:
                self._parts.setdefault(clause.record_id, []).append(clause.id)
            self.clauses[clause.id] = clause
        self.artifacts.update((artifact.id, artifact) for artifact in change.artifacts)
        for source, target, kind in change.edges:
            self._targets.setdefault(source, {})[target] = kind
            self._sources.setdefault(target, {})[source] = kind
        self.fingerprints.update(change.fingerprints)

    def _remove(self, node: str) -> None:
        self.records.pop(node, None)
        self.artifacts.pop(node, None)
        self._parts.pop(node, None)
        clause = self.clauses.pop(node, None)
        if clause and clause.record_id in self._parts:
            self._parts[clause.record_id].remove(node)
        for target in self._targets.pop(node, ()):
            del self._sources[target][node]
        for source in self._sources.pop(node, ()):
            del self._targets[source][node]

    def of_kind(self, *kinds: str) -> list[Artifact]:
        return [artifact for artifact in self.artifacts.values() if artifact.kind in kinds]

    def targets(self, node: str) -> dict[str, EdgeKind]:
        """What was made from a node."""
        return self._targets.get(node, {})

    def sources(self, node: str) -> dict[str, EdgeKind]:
        return self._sources.get(node, {})

    def parts(self, record_id: str) -> list[ClauseRow]:
        """A record's own clauses, in order."""
        return [self.clauses[id] for id in self._parts.get(record_id, ())]

    def size(self, record_id: str) -> int:
        return len(self._parts.get(record_id, ()))

    def record_of(self, clause: ClauseRow) -> RecordRow:
        return self.records[clause.record_id]

    def is_stated_fact(self, node: str) -> bool:
        """Whether this is a fact with no text of its own, which reads as the clauses that state it."""
        return node in self.records and node not in self._parts

    def fact_of(self, clause_id: str) -> str | None:
        return next((target for target in self.targets(clause_id) if self.is_stated_fact(target)), None)

    def wording(self, node: str) -> list[ClauseRow]:
        """The clauses that hold a node's text: itself, its parts, or every statement of a fact."""
        if node in self.clauses:
            return [self.clauses[node]]
        if self.is_stated_fact(node):
            return [self.clauses[source] for source in self.sources(node)]
        return self.parts(node)

    def newest_statement(self, fact_id: str) -> ClauseRow:
        """The clause that a fact reads as: the latest that is current, or else the latest."""
        return max(reversed(self.wording(fact_id)), key=lambda c: (c.until is None, self.record_of(c).at))

    def has_expired(self, node: str, now: int) -> bool:
        """Past its retention limit, and so not served, though not yet erased."""
        rows = [self.record_of(clause) for clause in self.wording(node)]
        return all(row.expires_at is not None and row.expires_at <= now and not row.held for row in rows)

    def session(self, session_id: str | None) -> Iterator[RecordRow]:
        return (row for row in self.records.values() if row.session_id == session_id)

    def is_told(self, clause: ClauseRow) -> bool:
        """Whether the user asserted this. A question about something is no reason to know it."""
        record = self.records[clause.record_id]
        return record.kind == "episode" and record.role == "user" and not is_question(clause.text)

    def as_if_unsaid(self, undone: Collection[str]) -> list[ClauseRow]:
        """The clauses that the `undone` ones superseded, as they would be had those never been said."""
        restored = []
        for clause in self.clauses.values():
            if clause.id not in undone and clause.successor in undone:
                last = clause
                while last.successor is not None and last.successor in undone:
                    last = self.clauses[last.successor]
                cause = clause.cause if last.until is not None else None
                restored.append(clause._replace(until=last.until, successor=last.successor, cause=cause))
        return restored
