"""What the tables ask of a database. SQL is written with `?` for each value."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from olvido.errors import StoreError
from olvido.store.rows import ScanResult

T = TypeVar("T")
WRITE_WAIT = 300.0
"""Seconds to wait for another writer."""


class Interrupted(StoreError):
    """A transaction was lost and changed nothing, so it can be run again."""


class Damaged(StoreError):
    """A row cannot be read as it was written."""


class Backend(Protocol):
    @property
    def in_list(self) -> str:
        """SQL for "is among the strings of this JSON array"."""

    @property
    def listed(self) -> str:
        """A query for the strings of this JSON array."""

    @property
    def as_bytes(self) -> str:
        """SQL for the bytes of a text column, with {} for its name."""

    @property
    def undecoded(self) -> str:
        """SQL for the value of any column, as bytes if it is text that may be invalid, with {0} for its name."""

    @property
    def identity(self) -> str:
        """Differs between a database and a restored copy of it."""

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in one."""

    def close(self) -> None: ...

    def require_open(self) -> None: ...

    def transaction(self, *, write: bool, tags: Collection[str] | None = None) -> AbstractContextManager[None]:
        """A writer is alone, unless it has `tags`. Then only those who have one of them too must wait for it."""

    def take_turn(self, name: str, *, wait: bool = True) -> bool:
        """Until this write transaction ends, no other gets that turn."""

    def retrying(self, work: Callable[[], T]) -> T: ...

    def run(self, sql: str, *values: Any) -> list[Any]:
        """Inside a transaction."""

    def read(self, sql: str, *values: Any) -> list[Any]:
        """One query: in the caller's transaction, or else by itself."""

    def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def lease(self, name: str, *, wait: bool) -> AbstractContextManager[bool]: ...

    def drop_leases(self, named: Callable[[], set[str]]) -> None:
        """Clear away whatever is left of the leases of jobs other than those `named`."""

    def purge(self, *, wait: bool, rewrite: bool = False) -> bool:
        """Overwrite removed rows, as far as this database can."""

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult: ...

    def damage(self) -> int:
        """How many faults the database finds in its own structure."""
