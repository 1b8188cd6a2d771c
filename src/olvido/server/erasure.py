"""Routes that erase."""

import logging
import threading
from concurrent.futures import Future
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from olvido.forget.request import Order, Request, read_request
from olvido.memory.engine import Engine
from olvido.server import previews, shapes
from olvido.server.access import Caller, Calling, IdempotencyKey
from olvido.server.problems import Refusal

router = APIRouter(prefix="/v1", tags=["Erasure"])
THREAD_NAME = "olvido-forget"


def _start(engine: Engine, request: Request, order: Order) -> list[str]:
    """Returns the job's id once its targets are blocked. The rest goes on in the background, or after a restart."""
    blocked = Future[str]()

    def run() -> None:
        try:
            engine.forget([(request, replace(order, blocked=blocked.set_result))])
        except Exception as error:
            if blocked.done():
                logging.getLogger("olvido.server").error("Job %s met %s.", blocked.result(), type(error).__name__)
            else:
                blocked.set_exception(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    return [blocked.result()]


def _job(caller: Caller, id: str) -> shapes.Job:
    # In this order, since a job's row goes in the transaction that signs its receipt.
    running, signed = caller.is_running(id), caller.receipts_of(id)
    if signed:
        return shapes.Job(
            outcome=signed[-1].outcome,
            id=id,
            status="complete" if signed[-1].status == "complete" else "pending",
            receipt=signed[-1].to_dict(),
        )
    if running:
        return shapes.Job(id=id, status="running")
    raise Refusal(404, "There is no such job.")


def _whose(fields: dict[str, Any]) -> str | None:
    return None if fields["all_users"] else fields["user_id"]


def _accepted(response: Response, id: str) -> shapes.Job:
    response.headers["location"] = f"/v1/jobs/{id}"
    return shapes.Job(id=id, status="running")


@router.post("/forget/plan")
def plan(body: shapes.Selector, caller: Calling) -> dict[str, Any]:
    """What a forget would reach in each place. It changes nothing, and shows text, so it needs `read` too."""
    fields = body.model_dump()
    return caller.plan(caller.memory(_whose(fields), "read", "erase").forget(dry_run=True, **fields))


@router.post("/forget/preview")
def preview(body: shapes.Selector, caller: Calling) -> dict[str, Any]:
    """The same plan as the console shows it: each clause that it names, in its conversation."""
    fields = body.model_dump()
    memory = caller.memory(_whose(fields), "read", "erase")
    return previews.preview(memory.engine, caller.own_part(memory.forget(dry_run=True, **fields)))


@router.post("/restrict")
def restrict(body: shapes.Forget, caller: Calling) -> shapes.Job:
    """Hold what a forget would erase, and take it out of use. Lifting those holds erases it."""
    memory, (request, order) = caller.memory(None, "erase"), read_request(body.model_dump(exclude={"approve"}))
    order = replace(order, actor=order.actor or f"token {caller.token.id}", approved=body.approve)
    return _job(caller, memory.engine.restrict(request, order).job_id)


@router.post("/forget", status_code=202)
def forget(
    body: shapes.Forget, caller: Calling, response: Response, idempotency_key: IdempotencyKey = None
) -> shapes.Job:
    """Start a forget. By the time of the reply no read returns what it erases. Poll the job for its receipt."""
    fields = body.model_dump(exclude={"approve"})
    memory, (request, order) = caller.memory(_whose(fields), "erase"), read_request(fields)
    order = replace(order, actor=order.actor or f"token {caller.token.id}", approved=body.approve)
    # Looked for first: afterwards someone who has just been erased is no user either.
    may_list = caller.token.user is None and "read" in caller.token.scopes
    similar = list(memory.engine.forgetter.similar_users(request.user_id)) if may_list else []
    job = _accepted(response, *caller.once(idempotency_key, body, lambda: _start(memory.engine, request, order)))
    return job.model_copy(update={"similar_users": similar})


@router.post("/rewind", status_code=202)
def rewind(body: shapes.One, caller: Calling, response: Response, idempotency_key: IdempotencyKey = None) -> shapes.Job:
    """Roll a session back to just before this message."""
    memory, order = caller.memory(body.user_id, "erase"), Order(scan=False, actor=f"token {caller.token.id}")
    ids = caller.once(
        idempotency_key, body, lambda: _start(memory.engine, memory.engine.rewinding(body.id, body.user_id), order)
    )
    return _accepted(response, *ids)


@router.get("/jobs/{id}")
def job(id: Annotated[str, Path(pattern="^[0-9a-f]{32}$")], caller: Calling) -> shapes.Job:
    """A forget, with its latest receipt."""
    caller.needs("erase")
    return _job(caller, id)


@router.post("/hold", status_code=204)
def hold(body: shapes.Hold, caller: Calling) -> None:
    """Set a legal hold, or lift it and finish the erasures that it stopped.

    It binds the user, so a token that is bound to a user cannot.
    """
    memory = caller.memory(None, "erase")
    with memory.requests.step(body.reference, body.user_id, "held" if body.on else "released"):
        memory.hold(body.ids, user_id=body.user_id, on=body.on)


@router.post("/drop-fingerprints")
def drop_fingerprints(body: shapes.Drop, caller: Calling) -> dict[str, int]:
    """Destroy the guard's fingerprints of a user's words."""
    return {"dropped": caller.memory(body.user_id, "erase").drop_fingerprints(user_id=body.user_id, runs=body.runs)}


@router.post("/resume")
def resume(caller: Calling) -> shapes.Page[dict[str, Any]]:
    """Finish pending forgets, and erase what has expired or is past a retention rule."""
    return shapes.Page(items=[receipt.to_dict() for receipt in caller.memory(None, "erase").resume()])
