"""Connections to SQLite: the settings that erasure depends on, transactions, and its errors in plain words."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from olvido.errors import StoreError
from olvido.store.backend import WRITE_WAIT, Damaged, T
from olvido.store.files import sync_folder
from olvido.store.forks import Link, unshared
from olvido.store.schema import steps_after

if sys.platform == "win32":
    import filelock
else:
    import fcntl

READER_WAIT = 3.0
"""Seconds that a forget waits for a reader to let go of the WAL before it signs `pending`."""
_LARGE_WAL = 2**22
_PRAGMAS = (
    "page_size = 4096",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "journal_mode = WAL",
    "synchronous = FULL",
    # For commits and checkpoints on macOS. Elsewhere it does nothing.
    "fullfsync = ON",
)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite and of the file system into a `StoreError`."""
    try:
        yield
    except apsw.BusyError as error:
        raise StoreError(f"Another writer has kept {path} locked for {WRITE_WAIT:g} s. Try again.") from error
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise StoreError(f"The database in {path} is damaged. Restore it from a sound backup.") from error
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, OSError) as error:
        code = getattr(error, "errno", None)
        if isinstance(error, apsw.FullError) or code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = "the disk is full. Free some space"
        else:
            cause = os.strerror(code) if code else error
            problem = f"{cause}. Check that the disk is not full and that the folder is yours to write"
        raise StoreError(f"Cannot use the store in {path}: {problem}, then try again.") from error


@contextmanager
def file_lock(file: Path, *, wait: bool) -> Iterator[bool]:
    """A lock across processes that a crash releases. Yields whether it was taken."""
    with ExitStack() as held:
        taken = False
        with explained(file.parent), suppress(BlockingIOError, TimeoutError):
            if sys.platform == "win32":
                held.enter_context(filelock.FileLock(file).acquire(blocking=wait, poll_interval=0.01))
            else:
                # A forget takes three locks, and the library's bookkeeping would be a tenth of its time.
                held.callback(os.close, descriptor := os.open(file, os.O_RDWR | os.O_CREAT, 0o600))
                held.enter_context(unshared(descriptor))
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            taken = True
        yield taken


def create_if_absent(file: Path, migrations: Sequence[str], application: int) -> None:
    """Under another name, so that no process ever opens half a database. The caller keeps other creators out."""
    if not file.exists():
        new = file.with_name(file.name + ".new")
        # SQLite gives its WAL the permissions of this file.
        new.touch(mode=0o600)
        Database(new, migrations, application).close()
        new.replace(file)
        sync_folder(file.parent)


class _Using(threading.local):
    """What one thread is doing with a database."""

    connection: apsw.Connection | None = None
    patience: float | None = None
    waiting_since = 0.0


