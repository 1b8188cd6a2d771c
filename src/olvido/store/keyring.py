"""Where a sealed store keeps its keys: named values, apart from the database, that can be destroyed."""

from pathlib import Path
from typing import NamedTuple, Protocol

from olvido.errors import StoreError
from olvido.store.database import Database, create_if_absent, explained, file_lock
from olvido.store.files import own_folder

FILE = "keyring.db"
_APPLICATION_ID = 0x4F4C564B
_MIGRATIONS = ("CREATE TABLE entries (name TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, value TEXT NOT NULL)",)


class Entry(NamedTuple):
    """An entry that was never written has revision 0 and no value."""

    value: str | None = None
    revision: int = 0


class Keyring(Protocol):
    """Names are paths of random or keyed ids. Every write is durable when it returns."""

    def read(self, name: str, least: int = 0) -> Entry:
        """One that can be behind waits a while for the revision to be at `least` this."""

    def write(self, name: str, value: str, revision: int) -> bool:
        """Replace that revision. False, with nothing written, if it is no longer the latest."""

    def destroy_history(self, name: str) -> None:
        """Leave nothing of any revision but the latest, or raise."""

    def destroy(self, name: str) -> None:
        """Leave nothing of any revision, or raise."""

    def names(self, folder: str) -> set[str]:
        """The last parts of the names in a folder."""

    def close(self) -> None: ...


class LocalKeyring:
    """For one host: a SQLite file in a private folder, set up so that what is replaced is overwritten."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.folder = folder
        with explained(folder):
            if not (folder / FILE).exists():
                if not create:
                    raise StoreError(f"There is no keyring in {folder}. Name this store's own with OLVIDO_KEYRING.")
                with file_lock(own_folder(folder) / "setup.lock", wait=True):
                    create_if_absent(folder / FILE, _MIGRATIONS, _APPLICATION_ID)
            self._database = Database(folder / FILE, _MIGRATIONS, _APPLICATION_ID)

    def read(self, name: str, least: int = 0) -> Entry:
        with self._database.transaction(write=False):
            found = self._database.run("SELECT value, revision FROM entries WHERE name = ?", name)
        return Entry(*found[0]) if found else Entry()

    def write(self, name: str, value: str, revision: int) -> bool:
        with self._database.transaction(write=True):
            if self.read(name).revision != revision:
                return False
            self._database.run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", name, revision + 1, value)
        return True

    def destroy_history(self, name: str) -> None:
        if not self._database.purge(wait=True):
            raise StoreError(f"An open read of the keyring in {self.folder} keeps old keys in its write-ahead log.")

    def destroy(self, name: str) -> None:
        with self._database.transaction(write=True):
            self._database.run("DELETE FROM entries WHERE name = ?", name)
        self.destroy_history(name)

    def names(self, folder: str) -> set[str]:
        with self._database.transaction(write=False):
            # "0" is the character after "/".
            found = self._database.run(
                "SELECT name FROM entries WHERE name > ? AND name < ?", folder + "/", folder + "0"
            )
        return {name.removeprefix(folder + "/") for (name,) in found}

    def close(self) -> None:
        self._database.close()
