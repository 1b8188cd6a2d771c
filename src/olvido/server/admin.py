"""Routes that change how the store is run. They take the scope `admin`."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field

from olvido.forget.places.webhooks import LONGEST, TIMEOUT
from olvido.memory.desk.retention import MOST_DAYS
from olvido.server.access import Calling
from olvido.server.shapes import Body, Name, Page

router = APIRouter(prefix="/v1", tags=["Administration"])


class Named(Body):
    name: Name


class Registering(Named):
    url: Annotated[str, Field(min_length=1, max_length=2000)]
    text: bool = Field(False, description="Send the erased text too, and not only ids.")
    timeout: Annotated[float, Field(gt=0, le=LONGEST)] = TIMEOUT


class Ruling(Named):
    days: Annotated[float, Field(gt=0, le=MOST_DAYS)]
    kind: Name | None = None
    agent_id: Name | None = None
    metadata: dict[str, Any] | None = None
    dry_run: bool = False


@router.get("/places")
def places(caller: Calling) -> Page[dict[str, Any]]:
    """The places that every forget waits for."""
    return Page(items=caller.memory(None, "admin").engine.places.described())


@router.post("/places/register")
def register(body: Registering, caller: Calling) -> dict[str, str]:
    """Have every forget call an address. The secret that signs the calls is given only now."""
    return {"secret": caller.memory(None, "admin").register_url(**body.model_dump())}


@router.post("/places/unregister", status_code=204)
def unregister(body: Named, caller: Calling) -> None:
    """Stop waiting for a place."""
    caller.memory(None, "admin").unregister(body.name)


@router.get("/retention")
def retention(caller: Calling) -> Page[dict[str, Any]]:
    """Each retention rule, with what it would erase now."""
    return Page(items=[each.to_dict() for each in caller.memory(None, "admin").retention.plan()])


@router.post("/retention/set")
def set_rule(body: Ruling, caller: Calling) -> dict[str, Any]:
    """Add or replace a rule, and count what it would erase now. The server applies it within ten minutes."""
    return caller.memory(None, "admin").retention.set(**body.model_dump()).to_dict()


@router.post("/retention/remove", status_code=204)
def remove_rule(body: Named, caller: Calling) -> None:
    """Stop applying a rule."""
    caller.memory(None, "admin").retention.remove(body.name)


@router.post("/key/rotate")
def rotate(caller: Calling) -> dict[str, str]:
    """Sign with a new key from now on."""
    return {"public_key": caller.memory(None, "admin").rotate_key()}
