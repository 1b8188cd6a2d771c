"""Routes for receipts, and for what proves them."""

import json
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from pydantic import Field

from olvido.memory.desk.verbs import wanted_receipts
from olvido.proof.checkpoint import Checkpoint
from olvido.proof.receipt import Receipt
from olvido.records import is_id
from olvido.server import shapes
from olvido.server.access import Calling
from olvido.server.paging import after

router = APIRouter(prefix="/v1", tags=["Proof"])


class Proving(shapes.Body):
    receipt: dict[str, Any] | None = None
    since: shapes.Text | None = Field(None, description="The text of an earlier checkpoint.")


def _receipt(given: dict[str, Any] | None) -> Receipt | None:
    return None if given is None else Receipt.from_json(json.dumps(given))


@router.post("/receipts")
def receipts(body: shapes.Receipts, caller: Calling) -> shapes.Page[dict[str, Any]]:
    """Receipts, oldest first."""
    store = caller.memory(body.user_id, "read").engine.store
    if body.id and not is_id(body.id):
        return shapes.Page(items=[])
    wanted = replace(
        wanted_receipts(store, body.user_id, body.reference, body.since, body.until, body.outcome), id=body.id
    )
    found = wanted.find(store, after=after(body), newest_first=body.newest_first)
    seen = list(islice((receipt for receipt in found if caller.may_see(receipt.entry)), body.limit + 1))
    following = str(seen[-2].entry["sequence"]) if len(seen) > body.limit else None
    return shapes.Page(items=[receipt.to_dict() for receipt in seen[: body.limit]], next=following)


@router.post("/verify")
def verify(body: shapes.Verify, caller: Calling) -> shapes.Verified:
    """Check the audit log, that it holds this receipt, and that it has only grown since this checkpoint."""
    memory, earlier = caller.shared("read"), Checkpoint.from_text(body.checkpoint) if body.checkpoint else None
    found = memory.verify(_receipt(body.receipt) or (), checkpoint=earlier)
    return shapes.Verified(ok=found.ok, **asdict(found))


@router.post("/prove")
def prove(body: Proving, caller: Calling) -> dict[str, Any]:
    """A proof, to be checked elsewhere, that the log has this receipt and has only grown since this checkpoint."""
    memory, since = caller.shared("read"), Checkpoint.from_text(body.since) if body.since else None
    return memory.prove(_receipt(body.receipt), since=since).to_dict()


@router.get("/checkpoint", response_class=PlainTextResponse)
def checkpoint(caller: Calling) -> str:
    """The log's size and Merkle root, as a signed note."""
    return caller.shared().checkpoint().text


@router.get("/key")
def key(caller: Calling) -> dict[str, str]:
    """The public key that verifies receipts."""
    return {"public_key": caller.shared().public_key}
