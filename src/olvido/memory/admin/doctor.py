"""What can be wrong with a store, how each is found, and how it is mended."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from olvido import inputs
from olvido.errors import StoreError
from olvido.forget.place import Visit
from olvido.forget.request import Order, Request
from olvido.memory.admin import damaged_rows, replay, revocations
from olvido.memory.engine import Engine
from olvido.proof import log
from olvido.proof.journal import journal_of
from olvido.proof.signers import signing_key
from olvido.proof.signing import entry_hash
from olvido.reasons import Selector
from olvido.records import Progress, no_progress
from olvido.store.bundles import files_of
from olvido.store.database import explained
from olvido.store.folder import PARTS, Folder
from olvido.store.keyring import FILE, LocalKeyring
from olvido.store.opening import AnyStore, Location, open_store
from olvido.store.rows import WAITING, WITH_FILES, Change, RecordRow
from olvido.store.sealed import SealedStore

_RESTORE = "Run `olvido restore` on the latest backup."
_FIX = "`olvido doctor --fix`"


@dataclass(frozen=True, slots=True)
class Check:
    """The outcome of one of the checks that `doctor` makes.

    Attributes:
        name: What was checked, such as `lineage` or `log`.
        problem: What was found. It is empty if all was well.
        fix: What to do about the problem.
        fixed: Whether it was mended, so that a second look did not find it.
    """

    name: str
    problem: str = ""
    fix: str = ""
    fixed: bool = False

    @property
    def ok(self) -> bool:
        """Whether there was no problem, or it has been fixed."""
        return self.fixed or not self.problem


def doctor(
    store: Location | None = None,
    *,
    fix: bool = False,
    keyring: Location | None = None,
    progress: Progress = no_progress,
) -> list[Check]:
    """Examine a store, which may be in use. Returns the outcome of each check.

    Args:
        store: A folder or a `postgresql://` URL. The default is `OLVIDO_STORE`, and then `olvido-data`.
        fix: Mend what can be mended. Without it the store's contents do not change.
        keyring: The keyring of a sealed store, as `Memory` takes it.
        progress: Called with `(task, done, total)` as the work goes on.
    """
    with closing(open_store(store, keyring, create=False)) as opened:
        checks: list[Check] = []
        for name, look, mend, advice in _Doctor(opened, progress).examinations():
            problem = _attempt(look)
            if problem and name == "integrity":
                # No other finding could be trusted, and a write can lose what could still be read.
                return [Check(name, problem, advice)]
            if problem and fix and mend:
                left = _attempt(mend) or _attempt(look)
                checks.append(Check(name, left or problem, advice, fixed=not left))
            else:
                checks.append(Check(name, problem, advice if problem else ""))
        return checks


def _attempt(step: Callable[[], str | None]) -> str:
    try:
        return step() or ""
    except StoreError as error:
        return str(error)


def _counted(number: int, what: str) -> str:
    return f"{what}: {number:,}." if number else ""


class _Doctor:
    def __init__(self, store: AnyStore, progress: Progress) -> None:
        self._store, self._progress = store, progress
        self._journal = journal_of(store, None, remember=False)
        self._engine = Engine(store, journal=self._journal, repairing=True)

    def examinations(self) -> list[tuple[str, Callable[[], str], Callable[[], None] | None, str]]:
        """In the order that they are mended. Those that write to the log come after the journal's."""
        store = self._store
        return [
            ("integrity", self._damage, None, _RESTORE),
            ("rows", partial(damaged_rows.find, store), partial(damaged_rows.mend, store), damaged_rows.ADVICE),
            ("users", partial(damaged_rows.find_users, store), None, damaged_rows.USERS_ADVICE),
            ("keys", self._signing, self._recover_keys, f"Restore the folder `keys`, or run {_FIX}."),
            ("lineage", self._broken, self._repair, f"{_FIX} keeps all text that can be read, and drops the rest."),
            ("journal", self._behind, self._catch_up, f"{_FIX} applies what is later, and writes what it lacks."),
            ("blocklist", self._revived, self._erase_again, f"{_FIX} erases them again."),
            ("log", self._log, None, f"Keep a copy as evidence. {_RESTORE}"),
            ("jobs", self._pending, self._resume, "Run `olvido resume`, where the model and any places of yours are."),
            ("imports", self._unfinished, self._drop_imports, f"Import the file again to go on. {_FIX} destroys them."),
            ("reading", self._unread, None, "Run `olvido read`."),
            ("orphans", self._orphans, self._store.sweep, f"{_FIX} destroys them, as opening the store does."),
            ("permissions", self._exposed, self._make_private, f"{_FIX} makes them private."),
        ]

    def _signing(self) -> str:
        signing_key(self._store)
        return ""

    def _recover_keys(self) -> None:
        if self._journal:
            self._journal.recover_keys()

    def _unfinished(self) -> str:
        return _counted(self._store.stages.unfinished(), "Users with rows of an import that has not finished")

    def _drop_imports(self) -> None:
        with self._store.writing():
            self._store.stages.give_up()
        self._store.sweep()

    def _unread(self) -> str:
        with self._store.reading():
            rows = (row for _, _, held in self._store.contents() for row in held.records if not row.restriction)
            waiting = sum(row.reading == WAITING for row in rows)
        return _counted(waiting, "Messages that wait to be read for facts and updates")

    def _damage(self) -> str:
        return _counted(self._store.database.damage(), "Faults in the database's structure")

    def _repairs(self, rows: Change) -> Change:
        records = {row.id for row in rows.records}
        unowned = {clause.record_id for clause in rows.clauses} - records
        lost = {a.id for a in rows.artifacts if a.kind in WITH_FILES and not files_of(self._store.adapter_folder(a.id))}
        nodes = records | unowned | {row.id for row in rows.clauses} | {row.id for row in rows.artifacts}
        dangling = [edge for edge in rows.edges if edge.source not in nodes or edge.target not in nodes]
        worded = {clause.record_id for clause in rows.clauses} | {e.target for e in rows.edges if e.source in nodes}
        found = [RecordRow(id, "episode", inputs.now(), "user", redacted=True) for id in sorted(unowned)]
        return Change(removed=sorted(lost | (records - worded)), cut=dangling, records=found, reindex=True)

    def _broken(self) -> str:
        store = self._store
        unreadable = store.unreadable() if isinstance(store, SealedStore) else 0
        with store.reading():
            repairs = [self._repairs(rows) for _, _, rows in store.contents()]
        counts = (
            (unreadable, "Rows whose keys were destroyed"),
            (sum(len(change.cut) for change in repairs), "Edges with a missing end"),
            (sum(len(change.records) for change in repairs), "Messages that have text but no record"),
            (sum(len(change.removed) for change in repairs), "Records with no text, and adapters with no files"),
        )
        return " ".join(filter(None, (_counted(*count) for count in counts)))

    def _repair(self) -> None:
        store = self._store
        if isinstance(store, SealedStore):
            store.unreadable(remove=True)
        with store.writing():
            for tag, user_id, rows in store.contents():
                if (change := self._repairs(rows)).removed or change.cut or change.records:
                    store.save_by_tag(tag, user_id, change)
        store.purge()

    def _behind(self) -> str:
        if (journal := self._journal) is None or not (journal.needed or journal.file.exists()):
            return ""
        # Read first, since a forget reaches the journal before it signs.
        missing = {receipt.job_id for receipt in log.receipts(self._store, None)}
        revoked = {entry_hash(row.entry) for row in self._store.log() if revocations.is_one(row)}
        if later := replay.unseen(self._store, lines := journal.read()):
            tokens = _counted(sum(revocations.is_one(line.row) for line in later), " Tokens revoked since")
            return f"The store is behind its journal, which has {len(replay.erasures(later)):,} later erasures.{tokens}"
        missing -= {line.entry.get("job") for line in lines}
        revoked -= {line.hash for line in lines}
        return _counted(
            len(missing) + len(revoked), f"Erasures and revocations that the journal in {journal.folder} lacks"
        )

    def _catch_up(self) -> None:
        assert self._journal is not None, "only a store with a journal can be behind it"
        if self._journal.file.exists():
            self._journal.recover_keys()
            replay.replay(self._store, replay.unseen(self._store, self._journal.read()), self._progress)
            self._store.purge()
        self._journal.sync()

    def _revived(self) -> str:
        return _counted(self._store.revived(), "Forgotten ids that have a row again")

    def _erase_again(self) -> None:
        store = self._store
        with store.reading():
            held = ([r.id for r in rows.records] + [c.id for c in rows.clauses] for _, _, rows in store.contents())
            ids = list(map(store.blocked, held))
        request = Request(None, Selector.IDS, ids=tuple(id for found in ids for id in found))
        self._engine.forget([(request, Order(actor="doctor", quick=True))])

    def _log(self) -> str:
        return " ".join(log.verify(self._store, (), self._store.keys.public_key).problems[:3])

    def _pending(self) -> str:
        return _counted(len(self._store.job_ids()), "Forgets that have not finished")

    def _resume(self) -> None:
        self._engine.jobs.resume(Visit(progress=self._progress))

    def _orphans(self) -> str:
        store = self._store
        with store.writing():
            doomed = sum(map(len, store.doomed().values())) if isinstance(store, SealedStore) else 0
            return _counted(len(store.strays()) + doomed, "Keys and adapter folders that nothing refers to")

    def _secrets(self) -> Iterator[Path]:
        if isinstance(database := self._store.database, Folder):
            yield from database.files()
            yield from (database.path / part for part in PARTS if (database.path / part).exists())
        if isinstance(self._store, SealedStore) and isinstance(self._store.keyring, LocalKeyring):
            yield from self._store.keyring.folder.glob(FILE + "*")

    def _open_to_others(self) -> Iterator[Path]:
        for path in self._secrets():
            with explained(path.parent), suppress(FileNotFoundError):
                if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                    yield path

    def _exposed(self) -> str:
        paths = list(map(str, self._open_to_others()))
        return f"Other users have access to {len(paths)} files, such as {paths[0]}." if paths else ""

    def _make_private(self) -> None:
        for path in list(self._open_to_others()):
            with explained(path.parent):
                path.chmod(0o700 if path.is_dir() else 0o600)
