"""Rows that cannot be read as they were written: a quick test for them, and what can be saved of them.

A salvaged row keeps its id and its edges, so that a forget can take it and all that was made from it. It is listed in
`Change.damaged`, and is not served until `olvido doctor --fix` has stored it in place of the damaged one.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from olvido.store import vectors
from olvido.store.backend import Backend, Damaged
from olvido.store.rows import Artifact, Change, ClauseRow, Edge, EdgeKind, Fingerprint, RecordRow, Restriction, Span

Row = TypeVar("Row", RecordRow, ClauseRow, Edge)
FAULTS = (Damaged, ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError)
"""What decoding a damaged row can raise."""
LOST = "\N{REPLACEMENT CHARACTER}"
"""What stands for text that cannot be read."""
_ADAPTER = {"line", "mode", "weights", "taints", "outcomes"}
_NEEDED = {"adapter": _ADAPTER, "shard": _ADAPTER, "link": {"line", "sources"}, "state": {"thread"}}
_RECORD_ID, _VECTOR, _VERDICTS = (itemgetter(ClauseRow._fields.index(f)) for f in ("record_id", "vector", "verdicts"))
_ID, _METADATA, _RESTRICTION = (itemgetter(RecordRow._fields.index(f)) for f in ("id", "metadata", "restriction"))


def named(ids: Collection[str], most: int = 20) -> str:
    return ", ".join(sorted(ids)[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


def refusal(ids: Collection[str]) -> Damaged:
    return Damaged(
        f"Rows of this user's are damaged: {named(ids, 3)}. Restore a backup, or run `olvido doctor --fix`, which "
        "keeps what can be read. A forget works as they are."
    )


def _types(row: type) -> list[tuple[Any, ...]]:
    """Those that each field may have, the usual one first."""
    found = [get_args(hint) or (hint,) for hint in get_type_hints(row).values()]
    return [(str,) if isinstance(types[0], str) else types for types in found]


def selected(row: type[Any]) -> str:
    """The columns of a row. One bit tells text from a blob in SQLite, and a blob would come back undecoded."""
    columns = zip(row._fields, _types(row), strict=True)
    return ", ".join(f"CAST({name} AS TEXT)" if types[0] is str else name for name, types in columns)


def artifact(id: str, kind: str, info: str) -> Artifact:
    found = json.loads(info)
    if not found.keys() >= _NEEDED.get(kind, set()) or (kind == "state" and not found.keys() & {"content", "sealed"}):
        raise ValueError
    return Artifact(id, kind, found)  # type: ignore[arg-type]


def unreadable(id: str) -> Artifact:
    return Artifact(id, "damaged", {})


def _is_restricted_soundly(row: RecordRow) -> bool:
    with suppress(*FAULTS):
        return all(tuple(map(type, each)) == (str, list, list, bool, list) for each in row.restrictions)
    return False


def _is_linked_soundly(row: ClauseRow) -> bool:
    with suppress(*FAULTS):
        return all(tuple(map(type, link)) == (str, str, float) for link in row.links)
    return False


def looks_sound(rows: Change, dimensions: int | None, *, whole: bool) -> bool:
    """For rows that decoded. Every load runs it, so it has no loop in Python."""
    sizes = set(map(len, map(_VECTOR, rows.clauses)))
    metadata = json.loads(f"[{','.join(texts := set(filter(None, map(_METADATA, rows.records))))}]")
    return (
        (not sizes or sizes <= vectors.sizes(dimensions or vectors.dimensions_of(rows.clauses[0].vector)))
        and list(map(type, metadata)) == [dict] * len(texts)
        and all(map(_is_restricted_soundly, filter(_RESTRICTION, rows.records)))
        and all(map(_is_linked_soundly, filter(_VERDICTS, rows.clauses)))
        and (not whole or set(map(_ID, rows.records)).issuperset(map(_RECORD_ID, rows.clauses)))
    )


def _value(raw: Any, types: tuple[Any, ...]) -> tuple[Any, bool]:
    """The nearest value of the right type, and whether it is the one that was stored."""
    kind = types[0]
    if raw is None:
        return (None, True) if type(None) in types else (kind(), False)
    if kind is str and isinstance(raw, bytes):
        return (text := raw.decode(errors="replace")), text.encode() == raw
    if isinstance(raw, int if kind is bool else kind):
        return raw, True
    return (None if type(None) in types else bool(raw) if kind is bool else kind()), False


def raw_rows(database: Backend, table: str, fields: Iterable[str], where: str, *values: Any) -> list[Any]:
    columns = ", ".join(map(database.undecoded.format, fields))
    return database.run(f"SELECT {columns} FROM {table} WHERE {where}", *values)


def text_of(raw: Any) -> str:
    return str(_value(raw, (str,))[0])


def read_rows(database: Backend, *spans: Span) -> Change:
    """One user's rows as they are stored, value by value."""
    found = Change(reindex=True)

    def raw(table: str, fields: Sequence[str]) -> list[Any]:
        where = "slot > ? AND slot <= ? ORDER BY slot"
        return [row for span in spans for row in raw_rows(database, table, fields, where, *span)]

    def rows(table: str, kind: type[Row]) -> Iterable[Row]:
        types = _types(kind)
        for stored in raw(table, kind._fields):
            values, sound = zip(*map(_value, stored, types), strict=True)
            if not all(sound):
                found.damaged.add(values[0])
            yield kind._make(values)

    found.records, found.clauses = list(rows("records", RecordRow)), list(rows("clauses", ClauseRow))
    # Of the kinds, this is the one under which a forget leaves the least behind.
    found.edges = [e if e.kind in get_args(EdgeKind) else e._replace(kind="blends") for e in rows("edges", Edge)]
    stored_fingerprints = map(Fingerprint._make, raw("fingerprints", Fingerprint._fields))
    found.fingerprints = [row for row in stored_fingerprints if tuple(map(type, row)) == (bytes, int)]
    for stored in raw("artifacts", Artifact._fields):
        (id, kind, info), sound = zip(*(_value(value, (str,)) for value in stored), strict=True)
        row = unreadable(id)
        with suppress(*FAULTS):
            # A thread can go on with a wrong letter in it. Nothing else that an artifact says can be trusted so.
            row = artifact(id, kind, info) if all(sound) or kind == "state" else row
        found.artifacts.append(row)
        if row.kind == "damaged" or not all(sound):
            found.damaged.add(id)
    return found


