"""The SQLite connection: the settings that erasure depends on, transactions, and its errors in plain words."""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from olvido.errors import StoreError
from olvido.store import schema

WRITE_WAIT = 300.0
"""Seconds to wait for another writer, such as a large import."""
READER_WAIT = 3.0
"""Seconds that a forget waits for a reader to let go of the WAL before it signs `pending`."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite and of the file system into a `StoreError`."""
    try:
        yield
    except apsw.BusyError as error:
        raise StoreError(f"Another process has kept {path} locked for {WRITE_WAIT:g} s. Try again.") from error
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise StoreError(f"The database in {path} is damaged. Restore it from a backup.") from error
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, OSError) as error:
        code = getattr(error, "errno", None)
        if isinstance(error, apsw.FullError) or code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = "the disk is full. Free some space"
        else:
            cause = os.strerror(code) if code else error
            problem = f"{cause}. Check that the disk is not full and that the folder is yours to write"
        raise StoreError(f"Cannot use the store in {path}: {problem}, then try again.") from error


class Database:
    """One connection, shared by this process's threads under one lock."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.lock = threading.RLock()
        self._process = os.getpid()
        self._patience = WRITE_WAIT
        self._waiting_since = 0.0
        self._closed = False
        had_wal = self._wal_size() > 0
        self.connection = apsw.Connection(str(file), flags=apsw.SQLITE_OPEN_READWRITE)
        try:
            self.connection.set_busy_handler(self._keep_waiting)
            self.found_version = schema.stored_version(self.connection)
        except BaseException:
            # A refused store is left as it was found, and closing would otherwise fold its WAL in.
            self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(had_wal))
            self.connection.close()
            raise
        for pragma in (
            "page_size = 8192",
            "secure_delete = ON",
            "temp_store = MEMORY",
            "journal_mode = WAL",
            "synchronous = FULL",
        ):
            self.connection.execute(f"PRAGMA {pragma}").fetchall()

    def _wal_size(self) -> int:
        with suppress(FileNotFoundError):
            return self.file.with_name(self.file.name + "-wal").stat().st_size
        return 0

    def _keep_waiting(self, attempts: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a waiter among busy writers.
        if attempts == 0:
            self._waiting_since = time.monotonic()
        if time.monotonic() - self._waiting_since >= self._patience:
            return False
        time.sleep(0.001 if attempts < 2000 else 0.02)
        return True

    @contextmanager
    def _held(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise StoreError("This Memory was opened before a fork. Open one in each process.")
        with self.lock, explained(self.file.parent):
            if self._closed:
                raise StoreError("This Memory is closed. Open it again.")
            yield

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._held():
            if self.connection.in_transaction:
                yield
                return
            self.connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self.connection.execute("COMMIT")
            finally:
                if self.connection.in_transaction:
                    self.connection.execute("ROLLBACK")

    def empty_wal(self, *, wait: bool) -> bool:
        """Fold the WAL into the database and cut it to nothing. Until then it holds removed rows."""
        deadline = time.monotonic() + (READER_WAIT if wait else 0)
        while True:
            with self._held():
                # Waiting inside the checkpoint holds up every writer, so each attempt is short.
                self._patience = 0.1 if wait else 0
                try:
                    # A checkpoint that was kept out says so in its first column, and does not raise.
                    if not self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                        return True
                finally:
                    self._patience = WRITE_WAIT
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)

    def vacuum(self) -> None:
        with self._held():
            self.connection.execute("VACUUM")

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.connection.close()
