"""PostgreSQL as a backend. Olvido's tables are in the schema `olvido`.

Readers get a snapshot. Writers take turns on one advisory lock: the log is one chain, and a forget can cross users.
"""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from olvido.errors import InputError, StoreError
from olvido.records import new_id
from olvido.store import schema
from olvido.store.backend import WRITE_WAIT, Interrupted, T
from olvido.store.forks import Holder, keep_for_ever, sever
from olvido.store.rows import Hit, ScanResult
from olvido.store.scanner import Finder
from olvido.store.traces import MIGRATING

CONNECT_WAIT = 30.0
"""Seconds for which a lost transaction is tried again, as while the server restarts."""
_WORDS = {"INTEGER": "BIGINT", "BLOB": "BYTEA", " WITHOUT ROWID": ""}
_WRITERS = schema.APPLICATION_ID
_SESSION = f"""
SET search_path = olvido; SET lock_timeout = '{WRITE_WAIT:g}s'; SET statement_timeout = 0; SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_NOW = "(extract(epoch FROM now()) * 1e6)::bigint"
_LAPSED = f"SELECT name FROM tickets WHERE until <= {_NOW} FOR UPDATE SKIP LOCKED"
Connection = psycopg.Connection[Any]


def _prepare(connection: Connection) -> None:
    connection.execute(_SESSION)


def _is_passing(error: psycopg.Error) -> bool:
    """A lost connection, a server that is stopping, a serialisation failure or a deadlock."""
    passing = error.sqlstate is None or error.sqlstate.startswith(("08", "40", "57P"))
    return passing and isinstance(error, psycopg.OperationalError)


class Postgres(Holder):
    """Follows `olvido.store.backend.Backend`."""

    in_list = "= ANY (ARRAY(SELECT json_array_elements_text(?::json)))"
    as_bytes = "convert_to({}, 'UTF8')"
    undecoded = "{0}"

    def __init__(self, url: str, *, create: bool, migrating: bool = False) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # The library's message quotes the URL, with its password.
            raise InputError("That is not a PostgreSQL URL. Write postgresql://USER@HOST:PORT/DATABASE.") from None
        options: dict[str, Any] = {"connect_timeout": 10, "keepalives_idle": 30, "application_name": "olvido"}
        options = {name: value for name, value in options.items() if name not in given} | {"autocommit": True}
        self._writer, self._commits = f"writer-{new_id()}", 0
        self._made = made = WeakSet[Connection]()
        self._connection: Connection | None = None
        self._thread: int | None = None
        try:
            # Not through the pool, which would keep trying and never say why it fails.
            with psycopg.connect(url, **options) as connection:
                self.identity = _set_up(connection, create, migrating)
        except errors.InsufficientPrivilege:
            raise StoreError(
                "This PostgreSQL role needs CREATE on the database, or to own its schema olvido."
            ) from None
        except psycopg.Error as error:
            raise StoreError(f"Cannot open the PostgreSQL store: {' '.join(str(error).split())}") from None

        def configure(connection: Connection) -> None:
            made.add(connection)
            _prepare(connection)

        super().__init__()
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url, kwargs=options, configure=configure, min_size=1, max_size=4, reconnect_timeout=2, open=True
        )
        self._leases = _Leases(self._pool)

    def close(self) -> None:
        # In a child, the goodbye that closing sends would end the parent's sessions.
        if not self.inherited:
            with self.lock:
                self._leases.close()
                self._pool.close()
                self.retire()

    def disown(self, *, idle: bool) -> None:
        # The server frees a dead parent's locks only once every copy of its sockets is closed.
        for connection in self._made:
            with suppress(psycopg.Error):
                sever(connection.fileno())
        # The pool's finaliser waits for threads that do not exist here.
        keep_for_ever(self)

    def _require_open(self) -> None:
        self.require_own()
        if self._pool.closed:
            raise StoreError("This Memory is closed. Open it again.")

    def _begin(self, write: bool) -> Connection:
        # A writer must see what was committed while it waited for the lock.
        begin = f"READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITERS})" if write else "REPEATABLE READ READ ONLY"

        def attempt() -> Connection:
            with _explained():
                connection = self._pool.getconn(timeout=1)
                try:
                    connection.execute(f"BEGIN ISOLATION LEVEL {begin}")
                except BaseException:
                    self._end(connection)
                    raise
                return connection

        return _patiently(attempt)

    def _end(self, connection: Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
        self._pool.putconn(connection)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        self._require_open()
        with self.lock:
            if self._connection is not None:
                yield
                return
            self._connection = connection = self._begin(write)
            self._thread = threading.get_ident()
            try:
                yield
                if write:
                    self.require_own()
                    self._commit(connection)
            finally:
                self._connection = self._thread = None
                if not self.inherited:
                    self._end(connection)

    def _commit(self, connection: Connection) -> None:
        """Each commit leaves a mark, by which one whose reply was lost is known to have happened or not."""
        self._commits += 1
        mark = f"'{self._writer}', '{self._commits}', {_NOW} + 86400e6"
        renew = "ON CONFLICT (name) DO UPDATE SET value = excluded.value, until = excluded.until"

        def marked() -> bool:
            other = self._begin(write=True)
            try:
                with _explained():
                    found = other.execute("SELECT value FROM tickets WHERE name = %s", [self._writer]).fetchone()
                return found == (str(self._commits),)
            finally:
                self._end(other)

        try:
            with _explained():
                connection.execute(f"INSERT INTO tickets VALUES ({mark}) {renew}; COMMIT", prepare=False)
        except Interrupted:
            with suppress(psycopg.Error):
                connection.rollback()
            try:
                committed = _patiently(marked)
            except StoreError:
                raise StoreError("PostgreSQL was lost during a commit. When it is back, check what it holds.") from None
            if not committed:
                raise

    @property
    def in_transaction(self) -> bool:
        return self._thread == threading.get_ident()

    def retrying(self, work: Callable[[], T]) -> T:
        # Part of a transaction cannot be run again.
        return work() if self.in_transaction else _patiently(work)

    def run(self, sql: str, *values: Any) -> list[Any]:
        assert self._connection is not None, "SQL is run inside a transaction"
        self.require_own()
        with _explained():
            cursor = self._connection.execute(sql.replace("?", "%s"), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        assert self._connection is not None, "SQL is run inside a transaction"
        if rows:
            with _explained(), self._connection.cursor() as cursor:
                cursor.executemany(sql.replace("?", "%s"), rows)

    @contextmanager
    def lease(self, name: str, *, wait: bool) -> Iterator[bool]:
        self._require_open()
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        while not (taken := _patiently(lambda: self._leases.take(number))) and wait:
            time.sleep(0.02)
        try:
            yield taken
        finally:
            if taken and not self.inherited:
                self._leases.release(number)

    def drop_leases(self, named: Callable[[], set[str]]) -> None:
        """A lease leaves nothing behind."""

    def purge(self, *, wait: bool, rewrite: bool = False) -> bool:
        """Nothing removes a row from the WAL, the replicas and the backups."""
        return False

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult:
        """A client cannot read the server's files, so this searches each table as the server sends it."""
        finder, size = Finder([pattern.lower() if ignore_case else pattern for pattern in patterns]), 0
        hits: set[Hit] = set()
        with self.transaction(write=False), _explained():
            assert self._connection is not None
            tables = self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'olvido'")
            for (table,) in tables:
                with self._connection.cursor().copy(f'COPY "{table}" TO STDOUT (FORMAT BINARY)') as rows:
                    for row in map(bytes, rows):
                        size += len(row)
                        hits.update(Hit(found, table) for found in finder.find(row.lower() if ignore_case else row))
        return ScanResult(sorted(hits), len(tables), size)

    def damage(self) -> int:
        """The server's own tools, such as pg_amcheck, are for that."""
        return 0


