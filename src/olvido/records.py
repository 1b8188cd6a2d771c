"""The plain values that Olvido hands to its callers."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from olvido.forget.request import Plan
    from olvido.proof.receipt import Receipt

Message: TypeAlias = Mapping[str, Any]
"""An OpenAI-style message: `role` and `content`."""

Vectors: TypeAlias = NDArray[np.float32]
"""One vector, or a row for each of several."""

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Told of long work as it goes: what is being done, how much is done, and the total if known."""


def no_progress(task: str, done: int, total: int | None) -> None:
    """The default `Progress`, which reports nowhere."""


def new_id() -> str:
    """A random id, which says nothing of what it names."""
    return secrets.token_hex(16)


def is_id(text: str) -> bool:
    return len(text) == 32 and set(text) <= set("0123456789abcdef")


@dataclass(frozen=True, slots=True)
class Clause:
    """The part of a record that makes one claim. It can be superseded or erased alone.

    Attributes:
        id: A random id, which `get` and `forget` take.
        text: What it says.
        start: Where it starts in the record's text, in characters.
        end: Where it ends there.
        superseded_at: When it stopped being true, or None if it is current.
        restricted: Whether a forget matched it under a legal hold. Only an export has such a clause.
        superseded_by: The id of the clause that superseded it, while that is stored.
        confidence: If a reader inferred that, how sure it was, from 0.5 to 1.
        doubted_by: The ids of later clauses that may have ended it, though the reader was not sure.
    """

    id: str
    text: str = field(repr=False)
    start: int
    end: int
    superseded_at: datetime | None = None
    restricted: bool = False
    superseded_by: str | None = None
    confidence: float | None = None
    doubted_by: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Record:
    """A message, or something derived from messages.

    Its `repr` leaves out whatever a user wrote, so that logging a record makes no copy to erase.

    Attributes:
        id: A random id, which says nothing of the text.
        text: What it says, less any erased clauses.
        kind: `episode` for a message, `example` for a taught pair, or `fact`, `summary`, `reflection`, `notes` or
            `entity`.
        user_id: Whose it is.
        session_id: The conversation that it belongs to.
        at: When it was said, in UTC.
        sources: The ids of the records that it was made from. For a reply, those that the model saw.
        role: Who said it, such as `user` or `assistant`. A summary has none.
        agent_id: The agent that it belongs to.
        metadata: The JSON values that it was stored with.
        key: The name that it was stored under. Of the records with one key, the latest holds.
        clauses: Its clauses, in order.
        redacted: Whether it has lost clauses or metadata, to a forget or to the guard.
        superseded_at: When the last of its clauses stopped being true, or None while any is current.
        expires_at: When it stops being served, and is due to be erased.
        pinned: Whether it stays current whatever a reader makes of later messages.
        held: Whether it is under legal hold.
        score: How well it matches the query, if `recall` returned it. Higher is better.
        restricted: Whether it shows something that a forget matched under a legal hold. Only an export does.
        name: The `name` that the message came with: who said it.
        utc_offset: How many seconds their clock was ahead of UTC, if `at` was given with an offset.
        background: If `recall` returned it, the clauses that it cannot be understood without: the question that it
            answers, or the sentence that says whom its pronoun means.
        why: With `explain=True`, what each signal added to its score.
    """

    id: str
    text: str = field(repr=False)
    kind: str
    user_id: str = field(repr=False)
    session_id: str | None = field(repr=False)
    at: datetime
    sources: tuple[str, ...] = ()
    role: str | None = None
    agent_id: str | None = field(default=None, repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    key: str | None = field(default=None, repr=False)
    clauses: tuple[Clause, ...] = field(default=(), repr=False)
    redacted: bool = False
    superseded_at: datetime | None = None
    expires_at: datetime | None = None
    pinned: bool = False
    held: bool = False
    score: float | None = None
    restricted: bool = False
    name: str | None = field(default=None, repr=False)
    utc_offset: int | None = None
    background: tuple[Clause, ...] = field(default=(), repr=False)
    why: Mapping[str, float] = field(default_factory=dict, repr=False, hash=False)

    @property
    def local_at(self) -> datetime:
        """`at`, on the speaker's own clock."""
        return self.at.astimezone(timezone(timedelta(seconds=self.utc_offset or 0)))

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON values."""
        return asdict(
            self,
            dict_factory=lambda pairs: {
                name: value.isoformat() if isinstance(value, datetime) else value for name, value in pairs
            },
        )


@dataclass(frozen=True, slots=True)
class Update:
    """Two statements, of which a reader took the later to end the earlier.

    Attributes:
        id: What `confirm` and `reject` take.
        earlier: The clause that may no longer be true.
        later: The clause that says so.
        score: How sure the reader was. Below 0.5 it is a doubt, and both are still current.
    """

    id: str
    earlier: Record
    later: Record
    score: float

    def to_dict(self) -> dict[str, Any]:
        """The update as JSON values."""
        return {"id": self.id, "earlier": self.earlier.to_dict(), "later": self.later.to_dict(), "score": self.score}


class Added(list[Record]):
    """The records that `add` stored.

    Attributes:
        withheld: How many clauses the guard kept out, because they restate something forgotten.
        proposed: If the user's message asks for something to be forgotten, a `Plan` to pass to `forget`.
        receipt: In its place, the `Receipt`, if the store was opened with `forget_requests="erase"`.
    """

    withheld = 0
    proposed: "Plan | None" = None
    receipt: "Receipt | None" = None


WITHHELD_MARK = "[withheld]"


class Screened(str):
    """A text that has passed the guard.

    Attributes:
        withheld: How many clauses were taken out of it.
        proposed: For an agent's answer, as in `Added`.
        receipt: For an agent's answer, as in `Added`.
    """

    withheld = 0
    proposed: "Plan | None" = None
    receipt: "Receipt | None" = None


def id_of(record: str | Record) -> str:
    """Wherever a record is asked for, its id serves too."""
    return record.id if isinstance(record, Record) else record


@dataclass(frozen=True, slots=True)
class Context:
    """Memories ready for a prompt. Pass it back to `add` with the reply, to record the reply's lineage.

    Attributes:
        user_id: Whose memories they are.
        text: The profile, and then a line for each message that has a memory in it, with its date and its speaker,
            oldest first.
        records: Those memories, best first.
        sources: The ids of exactly the facts and clauses that the text shows.
        profile: The lasting facts that it leads with, the most pressing first.
        withheld: How many credentials it leaves out, because the query does not ask for them.
    """

    user_id: str = field(repr=False)
    text: str = field(repr=False)
    records: tuple[Record, ...]
    sources: tuple[str, ...]
    profile: tuple[Record, ...] = ()
    withheld: int = 0
