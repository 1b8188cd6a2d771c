"""Importing a file: read and embed all of it first, then store it in one transaction."""

import json
import secrets
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido import importers, inputs
from olvido.errors import InputError
from olvido.importers import ImportOptions
from olvido.importers.rows import located
from olvido.recall.embedders import Vectors
from olvido.recall.index import vector_of
from olvido.recall.views import View, Views
from olvido.records import Progress, new_id
from olvido.store.database import explained
from olvido.store.keys import Keys
from olvido.store.rows import RecordRow
from olvido.writing import Entry, Writer, pieces_of, with_vectors

BATCH = 32


@dataclass(frozen=True, slots=True)
class ImportReport:
    """`skipped` counts messages by reason: `empty`, `already stored` or `forgotten`."""

    added: int
    skipped: dict[str, int]
    users: int


class _Spool:
    """Rows waiting for the transaction, in a nameless file under a key that only this process has."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._cipher = AESGCM(secrets.token_bytes(32))
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self._sizes)

    def put(self, user: str, entry: Entry, vectors: Vectors) -> None:
        row = entry.record
        fields = [
            user,
            entry.text,
            entry.infer,
            row._replace(origin=None),
            (row.origin or b"").hex(),
            len(vectors),
        ]
        plain = json.dumps(fields).encode() + b"\n" + vectors.tobytes()
        self._sizes.append(self._file.write(self._cipher.encrypt(len(self).to_bytes(12), plain, None)))

    def __iter__(self) -> Iterator[tuple[str, Entry, Vectors]]:
        self._file.seek(0)
        for number, size in enumerate(self._sizes):
            head, _, body = self._cipher.decrypt(number.to_bytes(12), self._file.read(size), None).partition(b"\n")
            user, text, infer, row, origin, count = json.loads(head)
            record = RecordRow(*row)._replace(origin=bytes.fromhex(origin))
            yield user, Entry(record, text, infer=infer), np.frombuffer(body, np.float32).reshape(count, -1)


def _entries(
    path: Path, user_id: str | None, infer: bool, options: ImportOptions, keys: Keys, now: int
) -> Iterator[tuple[str, Entry]]:
    """Each row with its user. Its origin is its content and how often that has come before in the file."""
    seen: Counter[bytes] = Counter()
    for row in importers.read(path, options):
        if not row.text:
            yield "", Entry(RecordRow("", "episode", now), "")
            continue
        with located(f"{path}: {row.where}"):
            if not (user := user_id or row.user_id):
                raise InputError("it names no user. Say whose it is with --user.")
            user, session = inputs.name(user, "the user"), inputs.optional_name(row.session_id, "the session")
        content = keys.fingerprint("row", user, session or "", row.role, str(row.at), row.text)
        seen[content] += 1
        origin = keys.fingerprint("origin", content.hex(), str(seen[content]))
        at = now if row.at is None else row.at
        yield (
            user,
            Entry(RecordRow(new_id(), "episode", at, row.role, session, origin=origin), row.text, infer=infer),
        )


class _Known:
    """Which rows a user's memory has already, or has forgotten."""

    def __init__(self, guard: bool) -> None:
        self._guard = guard
        self._origins: dict[str, set[bytes | None]] = {}

    def reason(self, view: View, entry: Entry) -> str | None:
        if view.user_id not in self._origins:
            self._origins[view.user_id] = {row.origin for row in view.lineage.records.values()}
        if entry.record.origin in self._origins[view.user_id]:
            return "already stored"
        return "forgotten" if self._guard and entry.record.origin in view.lineage.fingerprints else None


def _embed_into(spool: _Spool, writer: Writer, waiting: list[tuple[str, Entry]]) -> None:
    for (user, entry), draft in zip(waiting, writer.draft([entry for _, entry in waiting]), strict=True):
        spool.put(user, entry, np.array([vector_of(clause) for clause in draft.clauses]))
    waiting.clear()


def import_file(
    views: Views,
    writing: Callable[[], AbstractContextManager[Callable[[str], View]]],
    writer: Writer,
    path: Path,
    user_id: str | None,
    infer: bool,
    options: ImportOptions,
    progress: Progress,
) -> ImportReport:
    """Other writers wait only for the last of three passes: check, embed, store."""
    now = inputs.now()

    def entries() -> Iterator[tuple[str, Entry]]:
        return _entries(path, user_id, infer, options, views.store.keys, now)

    owners = Counter(user for user, _ in entries())
    total, skipped = owners.total(), Counter({"empty": owners.pop("", 0)})
    if not owners:
        raise InputError(f"{path}: it holds no text to import.")
    with explained(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        spool, known = _Spool(file), _Known(writer.guard.enabled)
        waiting: list[tuple[str, Entry]] = []
        for done, (user, entry) in enumerate(entries(), 1):
            progress("Embedding", done, total)
            if not user:
                continue
            with views.reading(user) as view:
                reason = known.reason(view, entry)
            if reason:
                skipped[reason] += 1
                continue
            waiting.append((user, entry))
            if len(waiting) == BATCH:
                _embed_into(spool, writer, waiting)
        _embed_into(spool, writer, waiting)
        added, known = 0, _Known(writer.guard.enabled)
        with writing() as view_of:
            for done, (user, entry, vectors) in enumerate(spool, 1):
                progress("Storing", done, len(spool))
                reason = known.reason(view_of(user), entry)
                if reason is None and writer.admit(view_of(user), with_vectors(entry, pieces_of(entry), iter(vectors))):
                    added += 1
                else:
                    skipped[reason or "forgotten"] += 1
    return ImportReport(added, dict(+skipped), len(owners))
