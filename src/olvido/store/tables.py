"""The SQL that every store shares."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count, repeat, starmap
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from olvido.records import is_id
from olvido.store import damage, log_index, removals
from olvido.store.backend import Backend, Damaged, T
from olvido.store.bundles import Bundle
from olvido.store.folder import Folder
from olvido.store.keepers import Keepers
from olvido.store.keys import Keys, key_id
from olvido.store.requests import RequestRows
from olvido.store.rows import (
    Account,
    Artifact,
    Change,
    ClauseRow,
    Edge,
    Fingerprint,
    Job,
    LogRow,
    RecordRow,
    ScanResult,
    Version,
    net,
)
from olvido.store.stages import Stages
from olvido.store.vectors import dimensions_of

NODES = ("records", "clauses", "artifacts")
MOST_TAGS = 64
"""A transaction that writes for more users than this is alone among writers, since a server has only so many locks."""
_FIELDS = {
    "records": RecordRow._fields,
    "clauses": ClauseRow._fields,
    "artifacts": Artifact._fields,
    "edges": Edge._fields,
}


def _upsert(table: str, fields: Sequence[str]) -> str:
    unique = ("source", "target") if table == "edges" else ("id",)
    updates = ", ".join(f"{field} = excluded.{field}" for field in fields if field not in unique)
    return (
        f"INSERT INTO {table} (slot, {', '.join(fields)}) VALUES (?{', ?' * len(fields)}) "
        f"ON CONFLICT ({', '.join(unique)}) DO UPDATE SET revised = excluded.slot, {updates}"
    )


_UPSERT = {table: _upsert(table, fields) for table, fields in _FIELDS.items()}
_ROWS = zip(_FIELDS, (RecordRow, ClauseRow, Artifact, Edge), strict=True)
_SELECT = {table: f"SELECT {damage.selected(row)} FROM {table}" for table, row in _ROWS}


_ACCOUNTS = f"SELECT {damage.selected(Account)} FROM users"


def _change(rows: Callable[[str], list[Any]]) -> Change:
    # `_make` checks each row's length in Python, which doubles the time that a user takes to load.
    make: Any = tuple.__new__
    return Change(
        records=list(map(make, repeat(RecordRow), rows("records"))),
        clauses=list(map(make, repeat(ClauseRow), rows("clauses"))),
        artifacts=list(starmap(damage.artifact, rows("artifacts"))),
        edges=list(map(make, repeat(Edge), rows("edges"))),
    )


class _Writing(threading.local):
    """One thread's write transaction. With no `tags` it is alone among writers."""

    tags: frozenset[str] | None = None
    last_steps: list[Callable[[], object]]
    files: dict[str, Mapping[str, bytes]]
    """Of adapters, in a store that keeps them with their artifacts."""


