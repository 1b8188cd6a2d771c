"""The journal: a copy of the audit log in a second place, with the ids that each forget erased.

It outlives the store, so that a backup can be told what was forgotten after it was taken. It is JSON Lines, one file
for each store's keys, and is only appended to, except that a signed entry can replace annexes with their ids alone.
A store that was put back to an earlier state goes on writing to it, so it can fork.

A backup from before a rotation lacks the new signing key. So the journal's folder has those too, encrypted under a
secret that the backup has. A sealed store's are in its keyring.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from olvido.errors import InputError, StoreError
from olvido.proof.annex import ids_alone
from olvido.proof.signers import ROTATE, signers_of, successor
from olvido.proof.signing import entry_hash, is_signed
from olvido.store.database import explained, file_lock
from olvido.store.files import make_durable, own_folder, sync_folder, write_private
from olvido.store.keys import Keys, key_id
from olvido.store.protocol import Store
from olvido.store.rows import LogRow

SETTING = "journal"
MOVED = ".moved"
_KEY = "signing key"


@dataclass(frozen=True, slots=True)
class Line:
    """An entry of the log, whose signature and annex have been checked."""

    row: LogRow
    entry: dict[str, Any]
    annex: str | None

    @property
    def hash(self) -> str:
        return entry_hash(self.row.entry)


def beside(store_folder: Path) -> Path:
    return store_folder.with_name(store_folder.name + ".journal")


def journal_of(store: Store, given: str | os.PathLike[str] | None, *, remember: bool = True) -> "Journal | None":
    """An embedded store remembers the folder that it was last given. One in PostgreSQL has a journal only if told."""
    if not (given is None or (isinstance(given, str | os.PathLike) and str(given).strip())):
        raise InputError("The journal must be the path of a folder.")
    known = store.setting(SETTING) if store.folder else None
    if not (named := given or os.environ.get("OLVIDO_JOURNAL") or known):
        return Journal(store, beside(store.folder.resolve()), needed=False) if store.folder else None
    journal = Journal(store, Path(named).expanduser().resolve())
    if store.folder and journal.folder.is_relative_to(store.folder.resolve()):
        raise InputError("The journal must be outside the store's folder, since it has to outlive it.")
    if store.folder and remember and str(journal.folder) != known:
        journal.remember()
    return journal


@dataclass(frozen=True)
class Journal:
    """It is `needed` once it has been chosen, or a backup relies on it. Until then a failure to write is no fault."""

    store: Store
    folder: Path
    needed: bool = True

    @cached_property
    def file(self) -> Path:
        return journal_file(self.folder, self.store.keys)

    def read(self) -> list[Line]:
        lines = list(_signed_lines(self.file, self.store.keys))
        replaced = {old: new for line in lines for old, new in line.entry.get("annexes", {}).items()}
        for number, line in enumerate(lines, 1):
            signed = line.entry.get("annex")
            if (line.annex and entry_hash(line.annex)) not in (signed, replaced.get(signed, signed)):
                raise _changed(number, self.file)
        return lines

    def remember(self, *, superseding: bool = True) -> None:
        """Make this the store's journal. The one before is marked, since a restore from it would miss erasures."""
        self.sync()
        with self.store.writing():
            before = self.store.setting(SETTING) or (self.store.folder and beside(self.store.folder.resolve()))
            with suppress(OSError):
                self.file.with_suffix(MOVED).unlink(missing_ok=True)
                if superseding and before and Path(before) != self.folder:
                    write_private(journal_file(Path(before), self.store.keys).with_suffix(MOVED), bytes(self.folder))
            self.store.set_setting(SETTING, str(self.folder))

    def current(self) -> "Journal":
        """Another process may have moved it, or taken the first backup."""
        known = self.store.setting(SETTING) if self.store.folder else None
        return Journal(self.store, Path(known)) if known and (known, True) != (str(self.folder), self.needed) else self

    def sync(self, *, durable: bool = True) -> None:
        """Append what the log has and the journal lacks. Never call it inside a transaction."""
        with self._opened() as file:
            self.store.retrying(lambda: self._append(file))
            file.flush()
            if durable:
                make_durable(file.fileno())

    def _keep_keys(self) -> None:
        for id in (key_id(signer.key) for signer in signers_of(self.store)[1:]):
            if key := self.store.later_key(id):
                hidden = self.store.keys.encrypt(key.private_bytes_raw(), _KEY)
                write_private(self.file.with_suffix(f".{id}.key"), hidden)

    def recover_keys(self) -> None:
        """Give the store those that it lacks."""
        for path in self.folder.glob(f"{self.file.stem}.*.key"):
            with explained(self.folder):
                if key := self.store.keys.decrypt(path.read_bytes(), _KEY):
                    self.store.put_later_key(Ed25519PrivateKey.from_private_bytes(key))

    def _append(self, file: IO[bytes]) -> None:
        with self.store.reading():
            rows = list(self._missing(file))
            new = [_as_line(row.entry, row.signature, self.store.annex(row.sequence)) for row in rows]
        if any(f'"event":"{ROTATE}"' in row.entry for row in rows) and not self.store.sealed:
            self._keep_keys()
        cleaning = (json.loads(row.entry) for row in rows if '"annexes":{"' in row.entry)
        if replaced := {old for entry in cleaning for old in entry.get("annexes", ())}:
            # In one step with the entry that allows it, so that a crash leaves the journal valid.
            file.seek(0)
            write_private(self.file, b"".join([*(_cleaned(text, replaced) for text in file), *new]))
        else:
            file.writelines(new)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            if new := not self.file.exists():
                own_folder(self.folder)
            with (
                file_lock(self.file.with_suffix(".lock"), wait=True),
                open(self.file, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            ):
                yield file
            if new:
                sync_folder(self.folder)
                sync_folder(self.folder.parent)
        except OSError as error:
            raise StoreError(
                f"Cannot write the journal in {self.folder} ({error.strerror}). Mend that, or set OLVIDO_JOURNAL."
            ) from None

    def _missing(self, file: IO[bytes]) -> Iterator[LogRow]:
        last = _last_line(file)
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(last)["entry"]
            rows = self.store.log(json.loads(entry)["sequence"] - 1)
            if next(rows, LogRow(0, "", "")).entry == entry:
                return rows
        file.seek(0)
        held = set()
        for line in file:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                held.add(entry_hash(json.loads(line)["entry"]))
        return (row for row in self.store.log() if entry_hash(row.entry) not in held)


def _as_line(entry: str, signature: str, annex: str | None) -> bytes:
    return json.dumps({"entry": entry, "signature": signature, "annex": annex}).encode() + b"\n"


def _cleaned(text: bytes, replaced: set[str]) -> bytes:
    line = _line(text)
    if line and line.annex and entry_hash(line.annex) in replaced:
        return _as_line(line.row.entry, line.row.signature, ids_alone(line.annex))
    return text


def _last_line(file: IO[bytes]) -> bytes:
    """A line that a crash cut short is dropped. Its forget was not acknowledged, and is appended again."""
    size, reach = file.seek(0, os.SEEK_END), 8192
    while True:
        file.seek(start := max(0, size - reach))
        *lines, torn = file.read().split(b"\n")
        if len(lines) > 1 or not start:
            if torn:
                file.truncate(size - len(torn))
            return lines[-1] if lines else b""
        reach *= 8


def journal_file(folder: Path, keys: Keys) -> Path:
    return folder / f"{keys.check}.jsonl"


def _changed(number: int, file: Path) -> StoreError:
    return StoreError(f"Line {number} of {file} is damaged or was changed. Use another copy of it.")


def _signed_lines(file: Path, keys: Keys) -> Iterator[Line]:
    """Every line, or an error: a journal with a gap could be hiding an erasure."""
    after: dict[str | None, Ed25519PublicKey] = {None: keys.signing.public_key()}
    try:
        if (marker := file.with_suffix(MOVED)).exists():
            raise StoreError(f"The journal has moved to {os.fsdecode(marker.read_bytes())}. Use that one.")
        with file.open("rb") as lines:
            for number, text in enumerate(lines, 1):
                if not text.endswith(b"\n"):
                    return
                line = _line(text)
                key = after.get(line.entry["previous"]) if line else None
                known = [key] if key else {each.public_bytes_raw(): each for each in after.values()}.values()
                if line is None or not any(is_signed(line.row.entry, line.row.signature, each) for each in known):
                    raise _changed(number, file)
                if key is None:
                    raise StoreError(f"An entry is missing before line {number} of {file}. Use another copy of it.")
                after[line.hash] = successor(line.entry, key)
                yield line
    except OSError as error:
        raise StoreError(f"This store's journal, {file}, cannot be read ({error.strerror}).") from None


def _line(text: bytes) -> Line | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        found = json.loads(text)
        entry, annex = json.loads(found["entry"]), found["annex"]
        if isinstance(annex, str | None) and isinstance(entry["previous"], str | None):
            return Line(LogRow(entry["sequence"], found["entry"], found["signature"].lower()), entry, annex)
    return None
