"""Records and what was derived from them: the rows that go, the purge of the store's files, and their check."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from olvido.forget.place import Loss, Visit, WholePlace
from olvido.forget.request import Match
from olvido.forget.scan import Search, patterns, search
from olvido.forget.select import metadata_entries
from olvido.forget.walk import Reach, erased_terms
from olvido.language.clauses import without_clauses
from olvido.language.terms import terms
from olvido.lineage.views import View
from olvido.places import Erasure, Finding
from olvido.reasons import Reason, Selector
from olvido.store.protocol import Store
from olvido.store.rows import CONSOLIDATED, Edge, RecordRow

PINNED = Finding("pending", "An open read in another connection keeps the old pages in the write-ahead log.")
KEYS_DESTROYED = Finding(
    "unreachable",
    "The keys were destroyed, not the bytes. The keyring reports no version of them. Ciphertext may stay in the "
    "database, its write-ahead log, replicas and backups, and cannot be decrypted without them.",
    {"scanned": False, "keys_destroyed": True},
)


class RecordsPlace(WholePlace):
    """The jobs of one visit share one purge and one scan."""

    name = "records"
    counted = tuple(
        """clauses messages_erased messages_redacted derived_erased metadata_entries replies_kept held
        to_rebuild redo""".split()
    )

    def __init__(self, store: Store, visit: Visit) -> None:
        self.store, self._batch, self._wait = store, visit.batch, not visit.quick
        self._purged, self._search = cache(self._purge), cache(self._look)

    def block(self, reach: Reach, loss: Loss) -> None:
        lineage, change, selection = reach.view.lineage, loss.change, reach.selection
        clauses = [lineage.clauses[id] for id in reach.clauses]
        redacted = {clause.record_id for clause in clauses} - reach.records
        loss.ids.update(reach.records, reach.clauses)
        change.removed += [*reach.records, *reach.clauses]
        # A message that lost a clause may have lost the very one that supported a fact or an entity.
        change.cut += (
            Edge(id, target, kind)
            for id in redacted
            for target, kind in lineage.targets(id).items()
            if kind == "supports" and target not in loss.ids
        )
        change.records += (_scrubbed(reach, lineage.records[id]) for id in sorted(redacted | reach.metadata.keys()))
        if reach.request.selector is Selector.REWIND:
            change.clauses += lineage.as_if_unsaid(reach.clauses)
        loss.matched += len(selection.clauses) + sum(map(len, selection.metadata.values()))
        loss.texts += (clause.text for clause in clauses)
        loss.vectors += (clause.vector for clause in clauses)
        loss.matches += _matches(reach.view, reach.clauses)
        kept = selection.near_misses | dict.fromkeys(selection.clauses, Reason.HELD)
        loss.near_misses += _matches(reach.view, {id: why for id, why in kept.items() if id not in reach.clauses})
        _lose_metadata(reach, loss)
        loss.redo += _redo(reach, loss.ids)
        episodes = sum(lineage.records[id].kind == "episode" for id in reach.records)
        loss.counts.update(
            clauses=len(clauses),
            messages_erased=episodes,
            messages_redacted=len(redacted),
            derived_erased=len(reach.records) - episodes,
            metadata_entries=sum(map(len, reach.metadata.values())),
            replies_kept=len(reach.witnesses - reach.records),
            held=len(reach.held),
            to_rebuild=sum(lineage.records[id].maker == CONSOLIDATED for id in reach.records),
            redo=len(loss.redo),
        )

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.ids)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return erasure.scan

    def erase(self, erasure: Erasure) -> None:
        self._purged()

    def _purge(self) -> bool:
        # Among the strays are the files of training checkpoints, whose rows went in the transaction.
        self.store.sweep()
        return not any(e.ids or e.texts for e in self._batch) or self.store.purge(wait=self._wait)

    def _look(self) -> Search | None:
        return search(self.store, sorted({p for erasure in self._batch for p in _wanted(erasure)}), wait=self._wait)

    def check(self, erasure: Erasure) -> Finding:
        if not (erasure.ids or erasure.texts):
            return Finding("erased", "Nothing matched that could be erased, so nothing was.", {"scanned": False})
        if self.store.sealed:
            return KEYS_DESTROYED
        if not self._purged():
            return PINNED
        if not (wanted := set(_wanted(erasure))):
            detail = "Deleted and overwritten, and the write-ahead log emptied. No scan confirmed it."
            return Finding("erased", detail, {"scanned": False})
        if (found := self._search()) is None:
            return PINNED
        figures = {
            "scanned": True,
            "files": found.result.files,
            "bytes": found.result.size,
            "patterns": len(wanted),
            "patterns_in_surviving_rows": len((wanted & found.found) - found.residue),
            "residue": len(wanted & found.residue),
            "rewritten": found.rewritten,
        }
        if figures["residue"]:
            return Finding(
                "pending", "Erased bytes are still in the store's files. `olvido scan` shows where.", figures
            )
        return Finding("erased", "A scan of every byte of the store's files found no residue.", figures)

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        counts = summary["counts"]
        detail = "Facts, summaries, entities and taught pairs share the files of the records, and their check."
        figures = {"erased": counts["derived_erased"], "for_the_caller_to_redo": counts["redo"]}
        lines = {"derived": Finding(findings[self.name].status, detail, figures)}
        if held := counts["held"]:
            lines["holds"] = Finding("retained", "Records under legal hold were left whole.", {"records": held})
        return lines


def _wanted(erasure: Erasure) -> list[bytes]:
    return patterns(erasure.texts, erasure.vectors) if erasure.scan else []


def _matches(view: View, reasons: Mapping[str, Reason]) -> Iterator[Match]:
    for id, why in reasons.items():
        clause = view.lineage.clauses[id]
        yield Match(id, clause.record_id, view.lineage.record_of(clause).kind, why, view.user_id, clause.statement)


def _lose_metadata(reach: Reach, loss: Loss) -> None:
    records = reach.view.lineage.records
    for id in reach.records:
        loss.texts += (line for text in metadata_entries(records[id]).values() for line in text.split("\n"))
    for id, lost in reach.metadata.items():
        entries = metadata_entries(records[id])
        loss.metadata[id] = [key in lost for key in entries]
        loss.digest.append(f"{id}:{len(lost)}")
        for key in sorted(lost):
            loss.texts += entries[key].split("\n")
            loss.matches.append(Match(id, id, "metadata", Reason.METADATA, reach.view.user_id, entries[key]))


def _redo(reach: Reach, gone: set[str]) -> list[str]:
    """The caller's derived records that go although they have a source left to be made from."""
    lineage = reach.view.lineage
    return sorted(
        row.id
        for row in map(lineage.records.__getitem__, reach.records)
        if row.kind != "episode" and row.maker is None and lineage.sources(row.id).keys() - gone
        if not any(clause.id in reach.selection.clauses for clause in lineage.parts(row.id))
    )


def _scrubbed(reach: Reach, row: RecordRow) -> RecordRow:
    lost_keys = reach.metadata.get(row.id, ())
    parts, metadata = reach.view.lineage.parts(row.id), {}
    surviving = {clause.statement for clause in parts if clause.id not in reach.clauses}
    for key, value in json.loads(row.metadata or "{}").items():
        if key not in lost_keys:
            metadata[key] = value
        # An entry that copies the record's text keeps what the record keeps, unless its name gives something away.
        elif isinstance(value, str) and (rest := without_clauses(value, lambda c: c not in surviving)) not in (
            "",
            value,
        ):
            metadata |= {} if erased_terms(parts, reach) & set(terms(key)) else {key: rest}
    return row._replace(
        redacted=True,
        metadata=json.dumps(metadata, ensure_ascii=False) if metadata else None,
        key=None if erased_terms(parts, reach) & set(terms(row.key or "")) else row.key,
        # It is a fingerprint of the erased text too; the guard, if it is on, keeps it from here.
        origin=None if any(clause.id in reach.clauses for clause in parts) else row.origin,
    )