class Database(Link):
    """Each transaction has a connection to itself, so no reader waits. Opening brings the format up to date."""

    in_list = "IN (SELECT value FROM json_each(?))"
    listed = "SELECT value FROM json_each(?) WHERE TRUE"
    as_bytes = "CAST({} AS BLOB)"
    undecoded = "iif(typeof({0}) = 'text', CAST({0} AS BLOB), {0})"

    def __init__(self, file: Path, migrations: Sequence[str], application: int) -> None:
        super().__init__()
        self.file, self._using = file, _Using()
        self._idle: list[apsw.Connection] = []
        self._writer = threading.Lock()
        """This process's writers queue here, since SQLite would have them poll."""
        with self.lock:
            self._open(migrations, application)

    def _open(self, migrations: Sequence[str], application: int) -> None:
        had_wal = self._wal_size() > 0
        self._idle.append(connection := self.connect(self.file, apsw.SQLITE_OPEN_READWRITE))
        try:
            self._inode = self.file.stat().st_ino
            connection.set_busy_handler(self._keep_waiting)
            outdated = self._steps(migrations, application)
            for pragma in _PRAGMAS:
                self.run(f"PRAGMA {pragma}")
            if outdated:
                with self.transaction(write=True):
                    for step in self._steps(migrations, application):
                        self.run(step)
                    self.run(f"PRAGMA application_id = {application}; PRAGMA user_version = {len(migrations)}")
        except BaseException:
            # A refused store is left as it was found, and closing would otherwise fold its WAL in.
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(had_wal))
            self.close()
            raise

    def _another(self) -> apsw.Connection:
        if self.file.stat().st_ino != self._inode:
            raise StoreError(f"{self.file} was replaced while it was open. Open the store again.")
        connection = self.connect(self.file, apsw.SQLITE_OPEN_READWRITE)
        connection.set_busy_handler(self._keep_waiting)
        connection.execute("; ".join(f"PRAGMA {pragma}" for pragma in _PRAGMAS)).fetchall()
        return connection

    @property
    def connection(self) -> apsw.Connection:
        """That of this thread's transaction. Outside one, as while opening, it is the first."""
        if not self.connections:
            self.require_open()
        return self._using.connection or self.connections[0]

    def _steps(self, migrations: Sequence[str], application: int) -> Sequence[str]:
        [(version, found, tables)] = self.run(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_user_version, pragma_application_id"
        )
        if tables and found != application:
            raise StoreError(f"{self.file} is not an Olvido database. Choose another folder.")
        return steps_after(version, migrations)

    @property
    def identity(self) -> str:
        return f"{self.file.resolve()} {self.file.stat().st_ino}"

    def _wal_size(self) -> int:
        with suppress(FileNotFoundError):
            return self.file.with_name(self.file.name + "-wal").stat().st_size
        return 0

    def _keep_waiting(self, attempts: int) -> bool:
        # SQLite's own handler backs off to 100 ms, which starves a waiter among busy writers.
        using = self._using
        if attempts == 0:
            using.waiting_since = time.monotonic()
        if time.monotonic() - using.waiting_since >= (WRITE_WAIT if using.patience is None else using.patience):
            return False
        time.sleep(0.001 if attempts < 2000 else 0.02)
        return True

    @contextmanager
    def _held(self, *, write: bool) -> Iterator[apsw.Connection]:
        with self.in_use(), explained(self.file.parent):
            self.require_open()
            if write and not self._writer.acquire(timeout=WRITE_WAIT):
                raise apsw.BusyError
            try:
                try:
                    connection = self._idle.pop()
                except IndexError:
                    connection = self._another()
                try:
                    yield connection
                finally:
                    self._idle.append(connection)
            finally:
                if write:
                    self._writer.release()

    @contextmanager
    def transaction(self, *, write: bool, tags: Collection[str] | None = None) -> Iterator[None]:
        """SQLite has one writer at a time, whoever it writes for."""
        if self.in_transaction:
            self.require_own()
            yield
            return
        with self._held(write=write) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                self._using.connection = connection
                yield
                self.connection.execute("COMMIT")
            finally:
                self._using.connection = None
                if self.connections and not self.inherited and connection.in_transaction:
                    connection.execute("ROLLBACK")

    @property
    def in_transaction(self) -> bool:
        return self._using.connection is not None

    def take_turn(self, name: str, *, wait: bool = True) -> bool:
        return True

    def retrying(self, work: Callable[[], T]) -> T:
        """An embedded transaction is never lost."""
        return work()

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self.connection.execute(sql, values).fetchall()
        except UnicodeDecodeError:
            pass
        # Raised out here and unchained, since that error holds the stored text.
        raise Damaged(f"A row of {self.file} is not valid text. Run `olvido doctor`, or restore a backup.")

    def read(self, sql: str, *values: Any) -> list[Any]:
        if self.in_transaction:
            return self.run(sql, *values)
        with self._held(write=False) as self._using.connection:
            try:
                return self.run(sql, *values)
            finally:
                self._using.connection = None

    def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.connection.executemany(sql, rows)

    def purge(self, *, wait: bool, rewrite: bool = False) -> bool:
        """Fold the WAL into the database and cut it to nothing. Until then it holds removed rows."""
        if rewrite:
            with self._held(write=True) as connection:
                connection.execute("VACUUM")
        if self._wal_size() > _LARGE_WAL:
            # This kind keeps no writer waiting, and leaves the next little to do.
            with self._held(write=False) as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        deadline = time.monotonic() + READER_WAIT
        while True:
            busy, entered = self.lock.shared, self.lock.entered
            with self._held(write=True) as connection:
                # Waiting inside the checkpoint holds up every writer, so each attempt is short.
                self._using.patience = 0.05 if wait or busy else 0
                try:
                    # A checkpoint that was kept out says so in its first column, and does not raise.
                    if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                        return True
                finally:
                    self._using.patience = None
            # This process's own reads are short, and are always waited for.
            if not (wait or busy or self.lock.entered > entered + 1) or time.monotonic() >= deadline:
                return False
            time.sleep(0.005)

    def damage(self) -> int:
        with self.transaction(write=False):
            return sum(finding != "ok" for (finding,) in self.run("PRAGMA integrity_check"))

    def copy_to(self, file: Path) -> None:
        """One snapshot, with no free pages. It is read on a connection of its own, so that nobody waits for it."""
        with explained(file.parent), closing(Link()) as own, own.lock:
            connection = own.connect(self.file, apsw.SQLITE_OPEN_READONLY)
            connection.set_busy_timeout(int(WRITE_WAIT * 1000))
            file.touch(mode=0o600)
            connection.execute("PRAGMA temp_store = MEMORY; VACUUM INTO ?", (str(file),))