def salvaged(rows: Change, dimensions: int | None) -> Change:
    """Opened rows, with a stand-in for each value that makes no sense. A record that lost text reads as redacted."""
    damaged, usual = set(rows.damaged), Counter(vectors.dimensions_of(row.vector) for row in rows.clauses if row.vector)
    size = dimensions or max([1, *(found for found, _ in usual.most_common(1))])
    garbled = {row.record_id for row in rows.clauses if row.id in damaged and LOST in row.lead + row.statement}

    def clause(row: ClauseRow) -> ClauseRow:
        if not _is_linked_soundly(row):
            row = row.linked(())
            damaged.add(row.id)
        fits = len(row.vector) in vectors.sizes(size) and vectors.dimensions_of(row.vector) == size
        if fits and np.isfinite(vectors.unpacked(row.vector)).all():
            return row
        damaged.add(row.id)
        return row._replace(vector=vectors.absent(size))

    def record(row: RecordRow) -> RecordRow:
        row = row._replace(redacted=True) if row.id in garbled else row
        if not _is_restricted_soundly(row):
            # Which of its clauses a forget matched is lost, so none is served.
            whole = Restriction("", [clause.id for clause in rows.clauses if clause.record_id == row.id], [], True, [])
            row = row._replace(restriction=json.dumps([whole]))
            damaged.add(row.id)
        with suppress(*FAULTS):
            if not row.metadata or isinstance(json.loads(row.metadata), dict):
                return row
        damaged.add(row.id)
        return row._replace(metadata=json.dumps({"damaged": row.metadata}, ensure_ascii=False))

    clauses, records = list(map(clause, rows.clauses)), list(map(record, rows.records))
    return replace(rows, records=records, clauses=clauses, damaged=damaged)


def with_owners(rows: Change) -> Change:
    """A clause is reached through its record, so one whose record is missing is given a stand-in."""
    known = set(map(_ID, rows.records))
    orphans = [row for row in rows.clauses if row.record_id not in known]
    owners = [RecordRow(id, "episode", 0, "user", redacted=True) for id in dict.fromkeys(map(_RECORD_ID, orphans))]
    return replace(rows, records=[*rows.records, *owners], damaged=rows.damaged | {row.id for row in orphans})


def drop_garbled(database: Backend, slots: tuple[int, int], change: Change) -> None:
    """Delete the rows that a change removes or replaces, and whose ids are too damaged for SQL to match."""
    nodes = {*change.removed, *(row.id for rows in (change.records, change.clauses, change.artifacts) for row in rows)}
    ends = {*change.removed, *(end for edge in (*change.edges, *change.cut) for end in edge[:2])}
    for table in ("records", "clauses", "artifacts", "edges"):
        columns, going = (("source", "target"), ends) if table == "edges" else (("id",), nodes)
        for slot, *stored in raw_rows(database, table, ["slot", *columns], "slot > ? AND slot <= ?", *slots):
            ids = list(map(text_of, stored))
            if LOST in "".join(ids) and going.intersection(ids):
                database.run(f"DELETE FROM {table} WHERE slot = ?", slot)
