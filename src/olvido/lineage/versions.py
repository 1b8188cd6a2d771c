"""Which clauses are versions of one another, and which of those links are only guesses."""

from collections.abc import Iterator
from itertools import pairwise

from olvido.language.terms import canonical, terms
from olvido.lineage.graph import Lineage
from olvido.reasons import Cause, Reason
from olvido.store.rows import ClauseRow, RecordRow


class Versions:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._ended_by: dict[str, list[ClauseRow]] = {}  # by the record that ended them
        for old in lineage.clauses.values():
            if old.cause != Cause.DERIVED and (new := lineage.clauses.get(old.successor or "")):
                self._ended_by.setdefault(new.record_id, []).append(old)
        # Erasing one version breaks the chain of successors, but the others still share their key.
        keyed: dict[str, list[RecordRow]] = {}
        for row in lineage.records.values():
            if row.key and self._unrestricted(row.id):
                keyed.setdefault(row.key, []).append(row)
        in_order = (sorted(rows, key=lambda row: row.at) for rows in keyed.values())
        self._after = {old.id: new.id for rows in in_order for old, new in pairwise(rows)}
        self._before = {new: old for old, new in self._after.items()}

    def next_to(self, clause_id: str) -> Iterator[tuple[str, Reason, bool]]:
        """The versions just before and after a clause, each with whether that is a guess."""
        record = self._lineage.clauses[clause_id].record_id
        earlier = [*self._ended_by.get(record, ()), *self._unrestricted(self._before.get(record))]
        for old in {clause.id: clause for clause in earlier}.values():
            for new, guessed, named in self._later(old):
                if new == clause_id:
                    yield old.id, Reason.EARLIER_VALUE, guessed and not named
        for new, guessed, _ in self._later(self._lineage.clauses[clause_id]):
            yield new, Reason.LATER_VALUE, guessed

    def _later(self, old: ClauseRow) -> Iterator[tuple[str, bool, bool]]:
        """Each with whether it is a guess, and whether a key or the caller made it the successor."""
        lineage, successors = self._lineage, []
        if old.cause != Cause.DERIVED and (new := lineage.clauses.get(old.successor or "")):
            if old.cause == Cause.INFERRED:
                yield new.id, True, False
            else:
                successors.append(new)
        record = self._after.get(old.record_id)
        if record and old.cause != Cause.RESTORED and old in self._unrestricted(old.record_id):
            successors.append(lineage.counterpart(old, record))
        for new in successors:
            if self._is_clear(old, new):
                yield new.id, False, True
            else:
                yield from ((part.id, True, part is new) for part in lineage.parts(new.record_id))

    def _is_clear(self, old: ClauseRow, new: ClauseRow) -> bool:
        """A key or the caller names a whole message. If it says several things, their words must show which."""
        said, parts = canonical(new.statement), self._lineage.parts
        if said == canonical(old.statement):
            return True
        if any(said == canonical(other.statement) for other in parts(old.record_id)):
            return False
        return len(parts(new.record_id)) == 1 or not set(terms(old.statement)).isdisjoint(terms(new.statement))

    def _unrestricted(self, record_id: str | None) -> list[ClauseRow]:
        """What a forget has restricted is as good as gone, so no later record with its key is a version of it."""
        if record_id is None:
            return []
        restricted = {id for each in self._lineage.records[record_id].restrictions for id in each.clauses}
        return [clause for clause in self._lineage.parts(record_id) if clause.id not in restricted]
