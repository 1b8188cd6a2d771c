"""From a backup and the journal to a store that has forgotten all that the original had."""

import os
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from olvido.errors import InputError, OlvidoError, StoreError
from olvido.forget.place import Visit
from olvido.memory.admin import replay, revocations
from olvido.memory.admin.backup import COPY, clear, read_manifest, require_empty
from olvido.memory.desk import requests
from olvido.memory.engine import Engine
from olvido.proof import fingerprints, log
from olvido.proof.journal import Journal, beside
from olvido.proof.receipt import Receipt
from olvido.records import Progress, no_progress
from olvido.store.bundles import files_of
from olvido.store.database import explained
from olvido.store.files import make_durable, names_in, own_folder, sync_folder, write_folder, write_private
from olvido.store.folder import UNFINISHED
from olvido.store.opening import KEYRING, RESTORING, AnyStore, Location, locate, open_store
from olvido.store.sealed import SealedStore
from olvido.store.sqlite import SqliteStore
from olvido.store.traces import DATABASE, has_database


@dataclass(frozen=True, slots=True)
class Restored:
    """What `restore_backup` did.

    Attributes:
        erasures: How many erasures had been made since the backup.
        last_job: The job id of the latest of them. Compare it with that of your latest receipt.
        last_time: When that one was made, in ISO 8601.
        receipts: One for each erasure that found something in the backup.
        journal: The folder where the new store records its own erasures.
        tokens: The ids of the server tokens that it accepts.
        uncorrected: The references of requests whose corrections were made since the backup, and so are lost.
        reopened: Those of requests that were opened since, and are still open. They have lost their wording and slip.
    """

    erasures: int
    last_job: str | None
    last_time: str | None
    receipts: tuple[Receipt, ...]
    journal: str
    tokens: tuple[str, ...] = ()
    uncorrected: tuple[str, ...] = ()
    reopened: tuple[str, ...] = ()


def restore_backup(
    backup: str | os.PathLike[str],
    store: Location | None = None,
    *,
    journal: str | os.PathLike[str],
    keyring: Location | None = None,
    progress: Progress = no_progress,
) -> Restored:
    """Make a store from a backup. It cannot be opened until every later erasure has been applied.

    Args:
        backup: The folder that `Memory.backup` wrote.
        store: A new or empty folder. The default is `OLVIDO_STORE`, and then `olvido-data`.
        journal: The folder of the original store's journal, which lists the later erasures.
        keyring: The keyring of a sealed store. While the original exists, it must be a copy of the original's.
        progress: Called with `(task, done, total)` as the work goes on.
    """
    source, target = Path(backup).expanduser(), locate(store)
    if not isinstance(target, Path):
        raise InputError("A backup is restored to a folder. `olvido migrate` then moves it to PostgreSQL.")
    manifest = read_manifest(source)
    if not isinstance(journal, str | os.PathLike) or not Path(journal).expanduser().exists():
        raise InputError(f"A restore needs the journal of later erasures. At the backup it was in {manifest.journal}.")
    if not (source / COPY).is_file():
        raise StoreError(f"The backup is incomplete: {source / COPY} is missing. Use another.")
    target, folder = target.resolve(), Path(journal).expanduser().resolve()
    folder = folder.parent if folder.is_file() else folder
    original = Path(manifest.store)
    is_copy = original.resolve() != target and has_database(original)
    if (target / UNFINISHED).exists():
        _undo(target)
    require_empty(target)
    try:
        _copy(source, target)
        with closing(open_store(target, keyring, restoring=True)) as opened:
            ring = str(Path(keyring).expanduser().resolve()) if keyring and "://" not in str(keyring) else None
            if is_copy and opened.sealed and (keyring is None or (ring and ring == opened.setting(KEYRING))):
                raise InputError("The original still exists, and a copy would destroy its keys. Name a copied keyring.")
            # What is forgotten in a copy must not reach a later restore of the original.
            onward = Journal(opened, beside(target) if is_copy else folder)
            restored = _catch_up(opened, Journal(opened, folder), onward, progress)
            # First, so that a second restore never takes a store that is in use for an unfinished one.
            (target / UNFINISHED).unlink()
            with opened.writing():
                opened.set_setting(RESTORING, "")
                if ring:
                    opened.set_setting(KEYRING, ring)
    except BaseException:
        with suppress(OSError, OlvidoError):
            _undo(target)
        raise
    return restored


def _undo(target: Path) -> None:
    with explained(target):
        clear(target)
        (target / UNFINISHED).unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    with explained(target):
        write_private(own_folder(target) / UNFINISHED, b"")
        for part in ("keys", *(f"adapters/{id}" for id in names_in(source / "adapters"))):
            write_folder(target / part, files_of(source / part))
        (target / DATABASE).touch(mode=0o600)
        shutil.copyfile(source / COPY, target / DATABASE)
        with (target / DATABASE).open("rb+") as file:
            make_durable(file.fileno())
        sync_folder(target)


def _catch_up(store: AnyStore, journal: Journal, onward: Journal, progress: Progress) -> Restored:
    missing = isinstance(store, SqliteStore) and store.with_files() - names_in(store.path / "adapters")
    if missing or store.database.damage() or not log.verify(store, (), store.keys.public_key).ok:
        raise StoreError("The backup is damaged or incomplete. Use another.")
    written, head = journal.read(), store.log_head()
    if head and not any(line.row.entry == head.entry for line in written):
        raise StoreError(f"The journal in {journal.folder} is older than the backup. Use the latest copy of it.")
    lines = replay.unseen(store, written)
    journal.recover_keys()
    with store.writing():
        store.stages.give_up()
    if isinstance(store, SealedStore):
        store.unreadable(remove=True)
    if store.unnamed():
        raise StoreError("The backup has a user whose id is damaged, whom later erasures would miss. Use another.")
    receipts = replay.replay(store, lines, progress)
    # Forgets that were under way when the backup was taken.
    receipts += Engine(store).jobs.resume(Visit(quick=True))
    fingerprints.clean_format_1(store)
    fingerprints.expire(store)
    store.sweep()
    store.purge()
    onward.remember(superseding=onward.folder == journal.folder)
    later = [line.entry for line in replay.erasures(lines)]
    last = later[-1] if later else {}
    tokens = revocations.token_ids(store)
    lost = requests.lost_since([line.entry for line in lines])
    return Restored(len(later), last.get("job"), last.get("time"), tuple(receipts), str(onward.folder), tokens, *lost)
