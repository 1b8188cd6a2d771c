"""A record's neighbours in the lineage."""

from collections import Counter
from dataclasses import dataclass

from olvido.lineage.views import View
from olvido.recall.present import as_record
from olvido.records import Record


@dataclass(frozen=True, slots=True)
class Links:
    """What a record was made from, and what was made from it. An edge's kind is `supports`, `blends` or `saw`.

    Attributes:
        sources: The kind of edge and the record, for each record that it was made from.
        derived: The same, for each record that was made from it.
        artifacts: How many other things were made from it, by kind, such as `cache` or `adapter`.
    """

    sources: tuple[tuple[str, Record], ...]
    derived: tuple[tuple[str, Record], ...]
    artifacts: dict[str, int]


def links_of(view: View, id: str, now: int) -> Links:
    """A record can be cited by its own id, by its clauses', or by the facts that those state."""
    lineage = view.lineage
    clauses = [clause.id for clause in lineage.wording(id)]
    facts = [fact for clause in clauses if (fact := lineage.fact_of(clause))]
    owners = [lineage.clauses[clause].record_id for clause in clauses]

    def records(edges: dict[str, str]) -> tuple[tuple[str, Record], ...]:
        whole = {lineage.clauses[n].record_id if n in lineage.clauses else n: kind for n, kind in edges.items()}
        served = (n for n in whole if n != id and n in lineage.records and not lineage.has_expired(n, now))
        return tuple((whole[node], as_record(view, node)) for node in served)

    targets: dict[str, str] = {
        t: kind for node in (*owners, *clauses, *facts) for t, kind in lineage.targets(node).items()
    }
    artifacts = Counter[str](lineage.artifacts[node].kind for node in targets if node in lineage.artifacts)
    sources: dict[str, str] = dict(lineage.sources(owners[0] if id in lineage.clauses else id))
    return Links(records(sources), records(targets), dict(artifacts))
