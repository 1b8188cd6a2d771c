"""What tells a store that is yet to be made from one whose database is lost or half migrated.

The journal is no such trace: it is meant to outlive the folder, and a new store at the same path has its own.
"""

from contextlib import suppress
from pathlib import Path

from olvido.errors import StoreError
from olvido.store.files import private_folder, sync_folder
from olvido.store.keys import FILES

DATABASE = "olvido.db"
MIGRATING = "migrating"
"""The setting that is on until a migration's copy commits, and the file that stands for it before there is a table."""
CREATING = "creating"
"""The lease that creators take turns on. It comes before the database, and so is no trace of one."""
_ESTABLISHED = "locks/established"
_FORMER_LEASE = "locks/setup"
"""All that a sealed store of the first release has beside its database."""
_SMALLEST_PAGE = 512


def has_database(folder: Path) -> bool:
    try:
        return (folder / DATABASE).stat().st_size >= _SMALLEST_PAGE
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_lost(folder: Path) -> bool:
    """A database gets its name only once it is whole, and before any keys are made, so no crash looks like this."""
    traces = [_ESTABLISHED, DATABASE, f"{DATABASE}-wal", *(f"keys/{name}" for name in FILES)]
    if not (folder / f"{DATABASE}.new").exists():
        traces.append(_FORMER_LEASE)
    # The database last, since another process may be creating the store.
    return any((folder / trace).exists() for trace in traces) and not has_database(folder)


def is_established(folder: Path) -> bool:
    return (folder / _ESTABLISHED).exists()


def establish(folder: Path) -> None:
    """Note that the database has been given its keys. A disk that is full is no reason to refuse the store."""
    with suppress(OSError):
        private_folder(folder / "locks")
        (folder / _ESTABLISHED).touch(mode=0o600)
        sync_folder(folder / "locks")


def lost(folder: Path) -> StoreError:
    return StoreError(
        f"There was a store in {folder}, but its database, {DATABASE}, is missing or has been emptied. Move the folder "
        "aside and run `olvido restore` on the latest backup. To start afresh with no data, delete the whole folder."
    )


def half_migrated() -> StoreError:
    return StoreError(
        "A migration into this store has not finished, so it holds none of the data. Run `olvido migrate` again, after "
        "`olvido restore` if the old store is gone. To start afresh with no data, delete this store's folder, or in "
        "PostgreSQL drop its schema olvido."
    )
