"""The whole of one kind of place: what it blocks in the transaction, what it erases afterwards, and its check."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from olvido.forget.request import Match, Request
from olvido.forget.walk import Reach
from olvido.places import Erasure, Finding
from olvido.reasons import Kept
from olvido.records import Progress, no_progress
from olvido.store.rows import Change


@dataclass(slots=True, repr=False)
class Loss:
    """What one user loses to one forget. Each place adds its part, and then all is stored in one transaction."""

    job_id: str
    change: Change = field(default_factory=Change)
    matched: int = 0  # how many things the request itself names
    counts: Counter[str] = field(default_factory=Counter)
    kept: Counter[Kept] = field(default_factory=Counter)
    commits: list[Callable[[], None]] = field(default_factory=list)  # run in the transaction, and not in a dry run
    # For the plan.
    matches: list[Match] = field(default_factory=list)
    near_misses: list[Match] = field(default_factory=list)
    review: list[Match] = field(default_factory=list)
    digest: list[str] = field(default_factory=list)  # besides `ids`, whatever an approved plan must still agree on
    # For the `Erasure`. Its `ids` are also put on the blocklist.
    ids: set[str] = field(default_factory=set)
    redacted: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    vectors: list[bytes] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    examples: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    # For the journal's `Portion`.
    blocked: list[str] = field(default_factory=list)  # further ids for the blocklist
    restricted: list[str] = field(default_factory=list)
    metadata: dict[str, list[bool]] = field(default_factory=dict)
    threads: list[str] = field(default_factory=list)
    # For the receipt.
    redo: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, repr=False)
class Visit:
    """One round of the places, for a batch of jobs. A `quick` one neither waits nor loads a model.

    That, or a `routine` one, signs no further receipt for a job that it gets no further.
    """

    batch: Sequence[Erasure] = ()
    quick: bool = False
    routine: bool = False
    train: bool = True
    progress: Progress = no_progress
    silent: set[str] = field(default_factory=set)  # the places that have let their time run out


class WholePlace:
    """The calls in the order that they come. Each does nothing unless a place overrides it."""

    name: str
    counted: tuple[str, ...] = ()
    """The names of what it adds to `Loss.counts`."""
    built_in = True
    lasting = True
    """False if it dies with its process, so that no job waits for it afterwards."""

    def block(self, reach: Reach, loss: Loss) -> None:
        """Add what this place loses in the transaction. A dry run calls it too, so it changes nothing else."""

    def block_outside(self, request: Request) -> dict[str, int]:
        """Once, in the transaction: take out of use what is in no user's lineage. Returns any further counts."""
        return {}

    def preview(self, erasure: Erasure) -> int | None:
        """How many items would go, or None to stay out of the plan."""
        return None

    def needs_escrow(self, erasure: Erasure) -> bool:
        """Whether the erasure must survive a crash for this place to be cleaned."""
        return False

    def erase(self, erasure: Erasure) -> None:
        """After the transaction. A crash repeats it, and raising leaves the place `pending`."""

    def check(self, erasure: Erasure) -> Finding | None:
        """What is left, or None to stay out of the receipt."""
        return None

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        """Further lines that the receipt must own up to. They hold no job open."""
        return {}
