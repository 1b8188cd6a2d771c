"""What a caller asks to have forgotten, and the plan that a dry run answers with.

A request's fields are declared here once. Python, REST, request files and the command line are all made from them.
"""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar, get_args, get_type_hints

from olvido import inputs
from olvido.errors import InputError, OlvidoWarning
from olvido.language.readers.protocol import Description, Score
from olvido.language.wording import read_wording
from olvido.proof.annex import Portion
from olvido.reasons import Outcome, Reason, Selector
from olvido.records import Progress, no_progress

F = TypeVar("F", bound=Callable[..., Any])
MAX_ABOUT = 10_000
MATCHES = ("meaning", "literal")


class Field(NamedTuple):
    """`flag` is its name on the command line, and `columns` its other names in a file. `kind` is its type."""

    help: str
    default: Any = None
    flag: str = ""
    columns: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    limit: int = inputs.MAX_NAME
    kind: Any = None


class Target(TypedDict, total=False):
    """Whose data goes, and which."""

    user_id: Annotated[str | None, Field("Whose memory.", flag="--user", columns=("user",))]
    all_users: Annotated[bool, Field("Look in everyone's memory, in place of one user's.", False)]
    ids: Annotated[
        Iterable[str] | None,
        Field("Erase these records, clauses or facts.", flag="--id", columns=("recordids", "recordid")),
    ]
    session_id: Annotated[str | None, Field("Erase this conversation.", flag="--session", columns=("session",))]
    about: Annotated[str | None, Field("Erase this fact, topic or person.", limit=MAX_ABOUT)]
    asked_in: Annotated[str | None, Field("Erase what the stored message with this id asks to have forgotten.")]
    everything: Annotated[bool, Field("Erase all of the user's memory.", False)]
    match: Annotated[str, Field("How the description is matched: meaning or literal.", "meaning", choices=MATCHES)]
    strict: Annotated[bool, Field("Also erase the replies that merely saw it.", False)]
    thorough: Annotated[bool, Field("Also erase what would be left for review.", False)]
    add: Annotated[Iterable[str] | None, Field("With a description: also erase these clauses, by their ids in a plan.")]
    drop: Annotated[Iterable[str] | None, Field("With a description: keep these clauses, by their ids in a plan.")]


class Fields(Target, total=False):
    """The same, with how it is to be carried out."""

    scan: Annotated[bool, Field("Search the store's bytes afterwards.", True, flag="--scan/--no-scan")]
    expect_match: Annotated[bool, Field("Fail, with no receipt, if nothing is found or there is no such user.", False)]
    actor: Annotated[str | None, Field("Who is erasing. It is signed into the receipt.")]
    reference: Annotated[
        str | None, Field("A ticket. It is signed into the receipt, which joins that request.", columns=("ticket",))
    ]


FIELDS: Mapping[str, Field] = {
    name: get_args(hint)[1]._replace(kind=get_args(hint)[0])
    for name, hint in get_type_hints(Fields, include_extras=True).items()
}
TARGET = tuple(Target.__annotations__)
AMENDING = ("thorough", "add", "drop")
"""The fields that can change a plan."""


def with_fields(annotation: Callable[[str, Field], Any]) -> Callable[[F], F]:
    """Show a function's `**fields` as one argument for each field, to `help` and to the command line."""

    def decorate(function: F) -> F:
        signature, by_name = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *own, _ = signature.parameters.values()
        fields = [
            inspect.Parameter(n, by_name, default=f.default, annotation=annotation(n, f)) for n, f in FIELDS.items()
        ]
        function.__signature__ = signature.replace(parameters=[*own, *fields])  # type: ignore[attr-defined]
        if "Args:" in (doc := inspect.cleandoc(function.__doc__ or "")):
            function.__doc__ = "\n    ".join([doc, *(f"{name}: {field.help}" for name, field in FIELDS.items())])
        return function

    return decorate