class _Leases:
    """Advisory locks on one connection. They are lost with it, which every step that holds a lease must survive."""

    def __init__(self, pool: ConnectionPool[Connection]) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._held: set[int] = set()
        self._connection: Connection | None = None

    def take(self, number: int) -> bool:
        with self._lock, _explained():
            if number in self._held:
                return False
            if self._connection is not None and self._connection.closed:
                self.close()
            self._connection = self._connection or self._pool.getconn(timeout=1)
            if self._connection.execute("SELECT pg_try_advisory_lock(%s)", [number]).fetchone() == (True,):
                self._held.add(number)
            return number in self._held

    def release(self, number: int) -> None:
        with self._lock, suppress(psycopg.Error):
            self._held.discard(number)
            if self._connection is not None:
                self._connection.execute("SELECT pg_advisory_unlock(%s)", [number])

    def close(self) -> None:
        if self._connection is not None:
            self._pool.putconn(self._connection)
            self._connection = None


def _set_up(connection: Connection, create: bool, migrating: bool) -> str:
    """Bring the format up to date. Returns what tells this database from a restored copy."""

    def value(sql: str) -> Any:
        return connection.execute(sql).fetchall()[0][0]

    def version() -> int:
        exists = value("SELECT count(*) FROM pg_tables WHERE schemaname = 'olvido' AND tablename = 'format'")
        return int(value("SELECT version FROM format")) if exists else 0

    _prepare(connection)
    if value("SELECT pg_is_in_recovery()"):
        raise StoreError("That PostgreSQL server is a standby, which may not have seen a forget yet. Use the primary.")
    if not (create or version()):
        raise StoreError(
            "There is no store in that database. Check --store, or start one with `olvido add` or `import`."
        )
    if schema.steps_after(version(), schema.MIGRATIONS):
        connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITERS})")
        if not value("SELECT count(*) FROM pg_namespace WHERE nspname = 'olvido'"):
            connection.execute("CREATE SCHEMA olvido")
        for step in schema.steps_after(before := version(), schema.MIGRATIONS):
            connection.execute(re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], step))
        if migrating and not before:
            connection.execute("INSERT INTO settings VALUES (%s, 'yes')", [MIGRATING])
        connection.execute("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL); DELETE FROM format")
        connection.execute(f"INSERT INTO format VALUES ({len(schema.MIGRATIONS)}); COMMIT")
    connection.execute(f"DELETE FROM tickets WHERE name IN ({_LAPSED})")
    return str(
        value(
            "SELECT concat_ws(' ', (pg_control_system()).system_identifier, (pg_control_checkpoint()).timeline_id, "
            "(SELECT oid FROM pg_database WHERE datname = current_database()), 'users'::regclass::oid)"
        )
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except errors.LockNotAvailable:
        raise StoreError(f"Another process has kept the store locked for {WRITE_WAIT:g} s. Try again.") from None
    except psycopg.Error as error:
        if isinstance(error, PoolTimeout) or _is_passing(error):
            raise Interrupted("The connection to PostgreSQL was lost.") from None
        raise StoreError(f"PostgreSQL answered with {type(error).__name__}. Its own log says why.") from None


def _patiently(work: Callable[[], T]) -> T:
    deadline, pause = time.monotonic() + CONNECT_WAIT, 0.01
    while True:
        try:
            return work()
        except Interrupted:
            if time.monotonic() >= deadline:
                raise StoreError(
                    f"PostgreSQL could not be reached, or kept failing, for {CONNECT_WAIT:g} s. Try again later."
                ) from None
        time.sleep(pause := min(2 * pause, 0.5))
