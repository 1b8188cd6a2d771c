"""Routes by which the console finds people and shows what is held on one. Restricted text is shown too, and marked."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from olvido.language.identifiers import close_ids
from olvido.language.terms import fold
from olvido.lineage.graph import Lineage
from olvido.lineage.threads import exported_threads
from olvido.lineage.views import View
from olvido.memory.desk.requests import rows_of, shown
from olvido.proof.slip import details_of
from olvido.recall.present import as_record
from olvido.records import Record, is_id
from olvido.server.access import Calling
from olvido.server.desk import as_seen
from olvido.server.paging import after, page
from olvido.server.problems import Refusal
from olvido.server.shapes import Body, Export, Name, One, Page, Paged
from olvido.store.rows import RecordRow

router = APIRouter(prefix="/v1", tags=["People"])
AT_ONCE = 40
"""Messages of a conversation."""
BY_MEANING = 10


class Searching(Paged):
    query: Name | None = Field(None, description="A part of the id, in any letter case and with any accents.")


class Person(Body):
    key: Name = Field(description="What stands for the user in receipts. It says nothing of their id.")


class Browsing(Export):
    show: Literal["facts", "history", "derived", "held", "everything"]
    query: Name | None = Field(None, description="Words that each must have. `everything` adds the closest in meaning.")


@router.get("/me")
def me(caller: Calling) -> dict[str, Any]:
    """This token's scopes, and the key of the user that it is bound to."""
    return {"scopes": caller.token.scopes, "person": caller.token.user}


@router.post("/people")
def people(body: Searching, caller: Calling) -> Page[dict[str, Any]]:
    """Users, the newest first. A search puts the exact id first, and gives similar ones if none has those letters."""
    store, typed = caller.memory(None, "read").engine.store, (body.query or "").strip()
    wanted = fold(typed)
    users = ((n, user) for n, user in store.newest_users(after(body)) if user != typed and wanted in fold(user))
    found = list(islice(users, body.limit + 1))
    exact = store.user_with_tag(store.keys.user_tag(typed)) if typed and not body.cursor else None
    listed = [*filter(None, [exact]), *(user for _, user in found[: body.limit])]
    similar = close_ids(typed, store.user_ids()) if typed and not (listed or body.cursor) else []
    asking = {row.tag for row in store.requests.listed(closed=False)}
    return Page(
        items=[
            {"key": key, "user_id": user, "open_request": key in asking, "only_similar": bool(similar)}
            for user in listed or similar
            for key in [store.keys.user_tag(user)]
        ],
        next=str(found[-2][0]) if len(found) > body.limit else None,
    )


@router.post("/person")
def person(body: Person, caller: Calling) -> dict[str, Any]:
    """Who has this key, with how much is held on them and their requests."""
    store = caller.shared("read").engine.store
    if caller.token.user not in (None, body.key):
        raise Refusal(403, "This token is bound to one user, and that is someone else.")
    rows = rows_of(store, "all", None, body.key) if is_id(body.key) else []
    asking = (details.user_id for row in rows if (details := details_of(store, row.id)))
    user_id = (is_id(body.key) and store.user_with_tag(body.key)) or next(asking, None) or caller.own_user()
    if not user_id:
        raise Refusal(404, "Nothing is held on this person. They may have been erased.")
    memory = caller.memory(user_id, "read")
    with memory.engine.views.reading(user_id, salvage=True) as served:
        lineage = served.whole().lineage
        said = [row for row in lineage.records.values() if row.kind == "episode"]
        counts = {"messages": len(said), "conversations": len({row.session_id for row in said})}
        counts |= {name: sum(1 for _ in _ids(lineage, name)) for name in ("facts", "history", "derived", "held")}
        known = lineage.has_any
    return {
        "key": body.key,
        "user_id": user_id,
        "known": known,
        "counts": counts,
        "speakers": sorted({row.name for row in said if row.role == "user" and row.name})[:100],
        "unnamed": any(row.role == "user" and not row.name for row in said),
        "similar_users": [] if known or caller.token.user else memory.engine.forgetter.similar_users(user_id),
        "requests": [as_seen(caller, shown(store, row)) for row in rows],
    }


