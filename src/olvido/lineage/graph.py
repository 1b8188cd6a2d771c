"""One user's lineage graph, in RAM."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress

from olvido.language.clauses import is_question
from olvido.language.terms import canonical, terms
from olvido.reasons import Cause
from olvido.store.rows import Artifact, Change, ClauseRow, EdgeKind, Link, RecordRow


@dataclass(slots=True, repr=False)
class Lineage:
    """Records, clauses and artifacts by id, in order of arrival, and the edges between them.

    What a forget has restricted is set apart in `restricted`, so no read has to filter it out. Such a record is in
    `records` as it would be after the erasure, if at all, and in `originals` as it is stored.
    """

    records: dict[str, RecordRow] = field(default_factory=dict)
    clauses: dict[str, ClauseRow] = field(default_factory=dict)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    fingerprints: dict[int, set[bytes]] = field(default_factory=dict)  # by period
    restricted: dict[str, ClauseRow] = field(default_factory=dict)
    originals: dict[str, RecordRow] = field(default_factory=dict)
    _arrival: dict[str, None] = field(default_factory=dict)  # the order of records, when some were last set apart
    _parts: dict[str, list[str]] = field(default_factory=dict)
    _targets: dict[str, dict[str, EdgeKind]] = field(default_factory=dict)
    _sources: dict[str, dict[str, EdgeKind]] = field(default_factory=dict)
    _judges: dict[str, frozenset[str]] = field(default_factory=dict)  # the clauses that have had a link to each
    _keyed: dict[str, dict[str, None]] = field(default_factory=dict)  # the records that have each key
    _ended: dict[str, dict[str, None]] = field(default_factory=dict)  # the clauses that have had each as successor

    def __contains__(self, node_id: str) -> bool:
        return node_id in self.records or node_id in self.clauses or node_id in self.artifacts

    @property
    def has_any(self) -> bool:
        """False for someone whom the store does not know, or who has left only fingerprints."""
        return bool(self.records or self.artifacts or self.originals)

    def copy(self) -> "Lineage":
        return Lineage(
            dict(self.records),
            dict(self.clauses),
            dict(self.artifacts),
            {period: set(digests) for period, digests in self.fingerprints.items()},
            dict(self.restricted),
            dict(self.originals),
            dict(self._arrival),
            {record: list(parts) for record, parts in self._parts.items()},
            {node: dict(edges) for node, edges in self._targets.items()},
            {node: dict(edges) for node, edges in self._sources.items()},
            dict(self._judges),
            {key: dict(ids) for key, ids in self._keyed.items()},
            {successor: dict(ids) for successor, ids in self._ended.items()},
        )

    def apply(self, change: Change) -> None:
        for node in change.removed:
            self._remove(node)
        for source, target, _ in change.cut:
            self._targets.get(source, {}).pop(target, None)
            self._sources.get(target, {}).pop(source, None)
        # Whatever the change rewrites of a restricted record is put together first, and set apart again afterwards.
        touched = {*(r.id for r in change.records), *(c.record_id for c in change.clauses)} if self.originals else set()
        rejoined = self._rejoin(touched & self.originals.keys())
        for row in change.records:
            if (old := self.records.get(row.id)) and old.key != row.key:
                self._drop_key(old)
            if row.key is not None:
                self._keyed.setdefault(row.key, {})[row.id] = None
            self.records[row.id] = row
        for clause in change.clauses:
            if clause.id not in self.clauses:
                self._parts.setdefault(clause.record_id, []).append(clause.id)
            self.clauses[clause.id] = clause
            if clause.successor:
                self._ended.setdefault(clause.successor, {})[clause.id] = None
            for link in clause.links if clause.verdicts else ():
                self._judges[link.earlier] = self._judges.get(link.earlier, frozenset()) | {clause.id}
        self._set_apart({*rejoined, *(row.id for row in change.records if row.restriction)})
        self.artifacts.update((artifact.id, artifact) for artifact in change.artifacts)
        for source, target, kind in change.edges:
            self._targets.setdefault(source, {})[target] = kind
            self._sources.setdefault(target, {})[source] = kind
        for period in change.dropped:
            self.fingerprints.pop(period, None)
        for digest, period in change.fingerprints:
            self.fingerprints.setdefault(period, set()).add(digest)

    def _rejoin(self, record_ids: set[str]) -> set[str]:
        for id in record_ids:
            self.records[id] = self.originals.pop(id)
            named = (clause for restriction in self.records[id].restrictions for clause in restriction.clauses)
            back = {clause: self.restricted.pop(clause) for clause in named if clause in self.restricted}
            self.clauses |= back
            self._parts[id] = sorted([*self._parts.get(id, ()), *back], key=lambda part: self.clauses[part].position)
        return record_ids

    def _set_apart(self, record_ids: set[str]) -> None:
        if record_ids:
            self._arrival |= dict.fromkeys(self.records)
        for row in (row for row in map(self.records.__getitem__, record_ids) if row.restriction):
            self.originals[row.id], restrictions = row, row.restrictions
            for id in {clause for restriction in restrictions for clause in restriction.clauses} & self.clauses.keys():
                self.restricted[id] = self.clauses.pop(id)
            self._parts[row.id] = [id for id in self._parts.get(row.id, ()) if id in self.clauses]
            entries = json.loads(row.metadata or "{}")
            lost = {key for restriction in restrictions for key in compress(entries, restriction.metadata)}
            self.records[row.id] = row._replace(
                metadata=json.dumps({k: v for k, v in entries.items() if k not in lost}, ensure_ascii=False),
                key=None if any(restriction.key for restriction in restrictions) else row.key,
                name=None if any(any(each.metadata[len(entries) :]) for each in restrictions) else row.name,
                origin=None,
                redacted=True,
            )
            if not self._parts[row.id]:
                del self.records[row.id], self._parts[row.id]

    def whole(self) -> "Lineage":
        """A copy with what is restricted put back, for an export or to see what a request concerns."""
        twin = self.copy()
        Lineage._rejoin(twin, set(self.originals))
        twin.records = {id: twin.records[id] for id in (*self._arrival, *twin.records) if id in twin.records}
        return twin

    def as_stored(self, row: RecordRow) -> RecordRow:
        """A row that was read from `records`, with what its restriction hides. A rewrite must not lose that."""
        if (original := self.originals.get(row.id)) is None:
            return row
        return original._replace(
            held=row.held, unextracted=row.unextracted, restriction=row.restriction, reading=row.reading
        )

    def is_restricted(self, node: str) -> bool:
        return node in self.restricted or (node in self.originals and node not in self.records)

    def _drop_key(self, row: RecordRow) -> None:
        if row.key is not None and (ids := self._keyed.get(row.key)):
            ids.pop(row.id, None)
            if not ids:
                del self._keyed[row.key]

    def with_key(self, key: str | None) -> list[RecordRow]:
        """Oldest first."""
        rows = filter(None, map(self.records.get, self._keyed.get(key, ()) if key is not None else ()))
        return sorted((row for row in rows if row.key == key), key=lambda row: row.at)

    def ended_by(self, clause_id: str | None) -> list[ClauseRow]:
        clauses = filter(None, map(self.clauses.get, self._ended.get(clause_id or "", ())))
        return [clause for clause in clauses if clause.successor == clause_id]

    def _remove(self, node: str) -> None:
        if row := self.originals.get(node) or self.records.get(node):
            self._drop_key(row)
        self.records.pop(node, None)
        self.artifacts.pop(node, None)
        self._parts.pop(node, None)
        self.restricted.pop(node, None)
        self.originals.pop(node, None)
        self._judges.pop(node, None)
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

    def links_to(self, clause_id: str) -> list[tuple[ClauseRow, Link]]:
        """The later clauses that a reader has linked to this one, each with its link."""
        later = filter(None, map(self.clauses.get, sorted(self._judges.get(clause_id, ()))))
        return [(clause, link) for clause in later for link in clause.links if link.earlier == clause_id]

    def unlinked(self, going: Collection[str]) -> list[ClauseRow]:
        """The other clauses that have links to these, without them. A score is made from both texts."""
        judges = sorted({judge for id in going for judge in self._judges.get(id, ()) if judge not in going})
        rows = filter(None, (self.clauses.get(id) or self.restricted.get(id) for id in judges))
        return [row.linked(link for link in row.links if link.earlier not in going) for row in rows]

    def parts(self, record_id: str) -> list[ClauseRow]:
        """A record's own clauses, in order."""
        return [self.clauses[id] for id in self._parts.get(record_id, ())]

    def size(self, record_id: str) -> int:
        return len(self._parts.get(record_id, ()))

    def record_of(self, clause: ClauseRow) -> RecordRow:
        return self.records[clause.record_id]

    def speaker_of(self, clause: ClauseRow) -> str:
        """Their name in a form that can be compared, or "" if the message had none."""
        return canonical(self.record_of(clause).name or "")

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

    def counterpart(self, old: ClauseRow, record_id: str) -> ClauseRow:
        """The clause of a later version that replaces `old`: its repeat, or else the changed one most like it."""
        parts = self.parts(record_id)
        if len(parts) == 1:
            return parts[0]
        said, words = canonical(old.statement), set(terms(old.statement))
        before = {canonical(clause.statement) for clause in self.parts(old.record_id)}

        def likeness(new: ClauseRow) -> tuple[bool, bool, int]:
            text = canonical(new.statement)
            return text == said, text not in before, len(words.intersection(terms(new.statement)))

        return max(parts, key=likeness)

    def has_expired(self, node: str, now: int) -> bool:
        """Past its retention limit, and so not served, though not yet erased."""
        rows = [self.record_of(clause) for clause in self.wording(node)]
        return all(row.expires_at is not None and row.expires_at <= now and not row.held for row in rows)

    def session(self, session_id: str | None) -> Iterator[RecordRow]:
        return (row for row in self.records.values() if row.session_id == session_id)

    def in_conversations(self) -> list[ClauseRow]:
        """All clauses, each session's together and in order of time. Those of derived records come last."""
        spoken = sorted((row for row in self.records.values() if row.kind == "episode"), key=lambda row: row.at)
        sessions: dict[str | None, list[RecordRow]] = {}
        for row in spoken:
            sessions.setdefault(row.session_id, []).append(row)
        derived = (row for row in self.records.values() if row.kind != "episode")
        return [clause for row in chain(*sessions.values(), derived) for clause in self.parts(row.id)]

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
                restored.append(clause._replace(until=last.until, successor=last.successor, cause=cause, due=None))
        return restored

    def end_within(self, clause: ClauseRow, sees: Callable[[ClauseRow], bool]) -> int | None:
        """When a clause stops holding for someone who `sees` only some. A guess that they cannot see ends nothing."""
        while clause.cause == Cause.INFERRED and (new := self.clauses.get(clause.successor or "")) and not sees(new):
            clause = new
        return clause.until

    def superseded(self) -> tuple[list[ClauseRow], list[ClauseRow]]:
        """The stale clauses: those that a key or the caller ended, and those that only a reader's guess did."""
        # An earlier version of an agent's notes is a source of the present one, and no stale value by being so.
        ended = [
            c
            for c in self.clauses.values()
            if c.until is not None and (c.successor or self.record_of(c).maker != "notes")
        ]
        guesses = {clause.successor for clause in ended if clause.cause == Cause.INFERRED}
        guessed = {c.id for c in ended if c.cause in (Cause.INFERRED, Cause.DERIVED) and c.successor in guesses}
        return [c for c in ended if c.id not in guessed], [c for c in ended if c.id in guessed]
