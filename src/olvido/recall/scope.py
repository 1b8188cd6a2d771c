"""Which clauses a query may be given: by time, retention, filters and what the prompt already holds."""

import numpy as np

from olvido.lineage.exchanges import Exchanges, Mask, Numbers
from olvido.lineage.index import NEVER
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.recall.filters import Candidate, Filter
from olvido.recall.query import Query
from olvido.store.rows import ClauseRow


class Scope:
    """Its masks have an entry for each row of the index.

    Attributes:
        visible: Said by the time asked about, not expired, and passed by the filter.
        current: Of those, what holds at that time. What a filter cannot see does not supersede within it.
        served: Of those, what is not excluded.
    """

    def __init__(self, view: View, query: Query) -> None:
        self._view, index, columns = view, view.index, view.index.columns
        self.exchanges = Exchanges.of(view)
        self.visible: Mask = columns["recallable"] & (columns["expires"] > query.now)
        if query.as_of is not None:
            self.visible &= columns["since"] <= query.as_of
        self._until = columns["until"].copy()
        if filters := [each for each in (query.filter, query.said) if each]:
            self.visible &= (passed := np.logical_and.reduce(list(map(self._passed, filters))))
            for clause in index.clauses(np.flatnonzero(self.visible & (self._until < NEVER)).tolist()):
                until = view.lineage.end_within(clause, lambda other: bool(passed[index.rows[other.id]]))
                self._until[index.rows[clause.id]] = NEVER if until is None else until
        self.current: Mask = self.visible & (self._until > (query.now if query.as_of is None else query.as_of))
        excluded = np.zeros(self.exchanges.size, np.bool_)
        excluded[[index.messages[id] for id in query.exclude if id in index.messages]] = True
        self.served: Mask = (self.visible if query.any_time else self.current) & ~excluded[self.exchanges.of_row]

    def _passed(self, filter: Filter) -> Mask:
        index, lineage = self._view.index, self._view.lineage
        filter.check(iter(lineage.records.values()))
        rows = [*map(lineage.records.get, index.messages), None]
        passed: Mask = np.array([bool(row and filter.passes(Candidate(row))) for row in rows])[self.exchanges.of_row]
        for fact in filter.names & {"kind"} and [id for id in lineage.records if lineage.is_stated_fact(id)]:
            for clause in (lineage.clauses[id] for id in lineage.sources(fact) if id in index.rows):
                passed[index.rows[clause.id]] = filter.passes(Candidate(lineage.record_of(clause), fact=True))
        return passed

    def serves(self, clause: ClauseRow) -> bool:
        return bool(self.served[self._view.index.rows[clause.id]])

    def as_seen(self, clause: ClauseRow) -> ClauseRow:
        until = int(self._until[self._view.index.rows[clause.id]])
        if until == (NEVER if clause.until is None else clause.until):
            return clause
        return clause._replace(until=None if until == NEVER else until, successor=None)

    def heir(self, clause: ClauseRow) -> ClauseRow | None:
        """What now holds in place of a superseded clause."""
        clauses, rows, seen = self._view.lineage.clauses, self._view.index.rows, set()
        while clause.cause != Cause.DERIVED and (new := clauses.get(clause.successor or "")) and new.id not in seen:
            seen.add(new.id)
            if self.current[rows[(clause := new).id]]:
                return clause
        return None

    def heirs(self, ended: Numbers) -> tuple[list[int], list[int]]:
        """Of these rows, those whose heir is served, and the heirs' rows."""
        index = self._view.index
        pairs = [(old, self.heir(old)) for old in index.clauses(ended.tolist())]
        kept = [(index.rows[old.id], index.rows[new.id]) for old, new in pairs if new and self.serves(new)]
        return [old for old, _ in kept], [new for _, new in kept]
