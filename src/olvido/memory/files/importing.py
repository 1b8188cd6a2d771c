"""Importing a file: read and embed all of it first, then store it in one transaction."""

import json
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.engine import Engine
from olvido.memory.files import formats, reimporting
from olvido.memory.files.exported import read_users
from olvido.memory.files.formats import ImportOptions
from olvido.memory.files.formats.rows import Exported, Notice, Row, Skipped, located
from olvido.memory.files.known import Known
from olvido.memory.reading import AT_ONCE, LATER, Desk
from olvido.reasons import Skip
from olvido.records import Progress, new_id
from olvido.store.database import explained
from olvido.store.keys import Keys
from olvido.store.rows import WAITING, ClauseRow, RecordRow
from olvido.upkeep.writing import Draft, Entry, Writer

BATCH = 32
_CUT_OFF = (
    "Fingerprints that an earlier Olvido kept for this user have been destroyed, so every row from before that, or "
    "with no date, was taken as forgotten. To import them anyway, run `olvido drop-fingerprints --runs` first."
)


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What `Memory.import_file` did.

    Attributes:
        added: How many records were stored.
        skipped: How many messages were left out, by reason, such as `empty`, `already stored` or `forgotten`.
        users: How many users the file's records belong to.
        notices: What whoever imports the file should know, such as that a sheet was left out.
        withheld: How many clauses the guard kept out, because they restate something forgotten.
        unread: How many of the stored messages wait for `read` to find their facts and updates.
    """

    added: int
    skipped: dict[str, int]
    users: int
    notices: tuple[str, ...] = ()
    withheld: int = 0
    unread: int = 0


class _Spool:
    """Rows waiting for the transaction, in a nameless file under a key that only this process has."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._cipher = AESGCM(secrets.token_bytes(32))
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self._sizes)

    def put(self, user: str, draft: Draft) -> None:
        entry, row = draft.entry, draft.entry.record
        clauses = [(*clause[:6], clause.vector.hex()) for clause in draft.clauses]
        fields = [user, entry.text, entry.infer, row._replace(origin=None), (row.origin or b"").hex(), clauses]
        self._sizes.append(
            self._file.write(self._cipher.encrypt(len(self).to_bytes(12), json.dumps(fields).encode(), None))
        )

    def __iter__(self) -> Iterator[tuple[str, Draft]]:
        self._file.seek(0)
        for number, size in enumerate(self._sizes):
            plain = self._cipher.decrypt(number.to_bytes(12), self._file.read(size), None)
            user, text, infer, row, origin, clauses = json.loads(plain)
            entry = Entry(RecordRow(*row)._replace(origin=bytes.fromhex(origin)), text, infer=infer)
            yield user, Draft(entry, [ClauseRow(*clause[:6], bytes.fromhex(clause[6])) for clause in clauses])


def _owned(path: Path, row: Row, user_id: str | None) -> Row:
    with located(f"{path}: {row.where}"):
        if not (user := user_id or row.user_id):
            raise InputError("it names no user. Say whose it is with --user.")
        inputs.optional_name(row.session_id, "the session")
        return row._replace(user_id=inputs.name(user, "the user"))


def _is_export(path: Path, options: ImportOptions) -> bool:
    return isinstance(next(formats.read(path, options), None), Exported)


def check_file(path: Path, user_id: str | None, options: ImportOptions, progress: Progress) -> ImportReport:
    """What an import into an empty store would do. It holds one conversation at a time, and needs no store."""
    owners, skipped, notices = Counter[str | None](), Counter[str](), dict[str, None]()
    if _is_export(path, options):
        for user, nodes in read_users(path, formats.read(path, options)):
            owners[user_id or user] += len(nodes)
        return ImportReport(owners.total(), {}, len(owners))
    for done, item in enumerate(formats.read(path, options), 1):
        if isinstance(item, Exported):
            raise InputError(f"{path}: {item.where}: an export must be imported by itself.")
        if isinstance(item, Notice):
            notices[item.text] = None
        elif isinstance(item, Skipped):
            skipped[item.reason] += item.number
        elif item.text:
            owners[_owned(path, item, user_id).user_id] += 1
        else:
            skipped[Skip.EMPTY] += 1
        if done % 1000 == 0:
            progress("Reading", done, None)
    if not owners:
        raise InputError(f"{path}: it holds no text to import.")
    progress("Reading", 1, 1)
    return ImportReport(owners.total(), dict(+skipped), len(owners), tuple(notices))