@dataclass(frozen=True, slots=True, repr=False)
class Reading:
    """What the readers made of a description in one user's memory. It has ids and scores, and no text."""

    seen: frozenset[str] = frozenset()
    scores: Mapping[str, Score] = field(default_factory=dict)
    fitting: frozenset[str] = frozenset()  # inferred versions of a match that the description means too
    unreadable: int = 0  # clauses in a language that nothing here can read
    windows: int = 0  # that the LLM was to read
    failed: int = 0  # of those

    def extended(self, new: "Reading") -> "Reading":
        """What was judged once stays so, or any new message could change a plan that was being approved."""
        return replace(
            new,
            seen=self.seen | new.seen,
            scores={**self.scores, **{id: score for id, score in new.scores.items() if id not in self.seen}},
            fitting=self.fitting | new.fitting,
            windows=self.windows + new.windows,
            failed=self.failed + new.failed,
        )


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """What goes. `user_id` is None for all users."""

    user_id: str | None
    selector: Selector
    ids: tuple[str, ...] = ()
    session_id: str | None = None
    about: str = ""
    match: str | None = None
    strict: bool = False
    thorough: bool = False
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    given: Mapping[str, Reason] = field(default_factory=dict)  # a request's own words in a chat, and what they point at
    description: Description | None = None
    readings: Mapping[str, Reading] = field(default_factory=dict)  # by user
    metadata: Mapping[str, set[str]] | None = None  # by record, the keys that go with a lifted hold
    finishes: str | None = None  # the job that the lifted hold had stopped
    replay: Mapping[str, Portion] | None = None  # by user, what it took when the journal recorded it

    @property
    def matter(self) -> str:
        """The words of the description that say what it is about."""
        return " ".join(read_wording(self.about).matter) if self.match == "meaning" else self.about


@dataclass(frozen=True, slots=True, repr=False)
class Order:
    """How a request is to be carried out. `approved` is the digest of the plan that it must still match.

    `blocked` is told the job's id as soon as the block is durable.
    """

    scan: bool = True
    actor: str | None = None
    reference: str | None = None
    approved: str | None = None
    quick: bool = False
    progress: Progress = no_progress
    blocked: Callable[[str], object] | None = None
    expect_match: bool = False
    follows: str | None = None  # the receipt whose erasure it carries on
    planned: Request | None = None  # the request that `approved` may be the digest of, before the caller amended it
    requester: str | None = None  # by which a slip knows the receipt


def read_request(fields: Mapping[str, Any], plan: "Plan | None" = None) -> tuple[Request, Order]:
    """Check a caller's fields. Anything missing or blank is an error, and never means everything."""
    if unknown := fields.keys() - FIELDS.keys():
        raise TypeError(f"forget() got an unexpected keyword argument {min(unknown)!r}")
    given = {name: fields.get(name, declared.default) for name, declared in FIELDS.items()}
    request = _request(given) if plan is None else _planned(given, plan)
    actor, reference = (inputs.optional_name(given[name], name) for name in ("actor", "reference"))
    if inputs.names_user(reference, request.user_id):
        warnings.warn(
            "The reference has the user's id in it, and stays on the log for good.", OlvidoWarning, stacklevel=3
        )
    order = Order(bool(given["scan"]), actor, reference and reference.strip(), expect_match=bool(given["expect_match"]))
    order = replace(order, approved=plan.digest if plan else None, planned=request)
    return _amended(request, given), order


def _amended(request: Request, given: Mapping[str, Any]) -> Request:
    if not isinstance(given["thorough"], bool):
        raise InputError("thorough must be True or False.")
    add, drop = (_some_ids(given[name], name) for name in ("add", "drop"))
    if (add or drop) and request.selector not in (Selector.ABOUT, Selector.ASKED_IN):
        raise InputError("add and drop change what a description matches. Pass them with about, or with its plan.")
    if set(add) & set(drop):
        raise InputError("One id is in both add and drop. Say whether it is to go or to stay.")
    return replace(
        request,
        thorough=request.thorough or given["thorough"],
        add=(*(id for id in request.add if id not in drop), *add),
        drop=(*(id for id in request.drop if id not in add), *drop),
    )


def _some_ids(value: Any, what: str) -> tuple[str, ...]:
    """A list that was filtered from a plan may well be empty."""
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else value
    return () if listed in (None, []) else inputs.ids(listed, what)


