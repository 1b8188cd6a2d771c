"""PostgreSQL as a backend. Olvido's tables are in the schema `olvido`.

Readers get a snapshot. A writer has an advisory lock for each of its users, and shares one more, which a writer that
must be alone takes for itself. Behind a pooler nothing outlives a transaction: no setting, lock or prepared statement.
"""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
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
from olvido.store.lapsing import NOW, lapsing_lease
from olvido.store.rows import Hit, ScanResult
from olvido.store.scanner import Finder
from olvido.store.traces import MIGRATING

CONNECT_WAIT = 30.0
"""Seconds for which a lost transaction is tried again, as while the server restarts."""
_WORDS = {"INTEGER": "BIGINT", "BLOB": "BYTEA", " WITHOUT ROWID": ""}
_WRITERS = schema.APPLICATION_ID
CONNECTIONS = 10
"""The most transactions that one process runs at once. With no pooler, each lease takes a connection more."""
_SETTINGS = {
    "search_path": "'olvido'",
    "lock_timeout": f"'{WRITE_WAIT:g}s'",
    "statement_timeout": "'0'",
    "idle_in_transaction_session_timeout": "'0'",
    "tcp_keepalives_idle": "'30'",
    "tcp_keepalives_interval": "'5'",
    "tcp_keepalives_count": "'3'",
    "synchronous_commit": "replace(current_setting('synchronous_commit'), 'off', 'on')",
}
_LAPSED = f"SELECT name FROM tickets WHERE until <= {NOW} FOR UPDATE SKIP LOCKED"
Connection = psycopg.Connection[Any]
Pool = ConnectionPool[Connection]


def _configuring(*, local: bool) -> str:
    return "SELECT " + ", ".join(f"set_config('{name}', {value}, {local})" for name, value in _SETTINGS.items())


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def _locking(tags: Collection[str] | None) -> str:
    """In one order, so that no two writers wait for each other."""
    if tags is None:
        return f"SELECT pg_advisory_xact_lock({_WRITERS})"
    own = (f"; SELECT pg_advisory_xact_lock({_number(f'user {tag}')})" for tag in sorted(tags))
    return f"SELECT pg_advisory_xact_lock_shared({_WRITERS}){''.join(own)}"


class _Using(threading.local):
    connection: Connection | None = None


def _is_passing(error: psycopg.Error) -> bool:
    """A lost connection, a server that is stopping, a serialisation failure or a deadlock."""
    passing = error.sqlstate is None or error.sqlstate.startswith(("08", "40", "57P"))
    return passing and isinstance(error, psycopg.OperationalError)


