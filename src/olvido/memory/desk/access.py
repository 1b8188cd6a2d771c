"""The access export: everything that is held on one person, and nothing of anyone else's."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from olvido.forget.kept_items import keepers_for, selections
from olvido.forget.request import Request
from olvido.language.items import namespace_of
from olvido.language.phrases import Phrase
from olvido.language.terms import canonical
from olvido.lineage.graph import Lineage
from olvido.lineage.threads import exported_threads
from olvido.lineage.views import View
from olvido.memory.desk.access_page import as_page
from olvido.memory.desk.requests import Requests
from olvido.memory.engine import Engine
from olvido.memory.files.exporting import new_file
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.reasons import Selector
from olvido.recall.present import as_record
from olvido.records import Record

FORMAT = 1
_SHOWN = ("id", "kind", "role", "name", "agent_id", "text", "metadata", "redacted", "held", "restricted", "expires_at")
_MODELS = {"adapter": "adapters", "shard": "shared_adapters", "cache": "caches", "export": "exported_adapters"}


@dataclass(frozen=True, slots=True)
class AccessExport:
    """Everything that is held on one person. No forget reaches a copy that you save or send.

    Attributes:
        content: All of it, as JSON values.
        notices: What to look at before it is sent. They are for you, and are not in it.
    """

    content: Mapping[str, Any] = field(repr=False)
    notices: tuple[str, ...] = ()

    def to_json(self) -> str:
        """For a program to read."""
        return json.dumps(self.content, indent=2, ensure_ascii=False)

    def to_html(self) -> str:
        """For the person to read: one page, with no script, that loads nothing."""
        return as_page(self.content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new file that only its owner can read.

        Args:
            path: It is JSON if this ends in `.json`, and otherwise the page.
        """
        with new_file(Path(path)) as file:
            file.write(self.to_json() if Path(path).suffix.lower() == ".json" else self.to_html())


def gather(engine: Engine, user_id: str, speakers: Collection[str], profile: Collection[Record]) -> AccessExport:
    with engine.reading(user_id) as served:
        view = served.whole()
        lineage, (others, notices) = view.lineage, _of_others(view, speakers)
        records = [as_record(view, id) for id in lineage.records if id not in others]
        threads = [_shown(r) | {"name": r.session_id, "states": s} for r, s in exported_threads(lineage, user_id)]
        facts = [_shown(record) for record in records if lineage.is_stated_fact(record.id) and not record.superseded_at]
        records = [record for record in records if not lineage.is_stated_fact(record.id)]
        history = list(_history(lineage, records, others))
        models = Counter[str](artifact.kind for artifact in lineage.artifacts.values())
        fingerprints = sum(map(len, lineage.fingerprints.values()))
    kept, unsure = _kept_for(engine, user_id)
    if unsure:
        notices.append(f"{unsure} item(s) are left out: their namespace has this user, but they may be another's.")
    items = [record for record in (*records, *kept) if namespace_of(record.session_id) and record.key]
    records = [record for record in records if not (namespace_of(record.session_id) and record.key)]
    conversations: dict[str | None, list[dict[str, Any]]] = {}
    for record in sorted((record for record in records if record.kind == "episode"), key=lambda record: record.at):
        conversations.setdefault(record.session_id, []).append(_shown(record) | {"key": record.key})
    content = {
        "olvido": "access",
        "format": FORMAT,
        "user_id": user_id,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "profile": [record.text for record in profile if record.id not in others],
        "conversations": [{"session_id": name, "messages": said} for name, said in conversations.items()],
        "facts": facts,
        "history": history,
        "derived": [_shown(record) for record in records if record.kind not in ("episode", "example")],
        "items": [_shown(r) | {"namespace": namespace_of(r.session_id), "key": _item_key(r)} for r in items],
        "threads": threads,
        "taught": [_shown(record) for record in records if record.kind == "example"],
        "models": {name: models[kind] for kind, name in _MODELS.items()},
        "fingerprints": fingerprints,
        "holds": [_shown(r) for r in (*records, *items) if r.held] + [each for each in threads if each["held"]],
        "requests": [each.to_dict() | {"receipts": []} for each in Requests(engine).list(state="all", user_id=user_id)],
        "receipts": [_receipt(receipt) for receipt in log.receipts(engine.store, user_id)],
        "left_out": sum(lineage.size(id) > 0 for id in others) + unsure,
    }
    if not (lineage.has_any or kept):
        notices.append("The store has no records under this user id. Check its spelling before you answer.")
    return AccessExport(content, tuple(notices))


