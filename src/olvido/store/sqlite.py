"""The embedded store: one private folder with a SQLite database in it."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from olvido.errors import StoreError
from olvido.store import schema
from olvido.store.database import Database, explained
from olvido.store.folder import DATABASE, Folder
from olvido.store.keys import create_keys, read_keys
from olvido.store.rows import Artifact, Change, ClauseRow, Edge, Job, LogRow, RecordRow, Version


def _upsert(table: str, fields: Sequence[str]) -> str:
    columns = ("user", "version", *fields)
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in ("id", "user"))
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) "
        f"ON CONFLICT DO UPDATE SET {updates}"
    )


_UPSERT_RECORD = _upsert("records", RecordRow._fields)
_UPSERT_CLAUSE = _upsert("clauses", ClauseRow._fields)
_UPSERT_ARTIFACT = _upsert("artifacts", Artifact._fields)
_UPSERT_EDGE = _upsert("edges", Edge._fields)
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_WITH_FILES = "('adapter', 'shard', 'checkpoint')"


class SqliteStore(Folder):
    """Follows `olvido.store.protocol.Store`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.expanduser().absolute())
        if self.path.exists() and not self.path.is_dir():
            raise StoreError(f"{self.path} is a file. A store is a folder: give the path of one.")
        with explained(self.path):
            self._create_if_absent()
            self._database = Database(self.path / DATABASE)
        try:
            self._bring_up_to_date()
        except BaseException:
            self.close()
            raise

    def _create_if_absent(self) -> None:
        if (self.path / DATABASE).exists():
            return
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        with self.claim("setup", wait=True):
            if not (self.path / DATABASE).exists():
                create_keys(self.path / "keys")
                # Built under another name, so that no process ever opens half a database.
                # SQLite gives its WAL the permissions of this file.
                new = self.path / (DATABASE + ".new")
                new.touch(mode=0o600)
                Database(new).close()
                new.replace(self.path / DATABASE)

    def _bring_up_to_date(self) -> None:
        with explained(self.path):
            self.keys = read_keys(self.path / "keys")
        if not schema.is_current(self._database.found_version):
            with self.writing():
                schema.migrate(self._database.connection)
                self._run("INSERT OR IGNORE INTO settings VALUES ('keys', ?)", self.keys.check)
        if self.setting("keys") != self.keys.check:
            raise StoreError(f"The keys in {self.path / 'keys'} belong to another store. Restore this store's own.")
        # A crash can leave removed or never-committed rows in the WAL.
        # On a full disk that has to wait, and the store can still be read.
        with suppress(StoreError):
            self.purge(wait=False)
            self.sweep()

    def close(self) -> None:
        self._database.close()

    def exclusive(self) -> AbstractContextManager[object]:
        return self._database.lock

    def reading(self) -> AbstractContextManager[None]:
        return self._database.transaction(write=False)

    def writing(self) -> AbstractContextManager[None]:
        return self._database.transaction(write=True)

    def _run(self, sql: str, *values: Any) -> list[Any]:
        """Inside a transaction."""
        return self._database.connection.execute(sql, values).fetchall()

    def _read(self, sql: str, *values: Any) -> list[Any]:
        with self.reading():
            return self._run(sql, *values)

    def _many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._database.connection.executemany(sql, rows)

    def setting(self, name: str) -> str | None:
        return next((value for (value,) in self._read("SELECT value FROM settings WHERE name = ?", name)), None)

    def set_setting(self, name: str, value: str) -> None:
        self._run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def ticket(self, name: str, now: int) -> str | None:
        return next(
            (v for (v,) in self._read("SELECT value FROM tickets WHERE name = ? AND until > ?", name, now)), None
        )

    def put_ticket(self, name: str, value: str | None, now: int, until: int) -> None:
        self._run("DELETE FROM tickets WHERE name = ? OR until <= ?", name, now)
        if value is not None:
            self._run("INSERT INTO tickets VALUES (?, ?, ?)", name, value, until)

    def user_ids(self) -> list[str]:
        return [name for (name,) in self._read("SELECT name FROM users WHERE name IS NOT NULL ORDER BY user")]

    def owner(self, node_id: str) -> str | None:
        found = self._read(
            "SELECT name FROM users WHERE user IN "
            "(SELECT user FROM records WHERE id = ?1 UNION SELECT user FROM clauses WHERE id = ?1 "
            "UNION SELECT user FROM artifacts WHERE id = ?1)",
            node_id,
        )
        return next((name for (name,) in found), None)

    def expired_users(self, now: int) -> list[str]:
        sql = "SELECT name FROM users WHERE user IN (SELECT user FROM records WHERE expires_at <= ? AND NOT held)"
        return [name for (name,) in self._read(sql, now)]

    def artifacts(self, kind: str) -> list[tuple[str, Artifact]]:
        sql = "SELECT name, id, kind, info FROM artifacts JOIN users USING (user) WHERE kind = ? ORDER BY arrival"
        return [(name, Artifact(id, kind, json.loads(info))) for name, id, kind, info in self._read(sql, kind)]

    def version(self, user_id: str) -> Version:
        found = self._run("SELECT version, last_removal FROM users WHERE tag = ?", self.keys.user_tag(user_id))
        return Version(*found[0]) if found else Version()

    def load(self, user_id: str, since: int) -> Change:
        def rows(table: str, fields: Sequence[str], order: str = "ORDER BY arrival") -> list[Any]:
            return self._run(
                f"SELECT {', '.join(fields)} FROM {table} "
                f"WHERE user = (SELECT user FROM users WHERE tag = ?) AND version > ? {order}",
                self.keys.user_tag(user_id),
                since,
            )

        return Change(
            records=list(map(RecordRow._make, rows("records", RecordRow._fields))),
            clauses=list(map(ClauseRow._make, rows("clauses", ClauseRow._fields))),
            artifacts=[Artifact(id, kind, json.loads(info)) for id, kind, info in rows("artifacts", Artifact._fields)],
            edges=list(map(Edge._make, rows("edges", Edge._fields))),
            fingerprints=[digest for (digest,) in rows("fingerprints", ["digest"], order="")],
        )

    def save(self, user_id: str, changes: Sequence[Change]) -> Version:
        removes = any(change.removed or change.cut or change.reindex for change in changes)
        [(user, version, last_removal)] = self._run(
            "INSERT INTO users (tag, name, version, last_removal) VALUES (?1, ?2, 1, 0) ON CONFLICT DO UPDATE "
            "SET name = ?2, version = version + 1, last_removal = iif(?3, version + 1, last_removal) "
            "RETURNING user, version, last_removal",
            self.keys.user_tag(user_id),
            user_id,
            removes,
        )
        for change in changes:
            self._remove(change)
            self._many(_UPSERT_RECORD, [(user, version, *row) for row in change.records])
            self._many(_UPSERT_CLAUSE, [(user, version, *row) for row in change.clauses])
            self._many(
                _UPSERT_ARTIFACT,
                [(user, version, a.id, a.kind, json.dumps(a.info, ensure_ascii=False)) for a in change.artifacts],
            )
            self._many(_UPSERT_EDGE, [(user, version, *edge) for edge in change.edges])
            self._many(
                "INSERT OR IGNORE INTO fingerprints VALUES (?, ?, ?)",
                [(user, digest, version) for digest in change.fingerprints],
            )
        if removes:
            # A user id is personal data too: it goes with the user's last row.
            self._run(
                "UPDATE users SET name = NULL WHERE user = ?1 AND NOT EXISTS (SELECT 1 FROM records WHERE user = ?1) "
                "AND NOT EXISTS (SELECT 1 FROM artifacts WHERE user = ?1)",
                user,
            )
        return Version(version, last_removal)

    def _remove(self, change: Change) -> None:
        self._many("DELETE FROM edges WHERE source = ? AND target = ?", [edge[:2] for edge in change.cut])
        if change.removed:
            ids = json.dumps(change.removed)
            for table in ("records", "clauses", "artifacts"):
                self._run(f"DELETE FROM {table} WHERE id {_IN_LIST}", ids)
            for end in ("source", "target"):
                self._run(f"DELETE FROM edges WHERE {end} {_IN_LIST}", ids)

    def block(self, ids: Collection[str]) -> None:
        self._many("INSERT OR IGNORE INTO blocklist VALUES (?)", [(id,) for id in ids])

    def blocked(self, ids: Collection[str]) -> set[str]:
        return {id for (id,) in self._read(f"SELECT id FROM blocklist WHERE id {_IN_LIST}", json.dumps(list(ids)))}

    def revived(self) -> int:
        counts = (
            self._read(f"SELECT count(*) FROM blocklist JOIN {table} USING (id)")[0][0]
            for table in ("records", "clauses", "artifacts")
        )
        return sum(counts)

    def jobs(self) -> list[Job]:
        rows = self._read("SELECT id, facts, sealed FROM jobs ORDER BY arrival")
        return [Job(id, json.loads(facts), sealed) for id, facts, sealed in rows]

    def put_job(self, job: Job, key: bytes | None = None) -> None:
        if key is not None:
            self.put_job_key(job.id, key)
        self._run(
            "INSERT INTO jobs (id, facts, sealed) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET facts = ?2",
            job.id,
            json.dumps(job.facts),
            job.sealed,
        )

    def drop_job(self, job_id: str) -> None:
        self._run("DELETE FROM jobs WHERE id = ?", job_id)

    def log(self, after: int = -(2**63)) -> Iterator[LogRow]:
        # Cast, so that a row which someone has tampered with is read and reported like any other.
        sql = "SELECT sequence, CAST(entry AS BLOB), CAST(signature AS BLOB) FROM log WHERE sequence > ? "
        while page := self._read(sql + "ORDER BY sequence LIMIT 1000", after):
            for sequence, entry, signature in page:
                yield LogRow(sequence, entry.decode(errors="replace"), signature.decode(errors="replace"))
            after = page[-1][0]

    def log_head(self) -> LogRow | None:
        return next(map(LogRow._make, self._read("SELECT * FROM log ORDER BY sequence DESC LIMIT 1")), None)

    def append_log(self, row: LogRow) -> None:
        self._run("INSERT INTO log VALUES (?, ?, ?)", *row)

    def sweep(self) -> None:
        def strays() -> list[Path]:
            named = self._run(f"SELECT id FROM jobs UNION ALL SELECT id FROM artifacts WHERE kind IN {_WITH_FILES}")
            return self.strays({id for (id,) in named})

        with self.reading():
            if not strays():
                return
        # Such files are written inside the transaction that names them, so under the write lock none is early.
        with self.writing():
            self.destroy(strays())

    def purge(self, *, wait: bool = True, rewrite: bool = False) -> bool:
        if rewrite:
            self._database.vacuum()
        return self._database.empty_wal(wait=wait)

    def live_values(self) -> Iterator[bytes]:
        with self.reading():
            tables = [name for (name,) in self._run("SELECT name FROM sqlite_schema WHERE type = 'table'")]
            for table in ("sqlite_schema", *tables):
                for row in self._database.connection.execute(f'SELECT * FROM "{table}"'):
                    # SQLite lays a row's values end to end, so a pattern can match across two of them.
                    yield b"".join(v.encode() if isinstance(v, str) else v for v in row if isinstance(v, str | bytes))
        yield b"SQLite format 3"
        for pattern in ("keys/*", "adapters/*/*"):
            for path in self.path.glob(pattern):
                yield path.read_bytes()