class Postgres(Holder):
    """Follows `olvido.store.backend.Backend`."""

    in_list = "= ANY (ARRAY(SELECT json_array_elements_text(?::json)))"
    listed = "SELECT json_array_elements_text(?::json)"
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
        self._made = made = WeakSet[Connection]()
        self._using, self._marks = _Using(), list[str]()
        try:
            # Not through the pool, which would keep trying and never say why it fails.
            with psycopg.connect(url, prepare_threshold=None, **options) as connection:
                # A pooler makes up the number that it gives its client.
                self._pooled = pooled = _value(connection, "SELECT pg_backend_pid()") != connection.info.backend_pid
                self.identity = _set_up(connection, create, migrating)
        except errors.InsufficientPrivilege:
            raise StoreError(
                "This PostgreSQL role needs CREATE on the database, or to own its schema olvido."
            ) from None
        except psycopg.Error as error:
            raise StoreError(f"Cannot open the PostgreSQL store: {' '.join(str(error).split())}") from None

        def configure(connection: Connection) -> None:
            made.add(connection)
            if pooled:
                connection.prepare_threshold = None
            else:
                connection.execute(_configuring(local=False))

        super().__init__()
        pool = partial(ConnectionPool, url, kwargs=options, configure=configure, reconnect_timeout=2, open=True)
        self._pool: Pool = pool(min_size=1, max_size=CONNECTIONS)
        # Apart, or those who hold leases could leave no connection for the work that they hold them for.
        self._leases: Pool = pool(min_size=0, max_size=10 * CONNECTIONS, num_workers=1)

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

    def require_open(self) -> None:
        self.require_own()
        if self._pool.closed:
            raise StoreError("This Memory is closed. Open it again.")

    def _begin(self, level: str, first: str = "") -> Connection:
        begin = f"BEGIN ISOLATION LEVEL {level}; {_configuring(local=True) * self._pooled}; {first}"

        def attempt() -> Connection:
            with _explained():
                connection = self._pool.getconn(timeout=1)
                try:
                    connection.execute(begin, prepare=False)
                except BaseException:
                    _end(self._pool, connection)
                    raise
                return connection

        return _patiently(attempt)

    @contextmanager
    def transaction(self, *, write: bool, tags: Collection[str] | None = None) -> Iterator[None]:
        self.require_open()
        if self.in_transaction:
            yield
            return
        # A writer must see what was committed while it waited for its locks.
        level = ("READ COMMITTED", _locking(tags)) if write else ("REPEATABLE READ READ ONLY",)
        with self.in_use():
            self._using.connection = connection = self._begin(*level)
            try:
                yield
                if write:
                    self.require_own()
                    self._commit(connection)
            finally:
                self._using.connection = None
                if not self.inherited:
                    _end(self._pool, connection, undo=write)

    def _commit(self, connection: Connection) -> None:
        """Each commit leaves a mark, by which one whose reply was lost is known to have happened or not."""
        try:
            name = self._marks.pop()
        except IndexError:
            name = f"writer-{new_id()}"
        mark = f"'{name}', '{(value := new_id())}', {NOW} + 86400e6"
        renew = "ON CONFLICT (name) DO UPDATE SET value = excluded.value, until = excluded.until"

        def marked() -> bool:
            # Alone, so that the transaction in doubt has ended one way or the other.
            other = self._begin("READ COMMITTED", _locking(None))
            try:
                with _explained():
                    return other.execute("SELECT value FROM tickets WHERE name = %s", [name]).fetchone() == (value,)
            finally:
                _end(self._pool, other)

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
        self._marks.append(name)

    @property
    def in_transaction(self) -> bool:
        return self._using.connection is not None

    @property
    def _connection(self) -> Connection:
        assert self._using.connection is not None, "SQL is run inside a transaction"
        self.require_own()
        return self._using.connection

    def take_turn(self, name: str, *, wait: bool = True) -> bool:
        lock = "pg_advisory_xact_lock(?) IS NOT NULL" if wait else "pg_try_advisory_xact_lock(?)"
        return bool(self.run(f"SELECT {lock}", _number(f"turn {name}"))[0][0])

    def retrying(self, work: Callable[[], T]) -> T:
        # Part of a transaction cannot be run again.
        return work() if self.in_transaction else _patiently(work)

    def run(self, sql: str, *values: Any) -> list[Any]:
        return _run(self._connection, sql, values)

    def read(self, sql: str, *values: Any) -> list[Any]:
        def once() -> list[Any]:
            self.require_open()
            if self._pooled:
                with self.transaction(write=False):
                    return self.run(sql, *values)
            with self.in_use(), _explained():
                connection = self._pool.getconn(timeout=1)
                try:
                    return _run(connection, sql, values)
                finally:
                    self._pool.putconn(connection)

        return self.run(sql, *values) if self.in_transaction else _patiently(once)

    def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if len(rows) == 1:
            self.run(sql, *rows[0])
        elif rows:
            with _explained(), self._connection.cursor() as cursor:
                cursor.executemany(sql.replace("?", "%s"), rows)

    @contextmanager
    def lease(self, name: str, *, wait: bool) -> Iterator[bool]:
        """It can be lost, with its connection or by lapsing. Whoever holds one must survive that."""
        self.require_open()
        while True:
            with lapsing_lease(self._committed, name) if self._pooled else self._locked(name) as taken:
                if taken or not wait:
                    yield taken
                    return
            time.sleep(0.02)

    def _committed(self, sql: str, *values: Any) -> list[Any]:
        def once() -> list[Any]:
            self.require_open()
            connection = self._begin("READ COMMITTED")
            try:
                with _explained():
                    found = _run(connection, sql, values)
                    connection.commit()
                return found
            finally:
                _end(self._pool, connection)

        return self.run(sql, *values) if self.in_transaction else _patiently(once)

    @contextmanager
    def _locked(self, name: str) -> Iterator[bool]:
        def take() -> tuple[Connection, bool]:
            with _explained():
                connection = self._leases.getconn(timeout=1)
            try:
                return connection, _run(connection, "SELECT pg_try_advisory_lock(?)", [_number(name)])[0][0]
            except BaseException:
                connection.close()
                self._leases.putconn(connection)
                raise

        connection, taken = _patiently(take)
        try:
            yield taken
        finally:
            if not self.inherited:
                with suppress(psycopg.Error):
                    connection.execute("SELECT pg_advisory_unlock_all()")
                self._leases.putconn(connection)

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


