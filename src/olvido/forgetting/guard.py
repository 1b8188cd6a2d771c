"""The backflow guard: keyed fingerprints that keep an erased claim from being stored again."""

from collections.abc import Iterator, Sequence

from olvido.forgetting.walk import Reach
from olvido.recall.views import View
from olvido.store.keys import Keys
from olvido.text.marks import Mark, marks
from olvido.text.terms import canonical, terms
from olvido.upkeep.clauses import is_question
from olvido.upkeep.facts import is_told

WINDOW = 30
"""The two terms of a mark count when they are at most this many terms apart."""


class Guard:
    """Fingerprints are scoped to the user, so the same claim by someone else is unaffected."""

    def __init__(self, keys: Keys, enabled: bool) -> None:
        self._keys = keys
        self.enabled = enabled

    def fingerprints(self, view: View, reach: Reach) -> list[bytes]:
        """Of the erased clauses, of their marks, and of the imported rows that they came from."""
        if not self.enabled:
            return []
        lineage = view.lineage
        found = {self._of_mark(view, mark) for mark in reach.marks}
        for clause in map(lineage.clauses.__getitem__, reach.clauses):
            # "Noted." and "Thank you!" give nothing away, and must stay sayable.
            if marks(clause.statement):
                found.add(self._of_clause(view, clause.statement))
            if origin := lineage.record_of(clause).origin:
                found.add(origin)
        return sorted(found - lineage.fingerprints)

    def blocks(self, view: View, text: str, told: Sequence[str] = ()) -> bool:
        """Whether this restates an erased claim that the user has not since made afresh, in a record or in `told`."""
        known = view.lineage.fingerprints
        if not (self.enabled and known):
            return False
        found = terms(text)
        hits = [mark for mark in set(_possible_marks(found)) if self._of_mark(view, mark) in known]
        if self._of_clause(view, text) in known:
            hits.append(tuple(found))
        return any(not _told_again(view, mark, told) for mark in hits)

    def _of_mark(self, view: View, mark: Mark) -> bytes:
        return self._keys.fingerprint("mark", view.user_id, *mark)

    def _of_clause(self, view: View, text: str) -> bytes:
        return self._keys.fingerprint("clause", view.user_id, canonical(text))


def _possible_marks(found: list[str]) -> Iterator[Mark]:
    for position, term in enumerate(found):
        yield (term,)
        for other in found[position + 1 : position + 1 + WINDOW]:
            yield min(term, other), max(term, other)


def _told_again(view: View, mark: Mark, told: Sequence[str]) -> bool:
    if any(set(mark) <= set(terms(text)) and not is_question(text) for text in told):
        return True
    return any(is_told(view.lineage.record_of(clause), clause) for clause in view.index.holding(mark))