class Tables(ABC):
    """Most of `olvido.store.protocol.Store`. A subclass decides how rows, files and keys are kept."""

    keys: Keys
    sealed: bool

    def __init__(self, database: Backend) -> None:
        self.database = database
        self._run = database.run
        self._last_size: int | None = None
        self._writing, self.stages, self.keepers = _Writing(), Stages(self), Keepers(self)
        self.requests, self._later_keys = RequestRows(self), dict[str, Ed25519PrivateKey]()

    @abstractmethod
    def _user_id(self, account: Account) -> str | None: ...

    @abstractmethod
    def _opened(self, account: Account, stored: Change) -> Change: ...

    @abstractmethod
    def _salvaged(self, account: Account, stored: Change) -> Change:
        """As `_opened`, for rows that may be damaged."""

    @abstractmethod
    def _stored(self, account: Account, user_id: str | None, change: Change) -> tuple[Account, Change]: ...

    @abstractmethod
    def _put_job_key(self, job_id: str, key: bytes) -> None: ...

    @abstractmethod
    def _later_key(self, id: str) -> bytes | None: ...

    @abstractmethod
    def _put_later_key(self, id: str, key: bytes) -> None: ...

    @abstractmethod
    def wrapped(self, id: str, details: bytes) -> bytes:
        """A request's details, as they are stored."""

    @abstractmethod
    def unwrapped(self, id: str, stored: bytes) -> bytes | None: ...

    @abstractmethod
    def put_adapter(self, adapter_id: str, files: Mapping[str, bytes]) -> None: ...

    @abstractmethod
    def adapter_folder(self, adapter_id: str) -> Bundle: ...

    @property
    def folder(self) -> Path | None:
        return self.database.path if isinstance(self.database, Folder) else None

    def close(self) -> None:
        self.database.close()

    def require_open(self) -> None:
        self.database.require_open()

    @property
    def in_transaction(self) -> bool:
        return self.database.in_transaction

    def reading(self) -> AbstractContextManager[None]:
        return self.database.transaction(write=False)

    def writing(self) -> AbstractContextManager[None]:
        return self.writing_by_tags(None)

    def writing_for(self, *user_ids: str) -> AbstractContextManager[None]:
        return self.writing_by_tags(list(map(self.keys.user_tag, user_ids)))

    @contextmanager
    def writing_by_tags(self, tags: Collection[str] | None) -> Iterator[None]:
        writing = self._writing
        if self.in_transaction:
            self._require_locked(tags)
            yield
            return
        tags = None if tags is None or len(tags) > MOST_TAGS else frozenset(tags)
        with self.database.transaction(write=True, tags=tags):
            writing.tags, writing.last_steps, writing.files = tags, [], {}
            try:
                yield
                for step in writing.last_steps:
                    step()
            finally:
                writing.tags, writing.last_steps, writing.files = None, [], {}

    def _require_locked(self, tags: Collection[str] | None) -> None:
        held = self._writing.tags
        if held is not None and (tags is None or not held.issuperset(tags)):
            raise RuntimeError("This transaction was begun for other users.")

    def take_turn(self, name: str) -> None:
        if self._writing.tags is not None:
            self.database.take_turn(name)

    def at_the_end(self, step: Callable[[], object]) -> None:
        if self._writing.tags is None:
            step()
        else:
            self._writing.last_steps.append(step)

    def retrying(self, work: Callable[[], T]) -> T:
        return self.database.retrying(work)

    def lease(self, name: str, *, wait: bool) -> AbstractContextManager[bool]:
        return self.database.lease(name, wait=wait)

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult:
        return self.database.scan(patterns, ignore_case=ignore_case)

    def read(self, sql: str, *values: Any) -> list[Any]:
        return self.database.read(sql, *values)

    def later_key(self, id: str) -> Ed25519PrivateKey | None:
        if id not in self._later_keys and len(key := self._later_key(id) or b"") == 32:
            self._later_keys[id] = Ed25519PrivateKey.from_private_bytes(key)
        return self._later_keys.get(id)

    def put_later_key(self, key: Ed25519PrivateKey) -> None:
        self._put_later_key(key_id(key.public_key()), key.private_bytes_raw())

    def setting(self, name: str) -> str | None:
        return setting(self.database, name)

    def settings(self) -> dict[str, str]:
        return dict(self.read("SELECT name, value FROM settings"))

    def set_setting(self, name: str, value: str) -> None:
        self._run("INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = ?", name, value, value)

    def ticket(self, name: str, now: int) -> str | None:
        found = self.read("SELECT value FROM tickets WHERE name = ? AND until > ?", name, now)
        return next((value for (value,) in found), None)

    def put_ticket(self, name: str, value: str | None, now: int, until: int) -> None:
        self.take_turn("tickets")
        self._run("DELETE FROM tickets WHERE name = ? OR until <= ?", name, now)
        if value is not None:
            self._run("INSERT INTO tickets VALUES (?, ?, ?)", name, value, until)

    def accounts(self, where: str = "TRUE", *values: Any) -> list[Account]:
        try:
            return list(map(Account._make, self.read(f"{_ACCOUNTS} WHERE {where} ORDER BY owner", *values)))
        except Damaged:
            with self.reading():
                found = damage.raw_rows(self.database, "users", Account._fields, f"{where} ORDER BY owner", *values)
            return [
                Account(n, damage.text_of(tag), name and damage.text_of(name), *rest) for n, tag, name, *rest in found
            ]

    def _account(self, tag: str) -> Account | None:
        try:
            return next(map(Account._make, self.read(f"{_ACCOUNTS} WHERE tag = ?", tag)), None)
        except Damaged:
            return self.accounts("tag = ?", tag)[0]

    def _user_ids(self, where: str, *values: Any) -> list[str]:
        return list(filter(None, map(self._user_id, self.accounts(where, *values))))

    def _named(self) -> list[Account]:
        def once() -> list[Account]:
            with self.reading():
                unseen = self.stages.unseen_owners()
                return [account for account in self.accounts("name IS NOT NULL") if account.owner not in unseen]

        return self.retrying(once)

    def user_ids(self) -> list[str]:
        return list(filter(None, map(self._user_id, self._named())))

    def newest_users(self, before: int | None = None) -> Iterator[tuple[int, str]]:
        for account in reversed(self._named()):
            if (before is None or account.owner < before) and (user_id := self._user_id(account)):
                yield account.owner, user_id

    def user_with_tag(self, tag: str) -> str | None:
        return next(iter(self._user_ids("tag = ?", tag)), None)

    def unnamed(self) -> list[str]:
        stored = "EXISTS (SELECT 1 FROM records WHERE slot > owner << 32 AND slot < (owner + 1) << 32)"
        return [account.tag for account in self.accounts(stored) if self._user_id(account) is None]

    def owner(self, node_id: str) -> str | None:
        # Whatever a caller passed for an id may be their text, which a database server could log.
        if not is_id(node_id):
            return None
        owners = " UNION ALL ".join(f"SELECT slot >> 32 FROM {table} WHERE id = ?" for table in NODES)
        return next(iter(self._user_ids(f"owner IN ({owners})", *[node_id] * len(NODES))), None)

    def expired_users(self, now: int) -> list[str]:
        due = "SELECT c.slot >> 32 FROM clauses c JOIN records r ON r.id = c.record_id WHERE due <= ? AND NOT held"
        expired = "SELECT slot >> 32 FROM records WHERE expires_at <= ? AND NOT held"
        return self._user_ids(f"owner IN ({expired} UNION {due})", now, now)

    def artifacts(self, kind: str) -> list[tuple[str, Artifact]]:
        columns = ", ".join(Account._fields)
        sql = f"SELECT id, info, {columns} FROM artifacts JOIN users ON owner = slot >> 32 WHERE kind = ? ORDER BY slot"
        with suppress(*damage.FAULTS):
            found = [(self._user_id(Account(*account)), id, info) for id, info, *account in self.read(sql, kind)]
            return [(user_id, damage.artifact(id, kind, info)) for user_id, id, info in found if user_id]
        # One user's damage must not stop what is asked of another.
        with self.reading():
            owners = self._user_ids("owner IN (SELECT slot >> 32 FROM artifacts WHERE kind = ?)", kind)
            return [(user, row) for user in owners for row in self.load(user, 0).artifacts if row.kind == kind]

    def version(self, user_id: str) -> Version:
        account = self._account(self.keys.user_tag(user_id))
        return Version(account.version, account.last_removal) if account else Version()

    def versions(self) -> dict[str, int]:
        return {account.tag: account.version for account in self.accounts()}

    def removed_since(self, user_id: str, since: int) -> Change | None:
        account = self._account(self.keys.user_tag(user_id))
        return account and removals.since(self.database, account, since)

    def load(self, user_id: str, since: int) -> Change:
        account = self._account(self.keys.user_tag(user_id))
        if account is None:
            return Change()
        return self._sound(account, since) or damage.with_owners(self.salvaged(account))

    def _vector_size(self) -> int | None:
        """In dimensions, as the store's embedder has recorded it."""
        self._last_size = json.loads(self.setting("embedder") or "{}").get("dimensions", 0) or None
        return self._last_size

    def _sound(self, account: Account, since: int) -> Change | None:
        with suppress(*damage.FAULTS):
            rows = self._opened(account, self.rows(account, since))
            # Reading the setting takes longer than loading a small user, and only `reembed` changes it.
            known = not rows.clauses or dimensions_of(rows.clauses[0].vector) == self._last_size
            if damage.looks_sound(rows, self._last_size if known else self._vector_size(), whole=not since):
                return rows
        return None

    def salvaged(self, account: Account) -> Change:
        """All of a user's rows, each looked at closely. Inside a transaction."""
        stored = damage.read_rows(self.database, *self.stages.shown(account))
        return damage.salvaged(self._salvaged(account, stored), self._vector_size())

    def rows(self, account: Account, since: int = 0) -> Change:
        """As they are stored."""
        (after, last), shown = account.slots(since), self.stages.shown(account, since)

        def rows(table: str) -> list[Any]:
            added: list[Any] = []
            for span in shown:
                added += self._run(f"{_SELECT[table]} WHERE slot > ? AND slot <= ? ORDER BY slot", *span)
            revised = f"{_SELECT[table]} WHERE revised > ? AND revised <= ? AND slot <= ?"
            return self._run(revised, after, last, after) + added if since else added

        change = _change(rows)
        found = self._run("SELECT digest, period FROM fingerprints WHERE slot > ? AND slot <= ?", after, last)
        change.fingerprints = list(map(Fingerprint._make, found))
        return change

    def _rows_by_id(self, ids: Collection[str]) -> Change:
        listed, among = json.dumps(list(ids)), self.database.in_list
        # Most ids are new, which one statement shows.
        having = " UNION ".join(f"SELECT '{table}' FROM {table} WHERE id {among}" for table in NODES)
        tables = {table for (table,) in self._run(having, *[listed] * len(NODES))} if ids else set()
        return _change(lambda t: self._run(f"{_SELECT[t]} WHERE id {among}", listed) if t in tables else [])

    def contents(self) -> Iterator[tuple[str, str | None, Change]]:
        """Each user's tag, id and rows, also of those who have left only fingerprints. Inside a transaction."""
        for account in self.accounts():
            yield account.tag, self._user_id(account), self._sound(account, 0) or self.salvaged(account)

    def save(self, user_id: str, changes: Sequence[Change]) -> Version:
        return self.save_by_tag(self.keys.user_tag(user_id), user_id, net(changes))

    def enrolled(self, tag: str) -> Account:
        """Made if there is none. Another new user, whose transaction is open, has the turn for their number."""
        self._require_locked([tag])
        if account := self._account(tag):
            return account
        sql = "INSERT INTO users VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (owner) DO NOTHING RETURNING owner"
        numbers = count(self._run("SELECT coalesce(max(owner), 0) + 1 FROM users")[0][0])
        free = (n for n in numbers if self._writing.tags is None or self.database.take_turn(f"owner {n}", wait=False))
        return next(account for account in map(Account, free, repeat(tag)) if self._run(sql, *account))

    def save_by_tag(self, tag: str, user_id: str | None, change: Change) -> Version:
        account, change = self._stored(self.enrolled(tag), user_id, change)
        first, last = account.slots()
        slots, many = count(first + account.version + 1), self.database.many
        if change.damaged:
            damage.drop_garbled(self.database, (first, last), change)
        self._remove(change)
        many(_UPSERT["records"], [(next(slots), *row) for row in change.records])
        many(_UPSERT["clauses"], [(next(slots), *row) for row in change.clauses])
        many(
            _UPSERT["artifacts"],
            [(next(slots), a.id, a.kind, json.dumps(a.info, ensure_ascii=False)) for a in change.artifacts],
        )
        many(_UPSERT["edges"], [(next(slots), *edge) for edge in change.edges])
        drop = "DELETE FROM fingerprints WHERE slot > ? AND slot <= ? AND period = ?"
        many(drop, [(first, last, period) for period in change.dropped])
        many("INSERT INTO fingerprints VALUES (?, ?, ?)", [(next(slots), *row) for row in change.fingerprints])
        account = account._replace(version=next(slots) - first)
        if not (change.records or change.artifacts):
            held = "SELECT slot FROM {} WHERE slot > ? AND slot <= ? ORDER BY slot LIMIT 1"
            # A user id is personal data too: it goes with the user's last row.
            if not any(self._run(held.format(table), first, last) for table in ("records", "artifacts")):
                account = self._nameless(account)
        if change.removed or change.cut or change.dropped or change.reindex:
            previous, account = account.last_removal, account._replace(last_removal=account.version)
            removals.note(self.database, account, previous, change)
        self._run(
            "UPDATE users SET name = ?, version = ?, last_removal = ?, key_page = ? WHERE owner = ?",
            *account[2:],
            account.owner,
        )
        return Version(account.version, account.last_removal)

    def _nameless(self, account: Account) -> Account:
        return account._replace(name=None)

    def _remove(self, change: Change) -> None:
        self.database.many("DELETE FROM edges WHERE source = ? AND target = ?", [edge[:2] for edge in change.cut])
        if change.removed:
            ids = json.dumps(change.removed)
            for table, column in (*zip(NODES, repeat("id")), ("edges", "source"), ("edges", "target")):
                self._run(f"DELETE FROM {table} WHERE {column} {self.database.in_list}", ids)

    def save_fingerprints(self, tag: str, change: Change) -> None:
        account = self._account(tag)
        self.save_by_tag(tag, self._user_id(account) if account else None, change)

    def fingerprint_periods(self, first: int, last: int, tag: str | None = None) -> dict[str, list[int]]:
        sql = "SELECT DISTINCT tag, period FROM fingerprints JOIN users ON owner = slot >> 32"
        with self.reading():
            if tag is None:
                rows = self._run(f"{sql} WHERE period BETWEEN ? AND ?", first, last)
            else:
                account = self._account(tag)
                rows = self._run(f"{sql} WHERE slot > ? AND slot <= ?", *account.slots()) if account else []
        found: dict[str, list[int]] = {}
        for owner, period in rows:
            if first <= period <= last:
                found.setdefault(owner, []).append(period)
        return found

    def guard_key(self, tag: str) -> bytes | None:
        return next((secret for (secret,) in self.read("SELECT secret FROM guard_keys WHERE tag = ?", tag)), None)

    def put_guard_key(self, tag: str, key: bytes | None) -> None:
        self._run("DELETE FROM guard_keys WHERE tag = ?", tag)
        if key:
            self._run("INSERT INTO guard_keys VALUES (?, ?)", tag, key)

    def block(self, ids: Collection[str]) -> None:
        self._run(f"INSERT INTO blocklist {self.database.listed} ON CONFLICT DO NOTHING", json.dumps(list(ids)))

    def blocked(self, ids: Collection[str]) -> set[str]:
        listed = json.dumps(list(filter(is_id, ids)))
        return {id for (id,) in self.read(f"SELECT id FROM blocklist WHERE id {self.database.in_list}", listed)}

    def blocklist(self) -> list[str]:
        return [id for (id,) in self.read("SELECT id FROM blocklist")]

    def revived(self) -> int:
        return sum(self.read(f"SELECT count(*) FROM blocklist JOIN {table} USING (id)")[0][0] for table in NODES)

    def jobs(self) -> list[Job]:
        rows = self.read("SELECT id, facts, sealed FROM jobs ORDER BY arrival")
        return [Job(id, json.loads(ledger), escrow) for id, ledger, escrow in rows]

    def job_ids(self) -> set[str]:
        return {id for (id,) in self.read("SELECT id FROM jobs")}

    def has_job(self, job_id: str) -> bool:
        return bool(self.read("SELECT 1 FROM jobs WHERE id = ?", job_id))

    def _leased(self) -> set[str]:
        """The ids that unfinished jobs are leased by. Those of one batch share one."""
        return {json.loads(ledger)["claim"] for (ledger,) in self.read("SELECT facts FROM jobs")}

    def put_job(self, job: Job, key: bytes | None = None) -> None:
        """With its key, which is empty if nothing is in escrow, it is a new job. Without, it is brought up to date."""
        if key is None:
            self._run("UPDATE jobs SET facts = ? WHERE id = ?", json.dumps(job.ledger), job.id)
        else:
            if key:
                self._put_job_key(job.id, key)
            self.at_the_end(lambda: self._insert_job(job))

    def _insert_job(self, job: Job) -> None:
        self.take_turn("log")
        sql = "INSERT INTO jobs VALUES ((SELECT coalesce(max(arrival), 0) + 1 FROM jobs), ?, ?, ?)"
        self._run(sql, job.id, json.dumps(job.ledger), job.escrow)

    def drop_job(self, job_id: str) -> None:
        self._run("DELETE FROM jobs WHERE id = ?", job_id)

    def log_about(self, name: str) -> Iterator[LogRow]:
        listed = "SELECT sequence FROM log_index WHERE name IN (?, ?)"
        return self._log(-(2**63), f"sequence IN ({listed})", name, log_index.UNLISTED)

    def log_under(
        self, names: Sequence[Sequence[str]], days: Sequence[str] = (), *, after: int | None = None, back: bool = False
    ) -> Iterator[LogRow]:
        tests = [f"IN ({', '.join('?' * len(either))})" for either in names] + ["BETWEEN ? AND ?"] * bool(days)
        listed = " INTERSECT ".join(f"SELECT sequence FROM log_index WHERE name {test}" for test in tests)
        values = [*(name for either in names for name in either), *days, log_index.UNLISTED]
        start = after if after is not None else 2**62 if back else -(2**62)
        where = f"sequence IN ({listed} UNION SELECT sequence FROM log_index WHERE name = ?)"
        return self._log(start, where, *values, back=back)

    def index_log(self) -> None:
        """Once, for a log that an earlier Olvido wrote."""
        if self.read("SELECT 1 FROM log_index WHERE name = ? LIMIT 1", log_index.UNLISTED):
            with self.writing():
                log_index.add(self.database, self.log_about(log_index.UNLISTED))
                self._run("DELETE FROM log_index WHERE name = ?", log_index.UNLISTED)

    def log(self, after: int = -(2**63)) -> Iterator[LogRow]:
        return self._log(after, "TRUE")

    def _log(self, after: int, where: str, *values: Any, back: bool = False) -> Iterator[LogRow]:
        # As bytes, so that a row which someone has tampered with is read and reported like any other.
        columns = ", ".join(map(self.database.as_bytes.format, ("entry", "signature")))
        onward = f"< ? AND {where} ORDER BY sequence DESC" if back else f"> ? AND {where} ORDER BY sequence"
        sql = f"SELECT sequence, {columns} FROM log WHERE sequence {onward} LIMIT 1000"
        while page := self.read(sql, after, *values):
            for sequence, entry, signature in page:
                yield LogRow(sequence, entry.decode(errors="replace"), signature.decode(errors="replace"))
            if len(page) < 1000:
                return
            after = page[-1][0]

    def log_head(self) -> LogRow | None:
        try:
            return next(map(LogRow._make, self.read("SELECT * FROM log ORDER BY sequence DESC LIMIT 1")), None)
        except Damaged:
            return next(self.log(self.read("SELECT max(sequence) FROM log")[0][0] - 1))

    def append_log(self, row: LogRow, annex: str | None = None) -> None:
        self._run("INSERT INTO log VALUES (?, ?, ?)", *row)
        log_index.add(self.database, [row])
        if annex is not None:
            self.put_annex(row.sequence, annex)

    def put_annex(self, sequence: int, annex: str) -> None:
        sql = "INSERT INTO log_annexes VALUES (?, ?) ON CONFLICT (sequence) DO UPDATE SET annex = excluded.annex"
        self._run(sql, sequence, annex)

    def annex(self, sequence: int) -> str | None:
        sql = f"SELECT {self.database.as_bytes.format('annex')} FROM log_annexes WHERE sequence = ?"
        return next((annex.decode(errors="replace") for (annex,) in self.read(sql, sequence)), None)


def setting(database: Backend, name: str) -> str | None:
    return next((value for (value,) in database.read("SELECT value FROM settings WHERE name = ?", name)), None)