def _run(connection: Connection, sql: str, values: Sequence[Any]) -> list[Any]:
    with _explained():
        cursor = connection.execute(sql.replace("?", "%s"), values, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def _value(connection: Connection, sql: str) -> Any:
    return connection.execute(sql).fetchall()[0][0]


def _end(pool: Pool, connection: Connection, *, undo: bool = True) -> None:
    """A transaction that only read is committed, since after a rollback psycopg prepares every statement again."""
    with suppress(psycopg.Error):
        connection.rollback() if undo else connection.commit()
    pool.putconn(connection)


def _set_up(connection: Connection, create: bool, migrating: bool) -> str:
    """Bring the format up to date. Returns what tells this database from a restored copy."""
    value = partial(_value, connection)

    def version() -> int:
        exists = value("SELECT count(*) FROM pg_tables WHERE schemaname = 'olvido' AND tablename = 'format'")
        return int(value("SELECT version FROM format")) if exists else 0

    if value("SELECT pg_is_in_recovery()"):
        raise StoreError("That PostgreSQL server is a standby, which may not have seen a forget yet. Use the primary.")
    connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_configuring(local=True)}")
    if not (create or version()):
        raise StoreError(
            "There is no store in that database. Check --store, or start one with `olvido add` or `import`."
        )
    if schema.steps_after(version(), schema.MIGRATIONS):
        # Begun again, since the read above would keep out whoever has the lock and alters that table.
        connection.execute(f"COMMIT AND CHAIN; {_configuring(local=True)}; {_locking(None)}")
        if not value("SELECT count(*) FROM pg_namespace WHERE nspname = 'olvido'"):
            connection.execute("CREATE SCHEMA olvido")
        for step in schema.steps_after(before := version(), schema.MIGRATIONS):
            connection.execute(re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], step))
        if migrating and not before:
            connection.execute("INSERT INTO settings VALUES (%s, 'yes')", [MIGRATING])
        connection.execute("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL); DELETE FROM format")
        connection.execute(f"INSERT INTO format VALUES ({len(schema.MIGRATIONS)})")
    connection.execute(f"DELETE FROM tickets WHERE name IN ({_LAPSED})")
    oids = value("SELECT oid || ' ' || 'users'::regclass::oid FROM pg_database WHERE datname = current_database()")
    connection.commit()
    try:
        server = value(
            "SELECT concat_ws(' ', (pg_control_system()).system_identifier, (pg_control_checkpoint()).timeline_id)"
        )
    except (errors.InsufficientPrivilege, errors.FeatureNotSupported, errors.UndefinedFunction):
        # Hosted services deny those. A copy of the server's files has the same oids, but was started at another time.
        server = value("SELECT extract(epoch FROM pg_postmaster_start_time())")
    return f"{server} {oids}"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except errors.LockNotAvailable:
        raise StoreError(f"Another writer has kept the store locked for {WRITE_WAIT:g} s. Try again.") from None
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
