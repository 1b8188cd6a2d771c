"""The plain values that Olvido hands to its callers."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
    """One claim of a record. `start` and `end` are its place in the record's text."""

    id: str
    text: str = field(repr=False)
    start: int
    end: int
    superseded_at: datetime | None = None
    restricted: bool = False


@dataclass(frozen=True, slots=True)
class Record:
    """A message, or something derived from messages.

    Its `repr` leaves out whatever a user wrote, so that logging a record makes no copy to erase.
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

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON values."""
        return asdict(
            self,
            dict_factory=lambda pairs: {
                name: value.isoformat() if isinstance(value, datetime) else value for name, value in pairs
            },
        )


class Added(list[Record]):
    """The records that `add` stored.

    Attributes:
        withheld: How many clauses the guard kept out, because they restate something forgotten.
    """

    withheld = 0


WITHHELD_MARK = "[withheld]"


class Screened(str):
    """A text that has passed the guard.

    Attributes:
        withheld: How many clauses were taken out of it.
    """

    withheld = 0


def id_of(record: str | Record) -> str:
    """Wherever a record is asked for, its id serves too."""
    return record.id if isinstance(record, Record) else record


@dataclass(frozen=True, slots=True)
class Context:
    """Memories ready for a prompt. Pass it back to `add` with the reply, to record the reply's lineage."""

    user_id: str = field(repr=False)
    text: str = field(repr=False)
    records: tuple[Record, ...]
    sources: tuple[str, ...]