def _ids(lineage: Lineage, show: str) -> Iterator[str]:
    """The newest first. A thread stands for itself by its node."""
    rows, threads = reversed(lineage.records.values()), (a for a in lineage.of_kind("state") if a.info.get("reusable"))
    if show == "facts":
        stated = (lineage.newest_statement(row.id) for row in rows if lineage.is_stated_fact(row.id))
        return (clause.id for clause in stated if clause.until is None)
    if show == "history":
        told = (clause for row in rows if row.role == "user" for clause in lineage.parts(row.id))
        return (clause.id for clause in told if clause.until is not None)
    wanted = {"derived": lambda kind, held: kind != "episode", "held": lambda kind, held: held}.get(show)
    found = [(row.id, row.kind, row.held) for row in rows if lineage.size(row.id)]
    found += [(node.id, "thread", bool(node.info.get("held"))) for node in threads]
    return (id for id, kind, held in found if wanted is None or wanted(kind, held))


def _as_item(view: View, id: str, threads: dict[str, Record]) -> dict[str, Any]:
    """With the `message` that it is in, and the text that replaced it."""
    lineage, clause = view.lineage, view.lineage.clauses.get(id)
    record = threads.get(id) or as_record(view, id)
    row, later = lineage.records.get(clause.record_id if clause else id), clause and clause.successor
    return record.to_dict() | {
        "local_at": record.local_at.isoformat(),
        "message": row.id if row and row.kind == "episode" else None,
        "replaced_by": lineage.clauses[later].statement if later and later in lineage.clauses else None,
    }


@router.post("/person/records")
def records(body: Browsing, caller: Calling) -> Page[dict[str, Any]]:
    """A user's facts, earlier facts, derived records or holds, the newest first."""
    memory, words = caller.memory(body.user_id, "read"), fold(body.query or "").split()
    asks = body.show == "everything" and words
    close = memory.recall(body.query or "", user_id=body.user_id, k=BY_MEANING) if asks else []
    with memory.engine.reading(body.user_id) as served:
        view = served.whole()
        lineage, threads = view.lineage, {each.id: each for each, _ in exported_threads(view.lineage, body.user_id)}

        def has_words(id: str) -> bool:
            text = fold(threads[id].text if id in threads else " ".join(c.statement for c in lineage.wording(id)))
            return all(word in text for word in words)

        ids = dict.fromkeys((id for id in _ids(lineage, body.show) if not words or has_words(id)), False)
        for clause in (lineage.clauses.get(hit.clauses[0].id) for hit in close):
            ids |= {clause.record_id: True} if clause and clause.record_id not in ids else {}
        found = page(list(ids), body, str)
        return Page(
            items=[_as_item(view, id, threads) | {"by_meaning": ids[id]} for id in found.items], next=found.next
        )


def _sessions(lineage: Lineage) -> dict[str | None, list[RecordRow]]:
    sessions: dict[str | None, list[RecordRow]] = {}
    for row in sorted((row for row in lineage.records.values() if row.kind == "episode"), key=lambda row: row.at):
        sessions.setdefault(row.session_id, []).append(row)
    return sessions


@router.post("/person/conversations")
def conversations(body: Export, caller: Calling) -> Page[dict[str, Any]]:
    """A user's conversations, the latest first: each one's first message, and how many it has."""
    with caller.memory(body.user_id, "read").engine.reading(body.user_id) as served:
        view = served.whole()
        sessions = sorted(_sessions(view.lineage).values(), key=lambda rows: -rows[-1].at)
        found = page(sessions, body, lambda rows: rows[0].id)
        items = [_as_item(view, rows[0].id, {}) | {"messages": len(rows)} for rows in found.items]
    return Page(items=items, next=found.next)


@router.post("/person/conversation")
def conversation(body: One, caller: Calling) -> dict[str, Any]:
    """The part of a conversation that has this message, with the ids that lead to the `earlier` and `later` parts."""
    with caller.memory(body.user_id, "read").engine.reading(body.user_id) as served:
        view = served.whole()
        if (row := view.lineage.records.get(body.id)) is None or row.kind != "episode":
            raise Refusal(404, "That message is not there. It may have been erased: go back to the conversations.")
        ids = [each.id for each in _sessions(view.lineage)[row.session_id]]
        start = ids.index(row.id) // AT_ONCE * AT_ONCE
        return {
            "items": [_as_item(view, id, {}) for id in ids[start : start + AT_ONCE]],
            "earlier": ids[start - AT_ONCE] if start else None,
            "later": ids[start + AT_ONCE] if start + AT_ONCE < len(ids) else None,
        }
