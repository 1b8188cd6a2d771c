"""The protocol of a place that holds what an agent was told. Applications can register their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

Status: TypeAlias = Literal["erased", "rebuilt", "suppressed", "unreachable", "retained", "pending", "not_covered"]


@dataclass(frozen=True, slots=True)
class Erasure:
    """What one forget removes. It exists in RAM, and sealed on disk until the job ends.

    `texts` is the erased text itself: a place searches with it and must not keep or log it.
    `examples` holds, per adapter, the question-answer pairs that it must lose.
    """

    job_id: str
    user_ids: tuple[str, ...] = field(repr=False)
    ids: tuple[str, ...]
    texts: tuple[str, ...] = field(repr=False)
    vectors: tuple[bytes, ...] = field(default=(), repr=False)
    caches: tuple[str, ...] = ()
    examples: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict, repr=False)
    scan: bool = True


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found in one place. It is signed as it stands, so it must hold no user text."""

    status: Status
    detail: str
    figures: Mapping[str, Any] = field(default_factory=dict)


class Place(Protocol):
    """Somewhere that a forget must reach. A crash repeats the calls, so each must be repeatable."""

    @property
    def name(self) -> str:
        """The place's key in plans and receipts."""

    def preview(self, erasure: Erasure) -> int:
        """How many items would go. Changes nothing."""

    def erase(self, erasure: Erasure) -> None:
        """Remove them. Raising leaves the place `pending`."""

    def check(self, erasure: Erasure) -> Finding:
        """Look for what is left, and report only that."""
