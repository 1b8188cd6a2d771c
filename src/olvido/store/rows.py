"""What a store holds. Times are microseconds since 1970, UTC."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

EdgeKind: TypeAlias = Literal["supports", "blends", "saw"]
Span: TypeAlias = tuple[int, int]
"""The slots after the first number, up to and with the second."""
CONSOLIDATED = "consolidate"
"""The `maker` of the summaries, reflections and entities that Olvido builds."""
WAITING, READ, NEVER_READ = "waiting", "read", "never"
OWN_SIZE = 16
"""The bytes of a record's `origin` that are the hash of its own message."""
WITH_FILES = ("adapter", "shard", "checkpoint")
"""The kinds of artifact that have files."""


class RecordRow(NamedTuple):
    """A record without its text, which is in its clauses.

    A fact that Olvido found in messages has no clauses at all: it reads as the newest clause that supports
    it, so there is no second copy to erase and no wording outlives its source.
    """

    id: str
    kind: str
    at: int
    role: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    key: str | None = None
    metadata: str | None = None
    tail: str = ""  # white space after the last clause
    redacted: bool = False
    origin: bytes | None = None  # keyed fingerprint of the imported row, which makes an import repeatable
    maker: str | None = None  # the part of Olvido that derived it and can do so again; None for a caller
    expires_at: int | None = None
    pinned: bool = False
    held: bool = False
    unextracted: bool = False  # the LLM has yet to read it
    restriction: str | None = None  # JSON: a `Restriction` for each forget that met its hold
    reading: str | None = None  # of a user's message: `WAITING`, `READ` or `NEVER_READ`. A release kept none
    name: str | None = None  # of whoever said it
    utc_offset: int | None = None  # of their clock, in seconds

    @property
    def restrictions(self) -> "list[Restriction]":
        return [Restriction(*fields) for fields in json.loads(self.restriction)] if self.restriction else []


class Restriction(NamedTuple):
    """What one forget would have taken from a held record, and takes when the hold is lifted. It has no text."""

    job: str
    clauses: list[str]
    metadata: list[bool]  # for each entry, and then for the name if there is one
    key: bool
    facts: list[str]  # that those clauses stated, by whose ids the hold may have been set


class Link(NamedTuple):
    """What a reader made of a clause, beside an `earlier` one. A doubt that the caller rejected is `REJECTED`."""

    earlier: str
    kind: str
    score: float


ENDS, SAME, REJECTED = "ends", "same", "rejected"
LASTS = "lasts"
"""How pressing a clause is for the profile. It is linked to itself, or to the clause that it was read with."""


class ClauseRow(NamedTuple):
    id: str
    record_id: str
    position: int
    lead: str  # the white space or conjunction between it and the clause before
    text: str
    subject: str  # carried over from the clause before, as "Lio" is in "Lio sings and lives in Ghent"
    vector: bytes  # of unit length: see `vectors.py`
    until: int | None = None  # when it was superseded
    successor: str | None = None  # the clause that superseded it
    cause: str | None = None  # a `Cause`
    due: int | None = None  # when it is to be erased, unless its supersession is undone first
    verdicts: str | None = None  # JSON: its `Link`s, which so go with it

    @property
    def links(self) -> list[Link]:
        return [Link(*fields) for fields in json.loads(self.verdicts)] if self.verdicts else []

    def linked(self, links: Iterable[Link]) -> "ClauseRow":
        return self._replace(verdicts=json.dumps(found) if (found := list(links)) else None)

    @property
    def statement(self) -> str:
        """The clause as a claim that stands alone."""
        return f"{self.subject} {self.text}" if self.subject else self.text


class Edge(NamedTuple):
    source: str
    target: str
    kind: EdgeKind


class Artifact(NamedTuple):
    """A node of the lineage whose content is outside the database.

    A `shard` is a shared adapter, and a `link` stands for one in the lineage of a user whom it has answered.
    A `checkpoint` is an unfinished build, and an `export` a copy of an adapter that has left the store.
    A `state` is the exception: it is part of a thread's saved state, and its content is in `info`.
    One that is `damaged` stands, in RAM only, for an artifact that cannot be read.
    """

    id: str
    kind: Literal["cache", "adapter", "shard", "link", "checkpoint", "export", "state", "damaged"]
    info: dict[str, Any]


class Fingerprint(NamedTuple):
    """A keyed hash that the guard knows something erased by. `proof/fingerprints.py` explains the periods."""

    digest: bytes
    period: int


class Job(NamedTuple):
    """A forget that has not ended. Its `ledger` holds no user text, and `escrow` is its encrypted `Erasure`."""

    id: str
    ledger: dict[str, Any]
    escrow: bytes


class LogRow(NamedTuple):
    sequence: int
    entry: str
    signature: str


@dataclass(slots=True)
class Change:
    """One user's rows to write, applied in this order: removals, then the rest, replacing equal ids."""

    removed: list[str] = field(default_factory=list)  # records, clauses and artifacts, with their edges
    cut: list[Edge] = field(default_factory=list)
    records: list[RecordRow] = field(default_factory=list)
    clauses: list[ClauseRow] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    fingerprints: list[Fingerprint] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)  # periods whose fingerprints go
    reindex: bool = False  # existing clauses have new vectors, so every index must be built again
    damaged: set[str] = field(default_factory=set)  # the user's rows that could be read only in part


def net(changes: Sequence[Change]) -> Change:
    """One change with the effect of these in turn. Each row is in it once, at the place where it first came."""
    if len(changes) == 1:
        return changes[0]
    gone: dict[str, None] = {}
    dropped: set[int] = set()
    cut: dict[tuple[str, str], Edge] = {}
    kept: list[Change] = []
    for change in reversed(changes):
        kept.append(
            Change(
                records=[row for row in change.records if row.id not in gone],
                clauses=[row for row in change.clauses if row.id not in gone],
                artifacts=[row for row in change.artifacts if row.id not in gone],
                edges=[e for e in change.edges if not (e.source in gone or e.target in gone or e[:2] in cut)],
                fingerprints=[row for row in change.fingerprints if row.period not in dropped],
            )
        )
        dropped.update(change.dropped)
        gone.update(dict.fromkeys(change.removed))
        cut.update((edge[:2], edge) for edge in change.cut)
    kept.reverse()
    return Change(
        removed=list(gone),
        cut=list(cut.values()),
        records=list({row.id: row for change in kept for row in change.records}.values()),
        clauses=list({row.id: row for change in kept for row in change.clauses}.values()),
        artifacts=list({row.id: row for change in kept for row in change.artifacts}.values()),
        edges=list({edge[:2]: edge for change in kept for edge in change.edges}.values()),
        fingerprints=[row for change in kept for row in change.fingerprints],
        dropped=sorted(dropped),
        reindex=any(change.reindex for change in changes),
        damaged={id for change in changes for id in change.damaged},
    )


class Account(NamedTuple):
    """A row of `users`. `name` is the user's id as it is stored, and None while they have no rows."""

    owner: int
    tag: str
    name: str | None = None
    version: int = 0
    last_removal: int = 0
    key_page: int = 0

    def slots(self, since: int = 0) -> Span:
        """Just before the first slot written after version `since`, and the last that there can be."""
        return (self.owner << 32) + since, (self.owner + 1 << 32) - 1


class Version(NamedTuple):
    """A user's change counter, and its value when a row was last removed."""

    current: int = 0
    last_removal: int = 0


class Hit(NamedTuple):
    """A pattern found by a byte scan."""

    pattern: int
    file: str


class ScanResult(NamedTuple):
    hits: list[Hit]
    files: int
    size: int
