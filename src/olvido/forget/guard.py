"""The backflow guard: keyed fingerprints that keep an erased claim from being stored again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from olvido.forget.place import Loss, WholePlace
from olvido.forget.walk import Reach
from olvido.language.clauses import is_question, without_clauses
from olvido.language.marks import Mark, marks
from olvido.language.terms import canonical, terms
from olvido.lineage.views import View
from olvido.places import Finding
from olvido.reasons import Selector
from olvido.store.keys import Keys

WINDOW = 30
"""The two terms of a mark count when they are at most this many terms apart."""


class Guard(WholePlace):
    """Fingerprints are scoped to the user, so the same claim by someone else is unaffected."""

    name = "guard"
    counted = ("fingerprints",)

    def __init__(self, keys: Keys, enabled: bool) -> None:
        self._keys = keys
        self.enabled = enabled

    def block(self, reach: Reach, loss: Loss) -> None:
        """Fingerprint the erased clauses, their marks, and the imported rows that they came from."""
        # What is rolled back never happened.
        if not self.enabled or reach.request.selector is Selector.REWIND:
            return
        view, lineage = reach.view, reach.view.lineage
        found = {self._of_mark(view, mark) for mark in reach.marks}
        for clause in map(lineage.clauses.__getitem__, reach.clauses):
            # "Noted." and "Thank you!" give nothing away, and must stay sayable.
            if marks(clause.statement):
                found.add(self._of_clause(view, clause.statement))
            if origin := lineage.record_of(clause).origin:
                found.add(origin)
        loss.change.fingerprints = sorted(found - lineage.fingerprints)
        loss.counts["fingerprints"] = len(loss.change.fingerprints)

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        detail = "Keyed fingerprints keep it from being stored again. Whoever has the key can test guesses on them."
        count = summary["counts"]["fingerprints"]
        return {self.name: Finding("retained", detail, {"fingerprints": count})} if count else {}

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

    def screen(self, view: View, text: str) -> str:
        return without_clauses(text, lambda clause: self.blocks(view, clause))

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
    return any(view.lineage.is_told(clause) for clause in view.index.holding(mark))
