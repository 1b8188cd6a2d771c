"""A copy of a running embedded store. It opens only through a restore, which first applies later erasures."""

import json
import shutil
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from olvido.errors import InputError, StoreError
from olvido.proof.fingerprints import own_key
from olvido.proof.journal import Journal
from olvido.store import schema
from olvido.store.bundles import files_of
from olvido.store.database import Database, explained
from olvido.store.files import names_in, own_folder, write_folder, write_private
from olvido.store.folder import BACKUP_MANIFEST, PARTS, Folder
from olvido.store.opening import RESTORING, AnyStore
from olvido.store.rows import WITH_FILES
from olvido.store.traces import DATABASE

FORMAT = 1
COPY = "backup.db"
ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class Backup:
    """What `Memory.backup` made, as its `backup.json` says.

    Attributes:
        store: The folder of the store that was copied.
        journal: The folder of that store's journal, which a restore needs.
        time: When the copy was made, in ISO 8601.
        entry: The number of the last entry of the log that the copy has.
        format: The version of the backup's format.
    """

    store: str
    journal: str
    time: str
    entry: int
    format: int = FORMAT


def back_up(store: AnyStore, journal: Journal | None, folder: Path) -> Backup:
    if not isinstance(store.database, Folder) or journal is None:
        raise InputError("Back up a PostgreSQL store with pg_dump. The keyring keeps what is forgotten out of dumps.")
    folder, source, journal = folder.expanduser().resolve(), store.database, journal.current()
    if folder.is_relative_to(source.path.resolve()) or journal.folder.is_relative_to(folder):
        raise InputError("A backup goes in a folder of its own, apart from the store and its journal.")
    require_empty(folder)
    journal.remember()
    if not store.sealed:
        # A restore needs these to use the journal's later fingerprints. A sealed store's are in its keyring.
        with store.writing():
            for user_id in store.user_ids():
                own_key(store, store.keys.user_tag(user_id))
    with explained(folder):
        own_folder(folder)
        try:
            for _ in range(ATTEMPTS):
                if (entry := _copy(store, source, folder)) is not None:
                    break
            else:
                raise StoreError("Adapters kept changing during the backup, or one is missing. Run `olvido doctor`.")
            # A restore refuses a journal that ends before the copy does.
            journal.sync()
            made = Backup(str(source.path), str(journal.folder), datetime.now(UTC).isoformat(timespec="seconds"), entry)
            write_private(folder / BACKUP_MANIFEST, json.dumps(asdict(made), indent=2).encode())
        except BaseException:
            clear(folder)
            raise
    return made


def _copy(store: AnyStore, source: Folder, folder: Path) -> int | None:
    """The last entry of its log, or None if an adapter was replaced before it could be copied."""
    clear(folder)
    source.copy_to(folder / COPY)
    with (
        closing(Database(folder / COPY, schema.MIGRATIONS, schema.APPLICATION_ID)) as copy,
        copy.transaction(write=True),
    ):
        copy.run("INSERT OR REPLACE INTO settings VALUES (?, 'yes')", RESTORING)
        adapters = copy.run(f"SELECT id FROM artifacts WHERE kind {copy.in_list}", json.dumps(WITH_FILES))
        [(entry,)] = copy.run("SELECT coalesce(max(sequence), 0) FROM log")
    for part in () if store.sealed else ("keys", *(f"adapters/{id}" for (id,) in adapters)):
        files = files_of(source.path / part)
        # Files are swept only once their row has gone, so if it is still there they were all read.
        if not files or (part != "keys" and store.owner(Path(part).name) is None):
            return None
        write_folder(folder / part, files)
    return int(entry)


def require_empty(folder: Path) -> None:
    with explained(folder):
        if folder.is_file() or names_in(folder) - {"lost+found"}:
            raise InputError(f"{folder} is not empty. Name a new folder: nothing is overwritten.")


def clear(folder: Path) -> None:
    """Remove what an unfinished backup or restore has written."""
    for part in PARTS:
        shutil.rmtree(folder / part, ignore_errors=True)
    for file in (*folder.glob(COPY + "*"), *folder.glob(DATABASE + "*")):
        file.unlink()


def read_manifest(folder: Path) -> Backup:
    try:
        found = json.loads((folder / BACKUP_MANIFEST).read_bytes())
        if found["format"] > FORMAT:
            raise StoreError(f"The backup has format {found['format']}, from a newer Olvido. Upgrade Olvido.")
        return Backup(**found)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a finished backup: it has no readable {BACKUP_MANIFEST}.") from None