def _shown(record: Record) -> dict[str, Any]:
    fields = record.to_dict()
    more = {"at": record.local_at.isoformat(), "out_of_use": [c.text for c in record.clauses if c.restricted]}
    return {name: fields[name] for name in (*_SHOWN, "superseded_at", "sources")} | more


def _item_key(record: Record) -> str:
    return (record.key or "").partition(" ")[2]


def _history(lineage: Lineage, records: Collection[Record], others: Collection[str]) -> Iterator[dict[str, Any]]:
    for record, clause in ((each, clause) for each in records for clause in each.clauses):
        if clause.superseded_at and record.role == "user":
            later = lineage.clauses.get(clause.superseded_by or "")
            yield {
                "text": lineage.clauses[clause.id].statement,
                "at": record.local_at.isoformat(),
                "until": clause.superseded_at.isoformat(),
                "replaced_by": later.statement if later and later.id not in others else None,
            }


def _of_others(view: View, speakers: Collection[str]) -> tuple[set[str], list[str]]:
    """In a chat of several people: what may be the others', and all that was made from that."""
    lineage = view.lineage
    told = [row for row in lineage.records.values() if row.kind == "episode"]
    names = {canonical(row.name or "") for row in told if row.role == "user"}
    if not (own := set(map(canonical, speakers)) or names & {canonical(view.user_id)}):
        several = "Not all messages here are under one name. Say which names are this person's, to leave out the rest."
        return set(), [several] * (len(names) > 1)
    others = {row.session_id for row in told if row.role == "user" and row.name and canonical(row.name) not in own}
    phrases = [Phrase(name) for name in names - own - {""}]
    found, theirs = set[str](), dict[str | None, bool]()
    for row in told:
        if row.role == "user":
            # With no name, in a conversation that others are in, it could be anyone's.
            theirs[row.session_id] = row.session_id in others and canonical(row.name or "") not in own
        replies = (clause.text for clause in lineage.parts(row.id) if row.role != "user")
        if theirs.get(row.session_id) or any(phrase.occurs_in(text) for text in replies for phrase in phrases):
            found.add(row.id)
    waiting = list(found)
    while waiting:
        nodes = [id := waiting.pop(), *(clause.id for clause in lineage.parts(id))]
        made = {target for node in nodes for target in lineage.targets(node) if target in lineage.records} - found
        found.update(nodes, made)
        waiting += made
    left = f"What {len(phrases)} other name(s) said is left out. Check that none is theirs, and read the replies."
    return found, [left] * bool(phrases) + [f"{len(own - names)} of the speakers that you named said nothing."] * bool(
        own - names
    )


def _kept_for(engine: Engine, user_id: str) -> tuple[list[Record], int]:
    """Their items that were filed under someone else, and how many more a forget would leave for review."""
    request, keepers = Request(user_id, Selector.EVERYTHING), []
    for keeper in keepers_for(engine.store, request):
        with engine.reading(keeper) as view:
            keepers.append(view.whole().copy())
    records, unsure = list[Record](), 0
    for view, chosen in selections(keepers, request):
        sure, doubtful = (
            {view.lineage.clauses[id].record_id: 0 for id in ids} for ids in (chosen.clauses, chosen.review)
        )
        records, unsure = records + [as_record(view, id) for id in sure], unsure + len(doubtful)
    return records, unsure


def _receipt(receipt: Receipt) -> dict[str, Any]:
    """One that reached several users has their tags and counts, and the reference of someone else's request."""
    if len(receipt.entry["users"]) == 1 and not receipt.entry["all_users"]:
        return receipt.to_dict()
    return {"id": receipt.id, "time": receipt.entry["time"], "outcome": receipt.outcome, "several_users": True}
