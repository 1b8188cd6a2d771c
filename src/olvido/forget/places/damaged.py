"""Rows that could not be read whole. They are matched on what is left of them, and a receipt owns up to that."""

from collections.abc import Mapping
from typing import Any

from olvido.forget.place import Loss, WholePlace
from olvido.forget.walk import Reach
from olvido.places import Finding
from olvido.reasons import Kept, Selector
from olvido.store.protocol import Store


class DamagedPlace(WholePlace):
    """Its rows lie in the files of the records, so it shares their purge and their status."""

    name = "damaged"
    counted = ("damaged_erased", "damaged_kept")

    def __init__(self, store: Store) -> None:
        self._store = store

    def block(self, reach: Reach, loss: Loss) -> None:
        if not (damaged := reach.view.damaged):
            return
        going = {artifact.id for artifact in reach.reached("damaged")}
        if reach.request.selector is Selector.EVERYTHING and reach.named:
            # Damage can cut a record off from the clauses through which it is reached.
            going |= {row.id for row in reach.view.lineage.records.values() if not row.held} - loss.ids
        loss.ids |= going
        loss.matched += len(going)
        loss.change.removed += sorted(going)
        loss.change.damaged |= damaged
        erased = damaged.intersection(loss.change.removed)
        loss.counts.update(damaged_erased=len(erased), damaged_kept=len(damaged - erased))
        loss.kept[Kept.DAMAGED] += len(damaged - erased)

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        erased, kept = (summary["counts"].get(name, 0) for name in self.counted)
        users = len(self._store.unnamed()) if summary["all_users"] else 0
        figures = {"erased": erased, "kept": kept, "users_unsearched": users}
        if kept or users:
            detail = "Damaged rows could not be searched in full, and may hold it. `olvido doctor` names them."
            return {self.name: Finding("not_covered", detail, figures)}
        detail = "Damaged rows went with the records. A scan can look only for what could be read of them."
        return {self.name: Finding(findings["records"].status, detail, figures)} if erased else {}
