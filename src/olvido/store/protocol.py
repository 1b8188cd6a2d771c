"""What the rest of Olvido asks of a store. No method searches text, so a store may hold only ciphertext."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from olvido.store.backend import T
from olvido.store.bundles import Bundle
from olvido.store.keepers import Keepers
from olvido.store.keys import Keys
from olvido.store.requests import RequestRows
from olvido.store.rows import Artifact, Change, Job, LogRow, ScanResult, Version
from olvido.store.stages import Stages


class Store(Protocol):
    @property
    def keys(self) -> Keys: ...

    @property
    def sealed(self) -> bool:
        """Whether the database holds only ciphertext, so that to erase is to destroy keys."""

    @property
    def folder(self) -> Path | None:
        """Where an embedded store is."""

    def close(self) -> None: ...

    def require_open(self) -> None:
        """Raise if it is closed, or was opened before a fork."""

    @property
    def stages(self) -> Stages: ...

    @property
    def keepers(self) -> Keepers: ...

    @property
    def requests(self) -> RequestRows: ...

    def later_key(self, id: str) -> Ed25519PrivateKey | None:
        """A signing key that was made by a rotation."""

    def put_later_key(self, key: Ed25519PrivateKey) -> None: ...

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in one."""

    def reading(self) -> AbstractContextManager[None]:
        """One consistent snapshot. Nobody waits for it."""

    def writing(self) -> AbstractContextManager[None]:
        """One durable transaction, alone among writers. Every method that writes is called inside one."""

    def writing_for(self, *user_ids: str) -> AbstractContextManager[None]:
        """The same, for these users only. On PostgreSQL it runs beside those that write for others."""

    def writing_by_tags(self, tags: Collection[str]) -> AbstractContextManager[None]: ...

    def take_turn(self, name: str) -> None:
        """Before using what is no one user's, such as the log. The turn lasts until the transaction ends."""

    def at_the_end(self, step: Callable[[], object]) -> None:
        """For a step that takes a turn: it is put off until no call to a keyring can follow it."""

    def retrying(self, work: Callable[[], T]) -> T:
        """Call `work` again for as long as its one transaction is lost, as when a database restarts."""

    def lease(self, name: str, *, wait: bool) -> AbstractContextManager[bool]:
        """A lock across processes that a crash releases. Yields whether it was taken."""

    def setting(self, name: str) -> str | None: ...

    def set_setting(self, name: str, value: str) -> None: ...

    def ticket(self, name: str, now: int) -> str | None:
        """A value that lapses, such as the outcome of an idempotent request. It holds no user text."""

    def put_ticket(self, name: str, value: str | None, now: int, until: int) -> None:
        """None removes it. Those that have lapsed go too."""

    def user_ids(self) -> list[str]: ...

    def newest_users(self, before: int | None = None) -> Iterator[tuple[int, str]]:
        """Each id with its number. In a sealed store an id costs a call to the keyring, which is made as it is due."""

    def user_with_tag(self, tag: str) -> str | None: ...

    def unnamed(self) -> list[str]:
        """The tags of those who have records, and whom `user_ids` leaves out since their id cannot be read."""

    def owner(self, node_id: str) -> str | None:
        """The user whose record, clause or artifact this is."""

    def expired_users(self, now: int) -> list[str]:
        """Those with a record past its retention limit, or a clause that is due, and not under hold."""

    def artifacts(self, kind: str) -> list[tuple[str, Artifact]]:
        """Every artifact of a kind, with its user."""

    def version(self, user_id: str) -> Version: ...

    def versions(self) -> dict[str, int]:
        """Every user's change counter, by their tag."""

    def removed_since(self, user_id: str, since: int) -> Change | None:
        """What was removed after that version. None if the user must be loaded whole."""

    def load(self, user_id: str, since: int) -> Change:
        """The user's rows written after version `since`. If any is damaged, what can be saved of them all."""

    def save(self, user_id: str, changes: Sequence[Change]) -> Version: ...

    def save_fingerprints(self, tag: str, change: Change) -> None:
        """For a user who may have nothing else left, not even an id."""

    def fingerprint_periods(self, first: int, last: int, tag: str | None = None) -> dict[str, list[int]]:
        """By user tag, the periods in this range that have any fingerprint."""

    def guard_key(self, tag: str) -> bytes | None: ...

    def put_guard_key(self, tag: str, key: bytes | None) -> None:
        """The one before is destroyed, at the latest by the next `purge`."""

    def block(self, ids: Collection[str]) -> None: ...

    def blocked(self, ids: Collection[str]) -> set[str]: ...

    def revived(self) -> int:
        """How many blocked ids have a row again."""

    def jobs(self) -> list[Job]: ...

    def job_ids(self) -> set[str]: ...

    def has_job(self, job_id: str) -> bool: ...

    def put_job(self, job: Job, key: bytes | None = None) -> None: ...

    def job_key(self, job_id: str) -> bytes | None: ...

    def destroy_job_key(self, job_id: str) -> None: ...

    def drop_job(self, job_id: str) -> None: ...

    def log(self, after: int = ...) -> Iterator[LogRow]: ...

    def log_about(self, name: str) -> Iterator[LogRow]:
        """The entries that have this job's id or this user's tag, and perhaps some others."""

    def log_under(
        self, names: Sequence[Sequence[str]], days: Sequence[str] = (), *, after: int | None = None, back: bool = False
    ) -> Iterator[LogRow]:
        """The entries that the index has under one of each list of names, and between two days. Perhaps others too.

        They come from the one `after` a number, and with `back` the newest comes first.
        """

    def log_head(self) -> LogRow | None: ...

    def append_log(self, row: LogRow, annex: str | None = None) -> None: ...

    def put_annex(self, sequence: int, annex: str) -> None: ...

    def annex(self, sequence: int) -> str | None:
        """What an entry of the log is too short for, and has the hash of."""

    def put_adapter(self, adapter_id: str, files: Mapping[str, bytes]) -> None: ...

    def adapter_folder(self, adapter_id: str) -> Bundle: ...

    def sweep(self) -> None:
        """Destroy job keys and adapter files that no row names, and imports that were given up."""

    def purge(self, *, wait: bool = True, rewrite: bool = False) -> bool:
        """Make removed rows unrecoverable. False if something outside prevents it for now."""

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult:
        """Search every byte of the store's files."""

    def live_values(self, *, vectors: bool) -> Iterator[bytes]:
        """The bytes that the store rightly holds, as a scan would see them: its vectors, or all else."""
