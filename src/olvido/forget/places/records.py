"""Records and what was derived from them: the rows that go, the purge of the store's files, and their check."""

import json
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from olvido.forget.kept import RARE, as_matches, count_kept
from olvido.forget.kept_items import other_parts
from olvido.forget.place import Loss, Visit, WholePlace
from olvido.forget.request import Match
from olvido.forget.scan import Search, patterns, search
from olvido.forget.select import NAME, metadata_entries
from olvido.forget.walk import Reach, erased_terms
from olvido.language.clauses import without_clauses
from olvido.language.items import namespace_of, what_is_left
from olvido.language.marks import by_rarity
from olvido.language.nested import ERASED
from olvido.language.terms import terms
from olvido.places import Erasure, Finding
from olvido.reasons import Kept, Reason, Selector
from olvido.store.protocol import Store
from olvido.store.rows import CONSOLIDATED, Edge, RecordRow, Restriction
from olvido.store.vectors import is_absent, unpacked
from olvido.switching import with_pauses

PINNED = Finding("pending", "An open read in another connection keeps the old pages in the write-ahead log.")
KEYS_DESTROYED = Finding(
    "unreachable",
    "The keys were destroyed, not the bytes. The keyring reports no version of them. Ciphertext may stay in the "
    "database, its write-ahead log, replicas and backups, and cannot be decrypted without them.",
    {"scanned": False, "keys_destroyed": True},
)
_REMOVED = ("clauses", "derived_erased", "metadata_entries")
_HELD = "Records under legal hold were left whole."
_RESTRICTED = (
    "What matched under a legal hold is stored and exported, and used for nothing else. Lifting the hold erases it."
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
        clauses = [lineage.clauses[id] for id in reach.clauses if lineage.clauses[id].record_id not in reach.held]
        erased, redacted = reach.records - reach.held, {clause.record_id for clause in clauses} - reach.records
        loss.redacted += sorted((redacted | reach.metadata.keys()) - reach.held)
        loss.ids.update(erased, (clause.id for clause in clauses))
        change.removed += [*erased, *(clause.id for clause in clauses)]
        # A message that lost a clause may have lost the very one that supported a fact or an entity.
        change.cut += (
            Edge(id, target, kind)
            for id in redacted | (reach.held & reach.touched)
            for target, kind in lineage.targets(id).items()
            if kind == "supports" and target not in loss.ids
        )
        change.records += (_scrubbed(reach, lineage.records[id]) for id in loss.redacted)
        changed = {clause.id: clause for clause in lineage.unlinked({clause.id for clause in clauses})}
        for clause in lineage.as_if_unsaid(reach.clauses) if reach.request.selector is Selector.REWIND else ():
            changed[clause.id] = clause._replace(verdicts=changed.get(clause.id, clause).verdicts)
        change.clauses += changed.values()
        loss.matched += len(selection.clauses) + sum(map(len, selection.metadata.values())) + len(selection.restricted)
        loss.texts += (clause.text for clause in clauses)
        loss.vectors += (
            unpacked(clause.vector).tobytes() for clause in with_pauses(clauses) if not is_absent(clause.vector)
        )
        loss.matches += as_matches(
            reach.view, {clause.id: reach.clauses[clause.id] for clause in clauses}, selection.scores
        )
        _lose_metadata(reach, loss)
        if unlisted := other_parts(user := reach.view.user_id, map(lineage.records.__getitem__, erased)):
            unlisted -= other_parts(
                user, (r for r in reach.view.whole().lineage.records.values() if r.id not in erased)
            )
            loss.commits.append(partial(self.store.keepers.remove, user, unlisted))
        _restrict(reach, loss)
        count_kept(reach, loss)
        loss.redo += _redo(reach)
        episodes = sum(lineage.records[id].kind == "episode" for id in erased)
        loss.counts.update(
            clauses=len(clauses),
            messages_erased=episodes,
            messages_redacted=len(redacted),
            derived_erased=len(erased) - episodes,
            metadata_entries=sum(len(keys) for id, keys in reach.metadata.items() if id not in reach.held),
            replies_kept=len(reach.witnesses - reach.records),
            held=loss.kept[Kept.HOLD],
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
        # A job that has lost its escrow has only its own id, and the counts.
        if {*erasure.ids} - {erasure.job_id} or any(erasure.counts[name] for name in _REMOVED):
            return self.check_files(erasure)
        if erasure.counts["held"]:
            return Finding("retained", "All that matched is under legal hold, so none was erased.", {"scanned": False})
        return Finding("untouched", "Nothing matched in the records, so none was changed.", {"scanned": False})

    def check_files(self, erasure: Erasure) -> Finding:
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
        return Finding(
            "erased", "It was deleted, and a scan of every byte of the store's files found no stray copy.", figures
        )

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        counts = summary["counts"]
        detail = "Facts, summaries, entities and taught pairs share the files of the records, and their check."
        figures = {"erased": counts["derived_erased"], "for_the_caller_to_redo": counts["redo"]}
        lines = {"derived": Finding(findings[self.name].status, detail, figures)}
        if not counts["derived_erased"]:
            lines["derived"] = Finding("untouched", "No fact, summary, entity or taught pair was erased.", figures)
        if held := counts["held"]:
            automatic = summary["selector"] in (Selector.EXPIRED, Selector.SUPERSEDED)
            lines["holds"] = Finding("retained", _HELD if automatic else _RESTRICTED, {"records": held})
        return lines


def _wanted(erasure: Erasure) -> list[bytes]:
    return patterns(erasure.texts, erasure.vectors) if erasure.scan else []


def _lose_metadata(reach: Reach, loss: Loss) -> None:
    records = reach.view.lineage.records
    for id in reach.records - reach.held:
        loss.texts += (line for text in metadata_entries(records[id]).values() for line in text.split("\n"))
    for id, lost in reach.metadata.items():
        entries = metadata_entries(reach.view.lineage.as_stored(records[id]))
        loss.metadata[id] = [key in lost for key in entries]
        loss.digest.append(f"{id}:{len(lost)}")
        for key in sorted(lost) if id not in reach.held else ():
            loss.texts += entries[key].split("\n")
            loss.matches.append(Match(id, id, "metadata", Reason.METADATA, reach.view.user_id, entries[key]))


def _restrict(reach: Reach, loss: Loss) -> None:
    """A held record keeps its rows, and notes what it would have lost. That is cut out of the lineage."""
    lineage = reach.view.lineage
    for id in sorted(reach.held & (reach.touched | reach.metadata.keys())):
        row, clauses = lineage.records[id], [clause.id for clause in lineage.parts(id) if clause.id in reach.clauses]
        facts = [fact for clause in clauses if (fact := lineage.fact_of(clause))]
        new = Restriction(loss.job_id, clauses, loss.metadata.get(id, []), _scrubbed(reach, row).key != row.key, facts)
        loss.change.records.append(row._replace(restriction=json.dumps([*row.restrictions, new])))
        loss.restricted += clauses
        for node in [*clauses, *[id] * (id in reach.records)]:
            loss.change.cut += (Edge(node, target, kind) for target, kind in lineage.targets(node).items())
            loss.change.cut += (Edge(source, node, kind) for source, kind in lineage.sources(node).items())
    loss.digest += loss.restricted


def _redo(reach: Reach) -> list[str]:
    """The caller's derived records that go although they have an unrestricted source left to be made from."""
    lineage, gone = reach.view.lineage, reach.records | reach.clauses.keys()
    return sorted(
        row.id
        for row in map(lineage.records.__getitem__, reach.records - reach.held)
        if row.kind != "episode" and row.maker is None and lineage.sources(row.id).keys() - gone
        if not any(clause.id in reach.selection.clauses for clause in lineage.parts(row.id))
    )


def _scrubbed(reach: Reach, row: RecordRow) -> RecordRow:
    lost_keys = reach.metadata.get(row.id, ())
    parts, metadata = reach.view.lineage.parts(row.id), {}
    surviving = {clause.statement for clause in parts if clause.id not in reach.clauses}
    row = row._replace(
        redacted=True,
        name=None if NAME in lost_keys else row.name,
        # It is a fingerprint of the erased text too; the guard, if it is on, keeps it from here.
        origin=None if any(clause.id in reach.clauses for clause in parts) else row.origin,
    )
    if namespace_of(row.session_id) and row.key:
        return _scrubbed_item(reach, row, surviving)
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
        metadata=json.dumps(metadata, ensure_ascii=False) if metadata else None,
        key=None if erased_terms(parts, reach) & set(terms(row.key or "")) else row.key,
    )


def _scrubbed_item(reach: Reach, row: RecordRow, surviving: set[str]) -> RecordRow:
    """A program reads an item by its key and its fields' names, so those stay unless a rare word of them goes."""
    lost = erased_terms(reach.view.lineage.parts(row.id), reach) | set(terms(reach.request.matter))

    def telling(name: str) -> bool:
        return any(zipf < RARE and term in lost for term, zipf in by_rarity(name.replace("_", " ")).items())

    value = what_is_left("", json.loads(row.metadata or "{}"), lambda clause: clause not in surviving, telling)
    namespace, _, key = (row.key or "").partition(" ")
    key = f"{ERASED} {row.id[:8]}" if telling(key) else key
    return row._replace(metadata=json.dumps(value, ensure_ascii=False), key=f"{namespace} {key}")