def _rows(path: Path, user_id: str | None, options: ImportOptions, keys: Keys) -> Iterator[tuple[str, Row, bytes]]:
    """Each row with its user, and a hash of its content and of how often that has come before in the file."""
    seen = Counter[bytes]()
    for row in formats.read(path, options):
        if isinstance(row, Row) and row.text and (user := _owned(path, row, user_id).user_id):
            content = keys.fingerprint("row", user, row.session_id or "", row.role, str(row.at), row.text)
            seen[content] += 1
            yield user, row, keys.fingerprint("origin", content.hex(), str(seen[content]))


def _embed_into(spool: _Spool, writer: Writer, waiting: list[tuple[str, Entry]]) -> None:
    for (user, _), draft in zip(waiting, writer.draft([entry for _, entry in waiting]), strict=True):
        spool.put(user, draft)
    waiting.clear()


def _import_export(engine: Engine, path: Path, user_id: str | None, options: ImportOptions, total: int) -> ImportReport:
    writer, progress = engine.writer, engine.progress
    users, done = list(read_users(path, formats.read(path, options))), 0
    for _, nodes in users:
        for count in reimporting.embed(writer, nodes):
            progress("Embedding", done := done + count, total)
    with engine.writing() as view_of:
        counts = sum(
            (reimporting.store(writer, view_of(user_id or user), nodes) for user, nodes in users), Counter[str]()
        )
    added, withheld = counts.pop("added", 0), counts.pop(reimporting.WITHHELD, 0)
    return ImportReport(added, dict(counts), len({user_id or user for user, _ in users}), withheld=withheld)


def import_file(
    engine: Engine, path: Path, user_id: str | None, infer: bool, options: ImportOptions, read_later: bool
) -> ImportReport:
    """It has four passes: check, embed, store, read. Other writers wait only for the third."""
    views, writer, progress = engine.views, engine.writer, engine.progress
    found = check_file(path, user_id, options, progress)
    if _is_export(path, options):
        return _import_export(engine, path, user_id, options, found.added)
    skipped = Counter(found.skipped)
    with explained(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        rows, now = partial(_rows, path, user_id, options, views.store.keys), inputs.now()
        spool, known = _Spool(file), Known(engine.guard, views.store.keys, rows())
        waiting: list[tuple[str, Entry]] = []
        for done, (user, row, own) in enumerate(rows(), 1):
            progress("Embedding", done, found.added)
            with views.reading(user) as view:
                reason = known.reason(view, own)
            if reason:
                skipped[reason] += 1
                continue
            record = RecordRow(
                new_id(), "episode", now if row.at is None else row.at, row.role, row.session_id, row.agent_id
            )
            record = record._replace(metadata=inputs.metadata(row.metadata), origin=known.origin(own))
            record = record._replace(name=row.name, utc_offset=row.utc_offset)
            waiting.append((user, Entry(record, row.text, infer=infer)))
            if len(waiting) == BATCH:
                _embed_into(spool, writer, waiting)
        _embed_into(spool, writer, waiting)
        added = withheld = 0
        stored: dict[str, list[str]] = {}
        known.look_again()
        with engine.writing() as view_of:
            for done, (user, draft) in enumerate(spool, 1):
                entry = draft.entry
                progress("Storing", done, len(spool))
                if (reason := known.reason(view := view_of(user), entry.record.origin)) is None:
                    withheld += writer.admit(view, draft)
                if entry.record.id in view.lineage:
                    added += 1
                    stored.setdefault(user, []).append(entry.record.id)
                else:
                    skipped[reason or Skip.FORGOTTEN] += 1
    notices = (*found.notices, *[_CUT_OFF] * known.cut_off)
    report = ImportReport(added, dict(+skipped), found.users, notices, withheld)
    return _read(engine, report, stored, read_later) if infer else report


def _read(engine: Engine, report: ImportReport, stored: Mapping[str, list[str]], later: bool) -> ImportReport:
    def waiting() -> Iterator[int]:
        for user, ids in stored.items():
            with engine.reading(user) as view:
                rows = filter(None, map(view.lineage.records.get, ids))
                sizes = [view.lineage.size(row.id) for row in rows if row.reading == WAITING]
            yield from sizes

    why = f"The messages have not been read yet. {LATER}" if later or sum(waiting()) > AT_ONCE else None
    for user, ids in stored.items():
        why = why or Desk.of(engine, user).read_new(ids, progress=True)
    unread = len(list(waiting())) if why else 0
    return replace(report, notices=(*report.notices, why), unread=unread) if why and unread else report
