"""Routes for privacy requests, and for the access export."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import Field

from olvido.memory.desk.requests import MAX_WORDING, PrivacyRequest, rows_of, shown
from olvido.records import is_id
from olvido.server.access import Caller, Calling
from olvido.server.paging import page
from olvido.server.problems import Refusal
from olvido.server.shapes import Body, Day, ForRequest, ForUser, Name, Page, Paged
from olvido.store.requests import RequestRow

router = APIRouter(prefix="/v1", tags=["Requests"])
Kind = Literal["erasure", "access", "correction", "restriction"]


class Opening(Body):
    kind: Kind
    user_id: Name | None = Field(None, description="Leave it out for someone who is only mentioned by others.")
    reference: Name | None = Field(None, description="It stays on the log, so put nothing personal in it.")
    wording: Annotated[str, Field(min_length=1, max_length=MAX_WORDING)] | None = None
    received: Day | None = None
    due: Day | None = Field(None, description="The default is a calendar month after it was received.")


class Listing(Paged):
    state: Literal["open", "closed", "all"] = "open"
    kind: Kind | None = None
    user_id: Name | None = None
    query: Name | None = Field(None, description="A part of the reference, in any letter case.")


class Ticket(Body):
    reference: Name


class Showing(Body):
    reference: Name | None = None
    id: Name | None = Field(default=None, description="The request's id, in place of its reference.")


class Closing(Ticket):
    resolution: Literal["answered", "refused", "withdrawn"] = "answered"


class Extending(Ticket):
    due: Day


class Access(ForUser, ForRequest):
    speakers: Annotated[list[Name], Field(max_length=100)] = Field([], description="The person's own names in a chat.")


def as_seen(caller: Caller, request: PrivacyRequest) -> dict[str, Any]:
    """With the `person` by which `/v1/person` finds its user. It has the wording only for a token that may read."""
    request = replace(request, receipts=tuple(each for each in request.receipts if caller.may_see(each.entry)))
    if "read" not in caller.token.scopes:
        request = replace(request, user_id=None, wording=None, receipts=())
    tag = request.user_id and caller.shared().engine.store.keys.user_tag(request.user_id)
    return request.to_dict() | {"person": tag}


def _own_row(caller: Caller, body: Showing, *scopes: str) -> RequestRow:
    rows = caller.shared(*scopes).engine.store.requests
    if (body.reference is None) == (body.id is None):
        raise Refusal(400, "Give either a reference or an id.")
    row = rows.find(body.reference.strip()) if body.reference else is_id(body.id or "") and rows.with_id(body.id or "")
    if caller.token.user and not (row and row.tag == caller.token.user):
        raise Refusal(403, "This token is bound to one user, and that is no request of theirs.")
    if not row:
        raise Refusal(404, "There is no such request. Look for it among all requests.")
    return row


@router.post("/requests/open")
def open_request(body: Opening, caller: Calling) -> dict[str, Any]:
    """Put a request in the queue. Nothing is erased or exported yet."""
    return as_seen(caller, caller.memory(body.user_id, "erase").requests.open(**body.model_dump()))


@router.post("/requests/list")
def list_requests(body: Listing, caller: Calling) -> Page[dict[str, Any]]:
    """Open requests by their due day, and then closed ones with the latest first."""
    store, wanted = caller.memory(body.user_id, "read").engine.store, (body.query or "").strip().casefold()
    rows = rows_of(store, body.state, body.kind, body.user_id and store.keys.user_tag(body.user_id))
    found = page([row for row in rows if wanted in row.reference.casefold()], body, lambda row: row.id)
    return Page(items=[as_seen(caller, shown(store, row)) for row in found.items], next=found.next)


@router.post("/requests/show")
def show_request(body: Showing, caller: Calling) -> dict[str, Any]:
    """One request, with its receipts."""
    return as_seen(caller, shown(caller.shared().engine.store, _own_row(caller, body, "read")))


@router.post("/requests/slip")
def slip(body: Ticket, caller: Calling) -> dict[str, Any]:
    """What lets the person check that a receipt is theirs. It can be had only while the request is open."""
    row = _own_row(caller, Showing(reference=body.reference), "read", "erase")
    return caller.shared().requests.slip(row.reference).to_dict()


@router.post("/requests/extend")
def extend(body: Extending, caller: Calling) -> dict[str, Any]:
    """Change the day by which a request is due."""
    return as_seen(caller, caller.memory(None, "erase").requests.extend(**body.model_dump()))


@router.post("/requests/close")
def close(body: Closing, caller: Calling) -> dict[str, Any]:
    """End a request, and erase its wording, its user id and the secret of its slip."""
    return as_seen(caller, caller.memory(None, "erase").requests.close(**body.model_dump()))


@router.post("/access")
def access(body: Access, caller: Calling) -> dict[str, Any]:
    """Everything held on a person: `content` as JSON, `page` as HTML, and `notices` for whoever sends it."""
    memory = caller.memory(body.user_id, "read")
    if body.reference:
        _own_row(caller, Showing(reference=body.reference))
    made = memory.access_export(**body.model_dump())
    return {"content": made.content, "page": made.to_html(), "notices": made.notices}
