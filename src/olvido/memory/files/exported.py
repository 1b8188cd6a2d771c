"""Reading Olvido's own export back into rows. The file is checked like any other input."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from olvido import inputs
from olvido.errors import InputError
from olvido.lineage.threads import THREAD
from olvido.memory.files.exporting import FORMAT
from olvido.memory.files.formats.rows import Exported, Item, located
from olvido.reasons import Cause
from olvido.store.rows import (
    ENDS,
    LASTS,
    NEVER_READ,
    READ,
    REJECTED,
    SAME,
    WAITING,
    ClauseRow,
    EdgeKind,
    Link,
    RecordRow,
    Restriction,
)
from olvido.upkeep.writing import EDGE_KINDS

DAY = 24 * 3600


@dataclass(slots=True, repr=False)
class Node:
    """A record with the ids that the file gave it. Its clauses have no vectors yet."""

    record: RecordRow
    clauses: list[ClauseRow]
    sources: dict[str, EdgeKind]


def _time(value: Any, what: str) -> int | None:
    return None if value is None else inputs.micros(value, what)


def _loose_text(value: Any, what: str) -> str:
    return inputs.text(f"{value}.", what)[:-1] if isinstance(value, str) else inputs.text(value, what)


def _clause(record_id: str, fields: Mapping[str, Any]) -> ClauseRow:
    if (
        fields["cause"] not in (None, *Cause)
        or type(fields["position"]) is not int
        or not 0 <= fields["position"] < 2**31
    ):
        raise ValueError
    return ClauseRow(
        inputs.name(fields["id"], "a clause's id"),
        record_id,
        fields["position"],
        _loose_text(fields["lead"], "lead"),
        inputs.text(fields["text"], "a clause's text"),
        _loose_text(fields["subject"], "subject"),
        b"",
        _time(fields["until"], "until"),
        inputs.optional_name(fields["successor"], "successor"),
        fields["cause"],
    ).linked(_link(**each) for each in fields.get("verdicts") or ())


def _link(earlier: Any, kind: Any, score: Any) -> Link:
    if kind not in (ENDS, SAME, REJECTED, LASTS) or not 0 <= score <= 1:
        raise ValueError
    return Link(inputs.name(earlier, "a verdict's clause"), kind, float(score))


def _restriction(job: Any, clauses: Any, metadata: Any, key: Any, facts: Any) -> Restriction:
    ids = [inputs.name(id, "a restricted clause") for id in clauses]
    return Restriction(inputs.name(job, "a restriction's job"), ids, list(map(bool, metadata)), bool(key), [])


def _node(fields: Mapping[str, Any]) -> Node:
    try:
        record = RecordRow(
            inputs.name(fields["id"], "id"),
            fields["kind"],
            inputs.micros(inputs.name(fields["at"], "at")),
            metadata=inputs.metadata(fields["metadata"]),
            tail=_loose_text(fields["tail"], "tail"),
            expires_at=_time(fields["expires_at"], "expires_at"),
        )
        named: dict[str, Any] = {
            n: inputs.optional_name(fields[n], n) for n in ("role", "session_id", "agent_id", "key", "maker")
        }
        named.update((name, bool(fields[name])) for name in ("redacted", "pinned", "held"))
        named |= {"name": inputs.speaker(fields, "it"), "utc_offset": fields.get("utc_offset")}
        if named["utc_offset"] is not None and (
            type(named["utc_offset"]) is not int or abs(named["utc_offset"]) >= DAY
        ):
            raise ValueError
        if (reading := fields.get("reading")) not in (None, WAITING, READ, NEVER_READ):
            raise ValueError
        named["reading"] = reading if named["role"] == "user" else None
        if restrictions := [_restriction(**each) for each in fields.get("restriction") or ()]:
            named |= {"restriction": json.dumps(restrictions), "held": True}
        record = record._replace(**named)
        node = Node(record, [_clause(record.id, clause) for clause in fields["clauses"]], dict(fields["sources"]))
        sizes = {"episode": range(1, 2**31), "fact": range(2)}.get(record.kind, range(1, 2))
        known = record.kind in EDGE_KINDS and record.role in (None, *inputs.ROLES) and len(node.clauses) in sizes
        if known and set(node.sources.values()) <= set(get_args(EdgeKind)):
            return node
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError("it is not a record as Olvido exports them.")


def _check_links(nodes: list[Node]) -> None:
    clauses = {clause.id: clause for node in nodes for clause in node.clauses}
    ids = {*clauses, *(node.record.id for node in nodes)}
    if len(ids) < sum(1 + len(node.clauses) for node in nodes):
        raise InputError("an id is given twice.")
    for node in nodes:
        cites_clauses = not node.clauses or node.record.maker == "notes"
        if not node.sources.keys() <= (clauses.keys() if cites_clauses else ids) or not (node.clauses or node.sources):
            raise InputError("a record's sources are missing from it. Export the user again, whole.")
    ended: set[str | None] = set()
    for start in clauses:
        id: str | None = start
        path: set[str | None] = set()
        while id in clauses and id not in ended:
            if id in path:
                raise InputError("some records supersede each other in a circle.")
            path.add(id)
            id = clauses[id].successor
        ended |= path


def read_users(
    path: Path, items: Iterable[Item], skipped: Counter[str] | None = None
) -> Iterator[tuple[str, list[Node]]]:
    """One user at a time. Saved threads are counted in `skipped`."""
    user, nodes, count, ended = "", list[Node](), 0, False
    for number, item in enumerate(items):
        fields = item.fields if isinstance(item, Exported) else {}
        if number == 0 and (fields.get("olvido"), fields.get("format")) != ("export", FORMAT):
            raise InputError(f"{path}: its first line is missing, or it is from a newer Olvido.")
        if not isinstance(item, Exported) or ended:
            raise InputError(f"{path}: an export must be imported by itself.")
        if nodes and (fields["olvido"] == "end" or fields.get("user_id") != user):
            with located(f"{path}: before {item.where}"):
                _check_links(nodes)
            yield user, nodes
            nodes = []
        if fields["olvido"] == "end":
            ended = fields.get("records") == count
        elif fields["olvido"] == THREAD:
            count += 1
            if skipped is not None:
                skipped["a saved thread, which is exported only to be read"] += 1
        elif number:
            with located(f"{path}: {item.where}"):
                user, count = inputs.name(fields.get("user_id"), "user_id"), count + 1
                nodes.append(_node(fields))
    if not ended:
        raise InputError(f"{path}: it is cut short, or lines are missing from it.")
