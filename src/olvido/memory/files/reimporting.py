"""Storing an export again, with its lineage and history, less whatever this store has forgotten since."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from olvido.errors import InputError
from olvido.forget.kept_items import other_parts
from olvido.language.items import namespace_of
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.memory.files import formats
from olvido.memory.files.exported import Node, read_users
from olvido.memory.files.formats import ImportOptions
from olvido.memory.files.staging import ADDED, WITHHELD, Staging, staged
from olvido.reasons import Skip
from olvido.store.rows import Change, Edge
from olvido.upkeep.writing import Writer

BATCH = 64
ROWS = 1000
"""Of each kind, in one transaction."""


def import_export(
    engine: Engine, path: Path, user_id: str | None, options: ImportOptions, users: list[str], total: int
) -> dict[str, Counter[str]]:
    """It holds one of the file's users at a time. If it is interrupted, the next import starts afresh."""
    superseding = set[str]()

    def one_pass(staging: Staging) -> None:
        done, staged_ids = 0, set[str]()
        with engine.store.writing_for(*users):
            engine.store.stages.give_up(users)
        for named, nodes in read_users(path, formats.read(path, options)):
            if (user := user_id or named) not in users:
                raise InputError(f"{path}: it changed while it was read, so nothing was imported. Import it again.")
            for count in _embed(engine.writer, nodes):
                engine.progress("Storing", done := done + count, total)
            staging.done(user)
            with engine.reading(user) as view:
                change, counts = _rows(engine.writer, view, nodes)
                staging.cited.update(edge.source for edge in change.edges if edge.source in view.lineage)
            if not staged_ids.isdisjoint(ids := [row.id for row in change.records]):
                raise InputError(f"{path}: an id is given twice.")
            staged_ids.update(ids)
            for n in range(0, max(len(change.records), len(change.clauses), len(change.edges), 1), ROWS):
                part = Change(records=change.records[n : n + ROWS], clauses=change.clauses[n : n + ROWS])
                staging.put(user, replace(part, edges=change.edges[n : n + ROWS]), Counter() if n else counts)
            if parts := other_parts(user, change.records):
                with engine.store.writing_for(user):
                    engine.store.keepers.add(user, parts)
            engine.store.keepers.note_depth(user, {namespace_of(row.session_id) for row in change.records})
            superseding.update(user for clause in change.clauses if clause.until is not None)

    counts = staged(engine, dict.fromkeys(users, "export"), one_pass)
    for user in superseding:
        engine.after_supersession(user)
    return counts


def _embed(writer: Writer, nodes: list[Node]) -> Iterator[int]:
    """Give the clauses their vectors. Yields how many records are done."""
    for start in range(0, len(nodes), BATCH):
        batch = nodes[start : start + BATCH]
        vectors = iter(writer.vectors([(node.record.role, [c.statement for c in node.clauses]) for node in batch]))
        for node in batch:
            node.clauses = [clause._replace(vector=next(vectors)) for clause in node.clauses]
        yield len(batch)


def _forgotten(writer: Writer, view: View, nodes: list[Node], here: Mapping[str, str]) -> set[str]:
    """The ids in the file that were erased or restate what was, and those that would have gone with them."""
    blocked = writer.store.blocked([*here, *here.values()])
    gone = {id for id in here if {id, here[id]} & blocked or view.lineage.is_restricted(here[id])}
    new = [node for node in nodes if here[node.record.id] not in view.lineage]
    gone |= {c.id for node in new for c in node.clauses if writer.guard.blocks(view, c.statement)}
    # A record that has lost a clause here is no longer what was read from it.
    gone |= {
        c.id
        for node in nodes
        if here[node.record.id] in view.lineage
        for c in node.clauses
        if here[c.id] not in view.lineage
    }
    size = -1
    while size != len(gone):
        size = len(gone)
        touched = gone | {node.record.id for node in nodes if any(clause.id in gone for clause in node.clauses)}
        for node in new:
            lost = [kind for source, kind in node.sources.items() if source in touched]
            # Which words an entity has from which source is not known, so it goes like a summary.
            derived = lost and node.record.kind != "episode" and (node.clauses or len(lost) == len(node.sources))
            if derived or node.record.id in gone or (node.clauses and all(c.id in gone for c in node.clauses)):
                gone |= {node.record.id, *(clause.id for clause in node.clauses)}
    return gone


def _rows(writer: Writer, view: View, nodes: list[Node]) -> tuple[Change, Counter[str]]:
    """What is new, and a count of the records by what became of them.

    An id is kept only if it is this user's already. Any other gets a new one, always the same, so that importing
    twice adds nothing and no file can write to another user's record.
    """
    lineage, keys = view.lineage, writer.store.keys
    ids = (id for node in nodes for id in (node.record.id, *(clause.id for clause in node.clauses)))
    here = {
        id: id if id in lineage or lineage.is_restricted(id) else keys.fingerprint("import", view.user_id, id).hex()
        for id in ids
    }
    gone, change, counts = _forgotten(writer, view, nodes, here), Change(), Counter[str]()
    apart = {id for node in nodes for restriction in node.record.restrictions for id in restriction.clauses}
    for node in nodes:
        id = here[node.record.id]
        counts[
            outcome := Skip.ALREADY_STORED if id in lineage else Skip.FORGOTTEN if node.record.id in gone else ADDED
        ] += 1
        if outcome != ADDED:
            continue
        kept = [clause for clause in node.clauses if clause.id not in gone]
        # Its key and metadata may echo the clause that it loses.
        whole = (
            node.record
            if len(kept) == len(node.clauses)
            else node.record._replace(redacted=True, metadata=None, key=None)
        )
        whole = whole._replace(name=writer.guard.passed_name(view, whole.name))
        restrictions = [r._replace(clauses=[here[c] for c in r.clauses if c in here]) for r in whole.restrictions]
        change.records.append(whole._replace(id=id, restriction=json.dumps(restrictions) if restrictions else None))
        counts[WITHHELD] += len(node.clauses) - len(kept)
        for clause in kept:
            links = (link for link in clause.links if link.earlier in here and link.earlier not in gone)
            linked = clause.linked(link._replace(earlier=here[link.earlier]) for link in links)
            successor = here.get(clause.successor or "", clause.successor)
            change.clauses.append(linked._replace(id=here[clause.id], record_id=id, successor=successor))
        cited = {source: kind for source, kind in node.sources.items() if source not in gone and source not in apart}
        change.edges += (Edge(here[source], id, kind) for source, kind in cited.items())
    return change, counts
