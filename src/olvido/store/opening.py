"""From where a store is said to be, to the open store."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from olvido.errors import InputError, StoreError
from olvido.extras import require
from olvido.store import traces
from olvido.store.backend import Backend
from olvido.store.folder import BACKUP_MANIFEST, Folder
from olvido.store.keyring import Keyring, LocalKeyring
from olvido.store.sealed import RING, SealedStore
from olvido.store.sqlite import SqliteStore
from olvido.store.tables import setting
from olvido.store.traces import DATABASE, MIGRATING

DEFAULT_STORE = "olvido-data"
KEYRING = "keyring"
"""The setting with the folder of a local keyring. A Vault's address is never taken from the database, whose
administrator could then have the token sent anywhere."""
RESTORING = "restoring"
Location: TypeAlias = str | os.PathLike[str]
AnyStore: TypeAlias = SqliteStore | SealedStore


def locate(store: Location | None) -> Path | str:
    """A folder, or a PostgreSQL URL."""
    location = (os.environ.get("OLVIDO_STORE") or DEFAULT_STORE) if store is None else store
    if not isinstance(location, str | os.PathLike) or not str(location).strip():
        raise InputError("The store must be the path of a folder, or a postgresql:// URL.")
    if str(location).startswith(("postgresql://", "postgres://")):
        return str(location)
    # The second is what `Path` makes of a URL. Taken for a folder, it would put a password in a file's name.
    if "://" in str(location) or str(location).startswith(("postgresql:/", "postgres:/", ":memory:")):
        raise InputError("The store must be the path of a folder, or a string that begins with postgresql://.")
    return Path(location).expanduser()


def open_store(
    store: Location | None,
    keyring: Location | None = None,
    *,
    create: bool = True,
    restoring: bool = False,
    migrating: bool = False,
) -> AnyStore:
    """A new store is sealed if it is in PostgreSQL or has a keyring."""
    location = locate(store)
    if not (keyring is None or (isinstance(keyring, str | os.PathLike) and str(keyring).strip())):
        raise InputError("The keyring must be the path of a folder, or a vault+https:// URL.")
    given = keyring or os.environ.get("OLVIDO_KEYRING")
    with ExitStack() as undo:
        database = _database(location, create, migrating)
        undo.callback(database.close)
        # Before the setting, since another process may be creating the store.
        established = isinstance(location, Path) and traces.is_established(location)
        new = setting(database, "keys") is None
        if new and established:
            raise traces.lost(Path(location))
        if setting(database, MIGRATING) and not migrating:
            raise traces.half_migrated()
        if new and not create:
            raise StoreError("That store was never set up. Start it with `olvido add` or `import`.")
        if setting(database, RESTORING) and not restoring:
            raise StoreError("This store is a backup that has not been told of later erasures. Run `olvido restore`.")
        opened: AnyStore
        if isinstance(database, Folder) and not (given if new else setting(database, RING)):
            if keyring:
                raise InputError("This store is not sealed, so it has no keyring. `olvido migrate` makes one that is.")
            opened = SqliteStore(database)
        else:
            ring = _keyring(given or setting(database, KEYRING), database, new)
            undo.callback(ring.close)
            opened = SealedStore(database, ring)
            if (new or (migrating and not opened.setting(KEYRING))) and isinstance(ring, LocalKeyring):
                with opened.writing():
                    opened.set_setting(KEYRING, str(ring.folder))
        if isinstance(location, Path) and not established:
            traces.establish(location)
        undo.pop_all()
    return opened


def _database(location: Path | str, create: bool, migrating: bool) -> Backend:
    if isinstance(location, str):
        require("postgres", "A PostgreSQL store")
        from olvido.store.postgres import Postgres

        return Postgres(location, create=create, migrating=migrating)
    known = (DATABASE, BACKUP_MANIFEST, MIGRATING)
    if not (create or any((location / name).exists() for name in known) or traces.is_lost(location)):
        raise StoreError(f"There is no store in {location}. Check --store, or start one with `olvido add` or `import`.")
    return Folder(location, migrating=migrating)


def default_keyring() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "olvido" / "keyring"


def _keyring(location: Location | None, database: Backend, new: bool) -> Keyring:
    if location and str(location).startswith("vault+"):
        require("postgres", "A Vault keyring")
        from olvido.store.vault import VaultKeyring

        return VaultKeyring(str(location))
    if "://" in str(location):
        raise InputError("The keyring must be the path of a folder, or a URL that begins with vault+https://.")
    folder = Path(location or default_keyring()).expanduser().resolve()
    if isinstance(database, Folder) and folder.is_relative_to(database.path.resolve()):
        raise InputError("The keyring must be outside the store's folder, or every copy of the store would hold it.")
    return LocalKeyring(folder, create=new)
