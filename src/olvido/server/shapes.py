"""The bodies of requests and replies. Whatever a user wrote, or is called, travels in a body and never in a URL."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from olvido import inputs
from olvido.forget import request
from olvido.reasons import Outcome
from olvido.records import Record

T = TypeVar("T")
MAX_PAGE = 1000
Name = Annotated[str, Field(min_length=1, max_length=inputs.MAX_NAME)]
Text = Annotated[str, Field(min_length=1, max_length=inputs.MAX_TEXT)]
Time = Annotated[str, Field(description="ISO 8601. With no zone it is UTC.", examples=["2026-03-01T09:30Z"])]
Day = Annotated[str, Field(description="ISO 8601.", max_length=40, examples=["2026-03-01"])]
Ids = Annotated[list[Name], Field(min_length=1, max_length=100_000)]
Count = Annotated[int, Field(ge=1, le=MAX_PAGE)]


class Body(BaseModel):
    # A misspelt field must not be ignored: a forget would then do something else than was meant.
    model_config = ConfigDict(extra="forbid", strict=True)


class ForUser(Body):
    user_id: Name


class Placed(ForUser):
    session_id: Name | None = None
    agent_id: Name | None = None
    at: Time | None = None
    metadata: dict[str, Any] | None = None


class Add(Placed):
    messages: Text | Annotated[list[dict[str, Any]], Field(max_length=MAX_PAGE)] = Field(
        description="Stored all or none."
    )
    key: Name | None = None
    infer: bool = True
    pinned: bool = False
    from_user: bool = Field(True, description="False if a model wrote it, so that it has to pass the guard.")
    expires_at: Time | None = None
    saw: list[Name] | None = Field(None, description="The `sources` of the context that a reply was written from.")


class Derive(Placed):
    text: Text
    sources: Ids
    kind: Literal["summary", "reflection", "notes", "fact", "entity"] = "summary"


class ForRequest(Body):
    reference: Name | None = Field(None, description="The open request that it answers.")


class Supersede(Placed, ForRequest):
    about: Text
    new: Text
    from_user: bool = Field(True, description="False if a model wrote it, so that it has to pass the guard.")


class Search(ForUser):
    query: Text
    k: Count = 5
    as_of: Time | None = None
    filters: dict[str, Any] | None = None
    since: Time | None = None
    until: Time | None = None
    asked_at: Time | None = None
    rerank: bool = False


class Recall(Search):
    explain: bool = False


class ContextFor(Search):
    k: Count = 10
    budget: Annotated[int, Field(ge=1)] = 2000
    unit: Literal["characters", "tokens"] = "characters"
    profile: bool | Annotated[int, Field(ge=1)] = True
    floor: bool = True


class ProfileOf(ForUser):
    budget: Annotated[int, Field(ge=1)] = 500
    as_of: Time | None = None
    filters: dict[str, Any] | None = None


class One(ForUser):
    id: Name


class Restore(One, ForRequest):
    pass


class History(ForUser):
    about: Text | None = None
    key: Name | None = None


class Hold(ForUser, ForRequest):
    ids: Ids
    on: bool = True


class Paged(Body):
    cursor: Name | None = Field(None, description="The `next` of the page before.")
    limit: Count = 100


class Export(Paged, ForUser):
    pass


class Transcript(Export):
    session_id: Name | None = None


class Receipts(Paged):
    user_id: Name | None = None
    id: Name | None = Field(None, description="A receipt's id, or a job's.")
    reference: Name | None = None
    since: Day | None = None
    until: Day | None = None
    outcome: Literal["erased", "partly_kept", "nothing_found", "no_such_user", "pending"] | None = None
    newest_first: bool = False


def _body(name: str, names: Iterable[str]) -> Any:
    """The body with these fields of a request to forget."""

    def typed(name: str, field: request.Field) -> Any:
        if field.choices:
            return Literal[field.choices]
        text = Annotated[str, Field(min_length=1, max_length=field.limit)]
        ids = Annotated[list[Name], Field(max_length=100_000)] if name in request.AMENDING else Ids
        return {bool: bool, str | None: text | None}.get(field.kind, ids | None)

    declared = {name: request.FIELDS[name] for name in names}
    fields: dict[str, Any] = {n: (typed(n, f), Field(f.default, description=f.help)) for n, f in declared.items()}
    return create_model(name, __base__=Body, **fields)


if TYPE_CHECKING:
    Selector = Body
    Fields = Body
else:
    Selector, Fields = _body("Selector", request.TARGET), _body("Fields", request.FIELDS)


class Forget(Fields):
    approve: Name | None = Field(None, description="A plan's digest. Nothing is erased unless it still holds.")


class Verify(Body):
    receipt: dict[str, Any] | None = None
    checkpoint: Text | None = Field(None, description="The text of an earlier checkpoint.")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None


class Added(Page[Record]):
    withheld: int = Field(0, description="How many clauses the guard kept out.")
    asked_in: str | None = Field(None, description="The message's id, if it asks to have something forgotten.")
    proposed: dict[str, Any] | None = Field(None, description="The plan for that, if the token may read and erase.")
    job: str | None = Field(None, description="In their place, the forget, if the server carries such requests out.")


class Drop(ForUser):
    runs: bool = Field(False, description="Also those that recognise imported rows and resent history.")


class ContextReply(BaseModel):
    text: str
    records: list[Record]
    sources: list[str]
    profile: list[Record]
    withheld: int


class Link(BaseModel):
    edge: str
    record: Record


class LinksReply(BaseModel):
    sources: list[Link]
    derived: list[Link]
    artifacts: dict[str, int]


class Job(BaseModel):
    """From the moment that there is a job, no read returns what it erases."""

    outcome: Outcome | None = Field(default=None, description="That of the receipt, once there is one.")
    id: str
    status: Literal["running", "pending", "complete"]
    receipt: dict[str, Any] | None = None
    similar_users: list[str] = Field(default=[], description="If there is no such user, and the token may list users.")


class Verified(BaseModel):
    ok: bool
    entries: int
    problems: list[str]
    pending: int
