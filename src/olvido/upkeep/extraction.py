"""Having a second, slow reader go over a stored message, for the facts and updates that the first missed."""

from collections.abc import Callable

from olvido.language.readers.protocol import SURE, Reader, Statement
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.store.rows import Change
from olvido.upkeep import facts
from olvido.upkeep.supersession import retire


def material(view: View, reader: Reader, record_id: str) -> tuple[list[Statement], list[Statement]]:
    """A message's clauses, and their candidates with one statement of each fact: all that the reader is shown."""
    new = view.statements(view.lineage.parts(record_id))
    known = (other for clause in new for other in reader.candidates(clause, facts.KnownFacts(view, clause)))
    return new, list({view.lineage.fact_of(other.id): other for other in known}.values())


def read(reader: Reader, new: list[Statement], known: list[Statement]) -> Callable[[View], None]:
    """Ask, outside any lock. The operation returned skips whatever was forgotten in the meantime."""
    found = reader.ends(new, known)

    def operation(view: View) -> None:
        lineage = view.lineage
        for clause in filter(None, map(lineage.clauses.get, found)):
            if not lineage.fact_of(clause.id):
                facts.state(view, clause)
            for old, score in found[clause.id].items():
                if score >= SURE and old in lineage and lineage.fact_of(old) != lineage.fact_of(clause.id):
                    retire(view, lineage.clauses[old], clause, Cause.INFERRED)
        if row := lineage.records.get(new[0].record_id):
            view.apply(Change(records=[row._replace(unextracted=False)]))

    return operation
