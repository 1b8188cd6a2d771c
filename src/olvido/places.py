"""The protocol of a place that holds what an agent was told. Applications can register their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

Status: TypeAlias = Literal[
    "erased", "rebuilt", "suppressed", "unreachable", "retained", "untouched", "pending", "not_covered"
]


@dataclass(frozen=True, slots=True)
class Erasure:
    """What one forget removes. It exists in RAM, and encrypted on disk until the job ends.

    Attributes:
        job_id: The forget's id. It is the same when a call is repeated.
        user_ids: The users who lose something.
        ids: The records and clauses that have gone.
        redacted: The records that stay, and have lost some clauses or metadata.
        texts: The erased text itself. A place searches with it, and must not keep or log it.
        vectors: The embeddings of that text, if there is a scan.
        caches: The ids of the KV caches that had attended to it.
        examples: For each adapter, the question-answer pairs that it must lose.
        scan: Whether the store's bytes are to be searched.
        counts: The counts that the receipt will have.
        whole_users: The users who lose everything. One who has something under a legal hold is not among them.
        reference: The forget's ticket.
    """

    job_id: str
    user_ids: tuple[str, ...] = field(repr=False)
    ids: tuple[str, ...]
    texts: tuple[str, ...] = field(repr=False)
    vectors: tuple[bytes, ...] = field(default=(), repr=False)
    caches: tuple[str, ...] = ()
    examples: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict, repr=False)
    scan: bool = True
    counts: Mapping[str, int] = field(default_factory=dict)
    redacted: tuple[str, ...] = ()
    whole_users: tuple[str, ...] = field(default=(), repr=False)
    reference: str | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found in one place. It is signed as it stands, so it must hold no user text.

    Attributes:
        status: What became of the data there. `untouched` says that it held none, and `pending` keeps the forget open.
        detail: A sentence that says what was checked.
        figures: The JSON values behind that sentence.
    """

    status: Status
    detail: str
    figures: Mapping[str, Any] = field(default_factory=dict)


class Place(Protocol):
    """Somewhere that a forget must reach. A crash repeats the calls, so each must be repeatable."""

    @property
    def name(self) -> str:
        """The place's key in plans and receipts."""

    def preview(self, erasure: Erasure) -> int:
        """How many items would go. Changes nothing.

        Args:
            erasure: What the forget would remove.
        """

    def erase(self, erasure: Erasure) -> None:
        """Remove them. Raising leaves the place `pending`.

        Args:
            erasure: What the forget removes.
        """

    def check(self, erasure: Erasure) -> Finding:
        """Look for what is left, and report only that.

        Args:
            erasure: What the forget removed.
        """
