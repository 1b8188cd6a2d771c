"""A whole store into a sealed one, in PostgreSQL or in a folder, with its ids, keys, blocklist and log."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from olvido.errors import InputError, StoreError
from olvido.proof import journal, log
from olvido.proof.signers import signers_of, signing_key
from olvido.records import Progress, no_progress
from olvido.store.bundles import files_of
from olvido.store.damage import refusal
from olvido.store.database import explained
from olvido.store.opening import KEYRING, AnyStore, Location, default_keyring, locate, open_store
from olvido.store.rows import WITH_FILES
from olvido.store.sealed import RING, SealedStore
from olvido.store.traces import MIGRATING

_OWN_SETTINGS = ("keys", RING, KEYRING, MIGRATING, journal.SETTING)


@dataclass(frozen=True, slots=True)
class Migrated:
    """What `migrate` copied.

    Attributes:
        users: How many users.
        records: How many records.
        log_entries: How many entries the new store's log has, with the one for this migration.
    """

    users: int
    records: int
    log_entries: int


def migrate(
    source: Location | None, target: Location, *, keyring: Location | None = None, progress: Progress = no_progress
) -> Migrated:
    """Copy a store into a sealed one, all or nothing. The source stays as it is, and later forgets do not reach it.

    Args:
        source: The store to copy. None means `OLVIDO_STORE`, and then `olvido-data`.
        target: The `postgresql://` URL of an empty database, or a new folder.
        keyring: The target's keyring, as `Memory` takes it.
        progress: Called with `(task, done, total)` as the work goes on.
    """
    if isinstance(locate(target), Path):
        keyring = keyring or os.environ.get("OLVIDO_KEYRING") or default_keyring()
    # As its writer, so that nothing is added or forgotten while it is read.
    with closing(open_store(source, create=False)) as old, old.writing():
        if old.job_ids():
            raise InputError("The store has pending forgets. Finish them with `olvido resume`, then migrate.")
        if old.unnamed():
            raise StoreError("The store has a user whose id cannot be read. Run `olvido doctor`, then migrate.")
        if locate(source) == locate(target):
            raise InputError("The target is the store itself. Name a new folder or database.")
        with closing(open_store(target, keyring, migrating=True)) as new:
            # Committed apart, so that a copy which never commits leaves a store that is refused, not an empty one.
            with new.writing():
                _vacant(new).set_setting(MIGRATING, "yes")
            if new.folder:
                with explained(new.folder):
                    (new.folder / MIGRATING).unlink(missing_ok=True)
            with new.writing():
                new.set_setting(MIGRATING, "")
                return _copy(old, _vacant(new), progress)


def _vacant(store: AnyStore) -> SealedStore:
    if not isinstance(store, SealedStore) or store.accounts() or store.log_head():
        raise InputError("The target already holds a store. Name a new folder or database.")
    return store


def _copy(old: AnyStore, new: SealedStore, progress: Progress) -> Migrated:
    new.adopt(old.keys)
    if len(signers_of(old)) > 1:
        new.put_later_key(signing_key(old))
    for request in (*old.requests.listed(closed=False), *old.requests.listed(closed=True)):
        new.requests.add(request, old.requests.details(request.id))
    for name, value in old.settings().items():
        if name not in _OWN_SETTINGS:
            new.set_setting(name, value)
    users, records, total = 0, 0, len(old.accounts())
    for number, (tag, user_id, change) in enumerate(old.contents(), 1):
        if change.damaged:
            raise refusal(change.damaged)
        for artifact in change.artifacts:
            if artifact.kind in WITH_FILES:
                new.put_adapter(artifact.id, files_of(old.adapter_folder(artifact.id)))
        new.save_by_tag(tag, user_id, change)
        if key := old.guard_key(tag):
            new.put_guard_key(tag, key)
        users, records = users + (user_id is not None), records + len(change.records)
        progress("Migrating", number, total)
    new.block(old.blocklist())
    new.keepers.set_unlisted(True)
    for row in old.log():
        new.append_log(row, old.annex(row.sequence))
    return Migrated(users, records, log.sign(new, "migrate", {"records": records}).sequence)
