"""The database's format. Step n of `MIGRATIONS` takes version n to n + 1; a released step never changes."""

from collections.abc import Sequence

import apsw

from olvido.errors import StoreError

APPLICATION_ID = 0x4F4C5644

_FIRST = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE tickets (name TEXT PRIMARY KEY, value TEXT NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX tickets_by_lapse ON tickets (until);
CREATE TABLE users (
    user INTEGER PRIMARY KEY, tag TEXT NOT NULL UNIQUE, name TEXT,
    version INTEGER NOT NULL, last_removal INTEGER NOT NULL
);
CREATE TABLE records (
    arrival INTEGER PRIMARY KEY, user INTEGER NOT NULL, version INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, at INTEGER NOT NULL, role TEXT, session_id TEXT,
    agent_id TEXT, key TEXT, metadata TEXT, tail TEXT NOT NULL, redacted INTEGER NOT NULL, origin BLOB,
    maker TEXT, expires_at INTEGER, pinned INTEGER NOT NULL, held INTEGER NOT NULL,
    unextracted INTEGER NOT NULL
);
CREATE INDEX records_by_user ON records (user, version);
CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE clauses (
    arrival INTEGER PRIMARY KEY, user INTEGER NOT NULL, version INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE, record_id TEXT NOT NULL, position INTEGER NOT NULL, lead TEXT NOT NULL,
    text TEXT NOT NULL, subject TEXT NOT NULL, vector BLOB NOT NULL, until INTEGER, successor TEXT, cause TEXT
);
CREATE INDEX clauses_by_user ON clauses (user, version);
CREATE TABLE artifacts (
    arrival INTEGER PRIMARY KEY, user INTEGER NOT NULL, version INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, info TEXT NOT NULL
);
CREATE INDEX artifacts_by_user ON artifacts (user, version);
CREATE INDEX artifacts_by_kind ON artifacts (kind);
CREATE TABLE edges (
    arrival INTEGER PRIMARY KEY, user INTEGER NOT NULL, version INTEGER NOT NULL,
    source TEXT NOT NULL, target TEXT NOT NULL, kind TEXT NOT NULL, UNIQUE (source, target)
);
CREATE INDEX edges_by_target ON edges (target);
CREATE INDEX edges_by_user ON edges (user, version);
CREATE TABLE fingerprints (
    user INTEGER NOT NULL, digest BLOB NOT NULL, version INTEGER NOT NULL, PRIMARY KEY (user, digest)
) WITHOUT ROWID;
CREATE TABLE blocklist (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE jobs (arrival INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, facts TEXT NOT NULL, sealed BLOB NOT NULL);
CREATE TABLE log (sequence INTEGER PRIMARY KEY, entry TEXT NOT NULL, signature TEXT NOT NULL);
"""

MIGRATIONS: Sequence[str] = (_FIRST,)


def stored_version(connection: apsw.Connection) -> int:
    """The format of an open database, 0 if it is new. Only reads."""
    version, application, tables = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_user_version, pragma_application_id"
    ).get
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{connection.filename} is not an Olvido database. Choose another folder.")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store has format {version}, from a newer Olvido; this one reads up to {len(MIGRATIONS)}. "
            "Upgrade Olvido. The store was not changed."
        )
    return int(version)


def is_current(version: int) -> bool:
    return version == len(MIGRATIONS)


def migrate(connection: apsw.Connection) -> None:
    """Bring the format up to date, inside the caller's transaction."""
    for step in MIGRATIONS[stored_version(connection) :]:
        connection.execute(step)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {len(MIGRATIONS)}")
