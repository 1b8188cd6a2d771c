"""The plain embedded store: rows in clear in SQLite, and keys and adapters as files beside it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from olvido.errors import StoreError
from olvido.records import is_id
from olvido.store.database import explained
from olvido.store.files import names_in, private_folder, shred, write_folder, write_private
from olvido.store.folder import Folder
from olvido.store.keys import create_keys, read_keys
from olvido.store.rows import WITH_FILES, Account, Change
from olvido.store.tables import Tables

_PAGE = 2000


class SqliteStore(Tables):
    """Follows `olvido.store.protocol.Store`."""

    sealed = False

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.path = folder.path
        if self.setting("keys") is None:
            with self.writing():
                if self.setting("keys") is None:
                    create_keys(self.path / "keys")
                    self.set_setting("keys", read_keys(self.path / "keys").check)
        with explained(self.path):
            self.keys = read_keys(self.path / "keys")
        if self.setting("keys") != self.keys.check:
            raise StoreError(f"The keys in {self.path / 'keys'} belong to another store. Restore this store's own.")

    def _user_id(self, account: Account) -> str | None:
        return account.name if account.name and self.keys.user_tag(account.name) == account.tag else None

    def _opened(self, account: Account, stored: Change) -> Change:
        return stored

    def _salvaged(self, account: Account, stored: Change) -> Change:
        return stored

    def _stored(self, account: Account, user_id: str | None, change: Change) -> tuple[Account, Change]:
        return account._replace(name=user_id or account.name), change

    def _later_key(self, id: str) -> bytes | None:
        with explained(self.path), suppress(FileNotFoundError):
            return (self.path / "keys" / f"signing-{id}.key").read_bytes()
        return None

    def _put_later_key(self, id: str, key: bytes) -> None:
        with explained(self.path):
            write_private(self.path / "keys" / f"signing-{id}.key", key)

    def wrapped(self, id: str, details: bytes) -> bytes:
        return details

    def unwrapped(self, id: str, stored: bytes) -> bytes | None:
        return stored

    def _put_job_key(self, job_id: str, key: bytes) -> None:
        write_private(private_folder(self.path / "jobs") / job_id, key)

    def job_key(self, job_id: str) -> bytes | None:
        with explained(self.path), suppress(FileNotFoundError):
            return (self.path / "jobs" / job_id).read_bytes()
        return None

    def destroy_job_key(self, job_id: str) -> None:
        with explained(self.path):
            shred(self.path / "jobs" / job_id)

    def adapter_folder(self, adapter_id: str) -> Path:
        return self.path / "adapters" / adapter_id

    def put_adapter(self, adapter_id: str, files: Mapping[str, bytes]) -> None:
        write_folder(self.adapter_folder(adapter_id), files)

    def with_files(self) -> set[str]:
        """The ids of the artifacts that have a folder."""
        sql = f"SELECT id FROM artifacts WHERE kind {self.database.in_list}"
        return {id for (id,) in self.read(sql, json.dumps(WITH_FILES))}

    def strays(self) -> list[Path]:
        """Job keys and adapter folders that no row names. Only names of our own making count."""
        with self.reading():
            return [
                self.path / part / name
                for part, named in (("jobs", self.job_ids), ("adapters", self.with_files))
                if (names := names_in(self.path / part))
                for name in names - named()
                if is_id(name.removesuffix(".partial"))
            ]

    def sweep(self) -> None:
        if self.stages.clear():
            self.purge(wait=False)
        if self.strays():
            # Such files are written inside the transaction that names them, so under the write lock none is early.
            with self.writing():
                for path in self.strays():
                    (shutil.rmtree if path.is_dir() else shred)(path)
        self.database.drop_leases(self._leased)

    def purge(self, *, wait: bool = True, rewrite: bool = False) -> bool:
        return self.database.purge(wait=wait, rewrite=rewrite)

    def live_values(self, *, vectors: bool) -> Iterator[bytes]:
        if vectors:
            yield from self._joined("clauses", "vector")
            return
        yield from self._joined("clauses", "id, record_id, lead, text, subject, successor, cause")
        tables = self.read("SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND name != 'clauses'")
        for table, without_rowid in tables:
            columns = ", ".join(name for (name,) in self.read("SELECT name FROM pragma_table_info(?)", table))
            if without_rowid:
                yield self.read(f"SELECT {_end_to_end(columns)} FROM {table}")[0][0] or b""
            else:
                yield from self._joined(table, columns)
        yield b"SQLite format 3"
        for pattern in ("keys/*", "adapters/*/*"):
            for path in self.path.glob(pattern):
                with suppress(FileNotFoundError):
                    yield path.read_bytes()

    def _joined(self, table: str, columns: str) -> Iterator[bytes]:
        """A page of rows at a time, each in a transaction of its own, so that no other forget waits for this."""
        page = f"SELECT rowid AS number, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        after = -1
        while after is not None:
            [(after, values)] = self.read(f"SELECT max(number), {_end_to_end(columns)} FROM ({page})", after)
            yield values or b""


def _end_to_end(columns: str) -> str:
    """SQLite lays a row's values end to end, so a pattern can match across two of them."""
    return f"CAST(group_concat(concat({columns}), char(0)) AS BLOB)"
