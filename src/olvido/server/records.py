"""Routes that write and read records."""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter

from olvido.forget.request import Plan
from olvido.records import Context, Record, Update, id_of, is_id
from olvido.server import shapes
from olvido.server.access import Caller, Calling, IdempotencyKey
from olvido.server.paging import page
from olvido.server.problems import Refusal
from olvido.server.shapes import Page

router = APIRouter(prefix="/v1", tags=["Records"])
_WITHHELD = "withheld"


def _written(
    caller: Caller, key: str | None, body: shapes.ForUser, write: Callable[[], Sequence[Record]]
) -> Page[Record]:
    """A repeat is answered from the store, and so without whatever has been erased since."""
    memory = caller.memory(body.user_id, "write")
    ids = caller.once(key, body, lambda: [record.id for record in write()])
    return Page(items=[record for id in ids if (record := memory.get(id, user_id=body.user_id))])


@router.post("/add")
def add(body: shapes.Add, caller: Calling, idempotency_key: IdempotencyKey = None) -> shapes.Added:
    """Store a text, or OpenAI-style messages."""
    memory, fields = caller.listening(body.user_id, "write"), body.model_dump(exclude={"saw"})
    plans: list[Plan] = []
    context = Context(body.user_id, "", (), tuple(body.saw)) if body.saw else None

    def write() -> list[str]:
        added = memory.add(**fields, context=context)
        plans.extend(filter(None, [added.proposed]))
        asking = [record.id for record in added if record.role == "user" and added.proposed][-1:]
        noticed = [*(f"asked_in {id}" for id in asking), *([f"job {added.receipt.job_id}"] if added.receipt else [])]
        # These are kept with the ids, so that a repeat gives them too.
        return [*(record.id for record in added), *[_WITHHELD] * added.withheld, *noticed]

    ids = caller.once(idempotency_key, body, write)
    items = [record for id in ids if is_id(id) and (record := memory.get(id, user_id=body.user_id))]
    noticed: dict[str, Any] = dict(id.split() for id in ids if " " in id)
    if plans and {"read", "erase"} <= set(caller.token.scopes):
        noticed["proposed"] = caller.plan(plans[0])
    return shapes.Added(items=items, withheld=ids.count(_WITHHELD), **noticed)


@router.post("/derive")
def derive(body: shapes.Derive, caller: Calling, idempotency_key: IdempotencyKey = None) -> Page[Record]:
    """Store something made from other records, so that it goes when they do."""
    memory = caller.memory(body.user_id, "write")
    return _written(caller, idempotency_key, body, lambda: [memory.derive(**body.model_dump())])


@router.post("/supersede")
def supersede(body: shapes.Supersede, caller: Calling, idempotency_key: IdempotencyKey = None) -> Page[Record]:
    """Store a new fact, and end the validity of the one that an id or a description names."""
    memory = caller.memory(body.user_id, "write")

    def write() -> list[Record]:
        with memory.requests.step(body.reference, body.user_id, "corrected"):
            return [memory.supersede(**body.model_dump(exclude={"reference"}))]

    return _written(caller, idempotency_key, body, write)


@router.post("/restore", status_code=204)
def restore(body: shapes.Restore, caller: Calling) -> None:
    """Undo a supersession."""
    with (memory := caller.memory(body.user_id, "write")).requests.step(body.reference, body.user_id, "restored"):
        memory.restore(body.id, user_id=body.user_id)


@router.post("/doubts")
def doubts(body: shapes.Export, caller: Calling) -> Page[Update]:
    """The pairs of current statements of which the later may have ended the earlier."""
    found = caller.memory(body.user_id, "read").doubts(user_id=body.user_id)
    return page(found, body, lambda doubt: doubt.id)


@router.post("/confirm", status_code=204)
def confirm(body: shapes.One, caller: Calling) -> None:
    """Settle a doubt: the later statement supersedes the earlier."""
    caller.memory(body.user_id, "write").confirm(body.id, user_id=body.user_id)


@router.post("/reject", status_code=204)
def reject(body: shapes.One, caller: Calling) -> None:
    """Settle a doubt: both statements hold."""
    caller.memory(body.user_id, "write").reject(body.id, user_id=body.user_id)


@router.post("/consolidate")
def consolidate(body: shapes.ForUser, caller: Calling) -> dict[str, int]:
    """Build summaries, reflections and entities."""
    return caller.memory(body.user_id, "write").consolidate(user_id=body.user_id)


@router.post("/recall")
def recall(body: shapes.Recall, caller: Calling) -> Page[Record]:
    """The best current matches."""
    return Page(items=caller.memory(body.user_id, "read").recall(**body.model_dump()))


@router.post("/context")
def context(body: shapes.ContextFor, caller: Calling) -> shapes.ContextReply:
    """Memories for a prompt. Pass its `sources` as `saw` when you add the reply."""
    return _as_reply(caller.memory(body.user_id, "read").context(**body.model_dump()))


@router.post("/profile")
def profile(body: shapes.ProfileOf, caller: Calling) -> shapes.ContextReply:
    """The few lasting facts that an assistant should always know."""
    return _as_reply(caller.memory(body.user_id, "read").profile(**body.model_dump()))


def _as_reply(found: Context) -> shapes.ContextReply:
    return shapes.ContextReply.model_validate(found, from_attributes=True)


@router.post("/get")
def get(body: shapes.One, caller: Calling) -> Record:
    """A record or a clause."""
    if record := caller.memory(body.user_id, "read").get(body.id, user_id=body.user_id):
        return record
    raise Refusal(404, "This user has no record with that id.")


@router.post("/history")
def history(body: shapes.History, caller: Calling) -> Page[Record]:
    """The versions of one fact, oldest first."""
    return Page(items=caller.memory(body.user_id, "read").history(**body.model_dump()))


@router.post("/lineage")
def lineage(body: shapes.One, caller: Calling) -> shapes.LinksReply:
    """What a record was made from, and what was made from it."""
    links = caller.memory(body.user_id, "read").lineage(body.id, user_id=body.user_id)
    sources, derived = ([shapes.Link(edge=e, record=r) for e, r in side] for side in (links.sources, links.derived))
    return shapes.LinksReply(sources=sources, derived=derived, artifacts=links.artifacts)


@router.post("/transcript")
def transcript(body: shapes.Transcript, caller: Calling) -> Page[Record]:
    """A session's messages."""
    memory = caller.memory(body.user_id, "read")
    return page(memory.transcript(user_id=body.user_id, session_id=body.session_id), body, id_of)


@router.post("/export")
def export(body: shapes.Export, caller: Calling) -> Page[Record]:
    """Every record held for a user, superseded ones too."""
    return page(caller.memory(body.user_id, "read").export(user_id=body.user_id), body, id_of)


@router.post("/users")
def users(body: shapes.Paged, caller: Calling) -> Page[str]:
    """Everyone who has a record."""
    memory = caller.memory(None, "read")
    return page(memory.users(), body, memory.engine.store.keys.user_tag)
