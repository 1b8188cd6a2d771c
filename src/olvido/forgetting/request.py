"""What a caller asks to have forgotten, and the plan that a dry run answers with."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.forgetting.shares import Share

MAX_ABOUT = 10_000


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """`user_id` is None for all users. `selector` names the one argument that says what goes."""

    user_id: str | None
    selector: str
    ids: tuple[str, ...] = ()
    session_id: str | None = None
    about: str = ""
    match: str | None = None
    strict: bool = False
    confirmed: tuple[str, ...] | None = None  # what an LLM added to the matches, kept so that a plan repeats
    replay: Mapping[str, Share] | None = None  # by user, what it took when the journal recorded it


def read_request(
    *,
    user_id: str | None = None,
    all_users: bool = False,
    ids: Iterable[str] | None = None,
    session_id: str | None = None,
    about: str | None = None,
    everything: bool = False,
    match: str = "meaning",
    strict: bool = False,
) -> Request:
    """Check `forget`'s arguments. Anything missing or blank is an error, and never means everything."""
    if not isinstance(everything, bool) or not isinstance(all_users, bool):
        raise InputError("everything and all_users must be True or False.")
    selectors = {"ids": ids, "session_id": session_id, "about": about, "everything": everything or None}
    given = [name for name, value in selectors.items() if value is not None]
    if len(given) != 1:
        got = " and ".join(given) or "none"
        raise InputError(f"forget needs exactly one of ids, session_id, about and everything; it got {got}.")
    if all_users == (user_id is not None):
        raise InputError("forget needs either user_id or all_users=True.")
    if all_users and given[0] not in ("about", "ids"):
        raise InputError(f"all_users goes with about or ids. With {given[0]}, name one user.")
    if match not in ("meaning", "literal"):
        raise InputError('match must be "meaning" or "literal".')
    return Request(
        user_id=inputs.optional_name(user_id, "user_id"),
        selector=given[0],
        ids=() if ids is None else inputs.ids(ids, "ids"),
        session_id=inputs.optional_name(session_id, "session_id"),
        about="" if about is None else inputs.text(about, "about", MAX_ABOUT),
        match=None if about is None else match,
        strict=bool(strict),
    )


@dataclass(frozen=True, slots=True)
class Match:
    """A clause or a metadata entry in a plan, and why it is there."""

    id: str
    record_id: str
    kind: str
    why: str
    user_id: str = field(repr=False)
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Plan:
    """What a forget would do. Pass it to `forget(plan=...)` to do exactly that.

    `matches` is all that would go, `near_misses` what resembles it and would stay, and `places` how many
    items each place would lose. `digest` covers the ids of what would go, and says nothing of their text.
    """

    request: Request = field(repr=False)
    digest: str
    matches: tuple[Match, ...]
    near_misses: tuple[Match, ...]
    counts: Mapping[str, int]
    places: Mapping[str, int]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "request"}