def _planned(given: Mapping[str, Any], plan: "Plan") -> Request:
    if not isinstance(plan, Plan) or given["user_id"] not in (None, plan.request.user_id):
        raise InputError("plan must be what forget(dry_run=True) returned, for the same user.")
    if any(given[name] not in (None, False) for name in TARGET if name not in ("user_id", "match", *AMENDING)):
        raise InputError("A plan already says what goes. Pass it without a selector.")
    return plan.request


def _request(given: Mapping[str, Any]) -> Request:
    if not isinstance(given["everything"], bool) or not isinstance(given["all_users"], bool):
        raise InputError("everything and all_users must be True or False.")
    named = [selector for selector in Selector if selector in given and given[selector] is not FIELDS[selector].default]
    if len(named) != 1:
        got = " and ".join(named) or "none"
        raise InputError(f"forget needs exactly one of ids, session_id, about, asked_in and everything; it got {got}.")
    if given["all_users"] == (given["user_id"] is not None):
        raise InputError("forget needs either user_id or all_users=True.")
    if given["all_users"] and named[0] not in (Selector.ABOUT, Selector.IDS):
        raise InputError(f"all_users goes with about or ids. With {named[0]}, name one user.")
    if given["match"] not in MATCHES:
        raise InputError('match must be "meaning" or "literal".')
    message = () if given["asked_in"] is None else (inputs.name(given["asked_in"], "asked_in"),)
    return Request(
        user_id=inputs.optional_name(given["user_id"], "user_id"),
        selector=named[0],
        ids=message if given["ids"] is None else inputs.ids(given["ids"], "ids"),
        session_id=inputs.optional_name(given["session_id"], "session_id"),
        about="" if given["about"] is None else inputs.text(given["about"], "about", MAX_ABOUT),
        match=None if given["about"] is None else given["match"],
        strict=bool(given["strict"]),
    )


@dataclass(frozen=True, slots=True)
class Match:
    """A clause or a metadata entry in a plan.

    Attributes:
        id: The clause's id. For a metadata entry it is the record's.
        record_id: The record that it is part of.
        kind: That record's kind, or `metadata`, or `checkpoint` for a LangGraph thread.
        why: The reason that it is listed.
        user_id: Whose it is.
        text: What it says.
        score: How surely the description means it, from 0 to 1, if a reader judged it.
        speaker: In `review`, who said it: their name, or else their role.
        at: In `review`, when, in ISO 8601 on the speaker's clock.
        before: In `review`, the clause before it in its conversation.
        after: In `review`, the clause after it.
    """

    id: str
    record_id: str
    kind: str
    why: Reason
    user_id: str = field(repr=False)
    text: str = field(repr=False)
    score: float | None = None
    speaker: str | None = field(default=None, repr=False)
    at: str | None = None
    before: str | None = field(default=None, repr=False)
    after: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Plan:
    """What a forget would do. Pass it to `forget(plan=...)` to do exactly that.

    Attributes:
        request: What was asked, for Olvido's own use.
        digest: A hash of the ids of what would go. It says nothing of their text.
        matches: All that would go.
        near_misses: What resembles it, and would stay.
        counts: The counts that the receipt would have.
        places: How many items each place would lose.
        outcome: What the receipt would say first. It is `pending` if a place is out of reach.
        kept: How much would stay stored, by reason, as in a receipt.
        out_of_reach: The store's registered places that this process has not registered.
        similar_users: If there is no such user, those whose ids are close to the one given.
        review: The near misses that may well be meant, likeliest first. `add` or `thorough` has them erased.
        notes: What to know about how the text was chosen, such as that the reader's model could not be had.
    """

    request: Request = field(repr=False)
    digest: str
    matches: tuple[Match, ...]
    near_misses: tuple[Match, ...]
    counts: Mapping[str, int]
    places: Mapping[str, int]
    outcome: Outcome = Outcome.ERASED
    kept: Mapping[str, int] = field(default_factory=dict)
    out_of_reach: tuple[str, ...] = ()
    similar_users: tuple[str, ...] = field(default=(), repr=False)
    review: tuple[Match, ...] = ()
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON values, without `request`."""
        fields = {
            name: value
            for name, value in asdict(replace(self, request=Request(None, Selector.IDS))).items()
            if name != "request"
        }
        return {"outcome": self.outcome, "kept": self.kept, **fields}
