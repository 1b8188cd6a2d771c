"""A store whose database holds only ciphertext, and whose keys are in a keyring. To erase is to destroy keys.

Keys are written before the transaction that uses them commits. The transaction that removes a row lists its key as
doomed, and `purge` destroys those afterwards. So a crash at any point loses no key that a row needs, and spares none.
"""

import base64
import io
import json
import secrets
import threading
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from olvido.errors import StoreError
from olvido.records import new_id
from olvido.store.backend import Backend
from olvido.store.bundles import SealedFiles
from olvido.store.damage import FAULTS, read_rows
from olvido.store.envelopes import (
    ERASABLE,
    as_text,
    envelopes_in,
    key_name,
    lost_with,
    opened_rows,
    plain_values,
    seal,
    sealed_rows,
    unseal,
)
from olvido.store.key_pages import KeyName, KeyPages
from olvido.store.keyring import Keyring
from olvido.store.keys import Keys, decrypted, encrypted
from olvido.store.rows import Account, Change
from olvido.store.sealed_damage import Opener, decoded
from olvido.store.spare_keys import SpareKeys
from olvido.store.tables import Tables

RING = "ring"
"""The setting with the name that all of this store's entries in the keyring begin with."""
_NAME, _FILES = "name", "files"
_MOST_NAMES = 100_000


class SealedStore(Tables):
    """Follows `olvido.store.protocol.Store`."""

    sealed = True

    def __init__(self, database: Backend, keyring: Keyring) -> None:
        super().__init__(database)
        self.keyring = keyring
        self._names: dict[str, str] = {}
        self._spares_doomed_by: set[int] = set()
        if self.setting("keys") is None:
            with self.writing():
                if self.setting("keys") is None:
                    self.set_setting(RING, new_id())
                    self.adopt(Keys.from_bytes(secrets.token_bytes(64)))
        self._ring = str(self.setting(RING))
        self._pages = KeyPages(keyring, self._ring)
        self._spares = SpareKeys(database, self._pages, self._doom_spares)
        if (value := keyring.read(f"{self._ring}/store/{self.setting('keys')}").value) is None:
            raise StoreError("The keyring does not have this store's keys. Name its own with OLVIDO_KEYRING.")
        self.keys = Keys.from_bytes(base64.b64decode(value))

    def adopt(self, keys: Keys) -> None:
        """Sign and fingerprint with these keys. For an empty store, inside a transaction."""
        self.keyring.write(f"{self.setting(RING)}/store/{keys.check}", as_text(keys.to_bytes()), 0)
        self.set_setting("keys", keys.check)
        self.keys = keys

    def close(self) -> None:
        super().close()
        self.keyring.close()
        self._names.clear()

    def _unsealed(self, tag: str, envelopes: Mapping[str, bytes]) -> tuple[dict[str, bytes], dict[KeyName, bytes]]:
        """The values whose keys exist, and the keys."""
        names = {label: key_name(envelope) for label, envelope in envelopes.items()}
        keys = self._pages.fetch(tag, names.values())
        return {label: unseal(label, envelopes[label], keys[n]) for label, n in names.items() if keys[n]}, keys

    def _user_id(self, account: Account) -> str | None:
        if account.name is None:
            return None
        if (user_id := self._names.get(account.name)) is None:
            if (value := self._opener(account).open(_NAME, decoded(account.name)).value) is None:
                return None
            if len(self._names) >= _MOST_NAMES:
                self._names.clear()
            user_id = self._names[account.name] = value.decode()
        return user_id

    def unnamed(self) -> list[str]:
        """Not those of an older dump who have since been erased: their id is gone, not damaged."""
        accounts = (account for tag in super().unnamed() for account in self.accounts("tag = ?", tag))
        return [a.tag for a in accounts if not self._opener(a).open(_NAME, decoded(a.name)).destroyed]

    def _opener(self, account: Account) -> Opener:
        return Opener(self._pages, account.tag, account.key_page)

    def _salvaged(self, account: Account, stored: Change) -> Change:
        return self._opener(account).salvaged(stored)

    def _readable(self, account: Account, stored: Change) -> tuple[dict[str, bytes], set[str]]:
        envelopes = envelopes_in(stored)
        values, _ = self._unsealed(account.tag, envelopes)
        return values, lost_with(stored, envelopes.keys() - values.keys())

    def _opened(self, account: Account, stored: Change) -> Change:
        values, lost = self._readable(account, stored)
        return replace(opened_rows(stored, values, lost), reindex=bool(lost))

    def _stored(self, account: Account, user_id: str | None, change: Change) -> tuple[Account, Change]:
        values, removed = plain_values(change), set(change.removed)
        rewritten = [row.id for rows in (change.records, change.clauses, change.artifacts) for row in rows]
        old, old_values, old_keys = self._before(account, {*removed, *rewritten}, bool(change.damaged))
        old_values = {k: v for k, v in old_values.items() if k in values and k.rstrip(ERASABLE) not in removed}
        # A value that changes gets a new key, since its old key would still open what it has lost.
        envelopes = {label: old[label] for label, value in old_values.items() if value == values[label]}
        # A new vector loses nothing, and older dumps are to stay readable.
        for label in {clause.id for clause in change.clauses} & old_values.keys() - envelopes.keys():
            name = key_name(old[label])
            envelopes[label] = seal(label, values[label], name, old_keys[name])
        self._doom(account, (key_name(envelope) for label, envelope in old.items() if label not in envelopes))
        if user_id is not None and self._user_id(account) is None:
            account, values[_NAME] = self._nameless(account), user_id.encode()
        fresh = [label for label in values if label not in envelopes]
        erasing = bool(removed or change.cut or change.fingerprints or change.damaged or old.keys() - envelopes.keys())
        keys, page = self._spares.take(account, len(fresh), erasing=erasing)
        if removed:
            self._run(f"DELETE FROM sealed_files WHERE id {self.database.in_list}", json.dumps(change.removed))
        for label, (name, key) in zip(fresh, keys.items(), strict=True):
            envelopes[label] = seal(label, values[label], name, key)
            if label in self._writing.files:
                content = seal(_FILES, _packed(self._writing.files.pop(label)), name, key)
                self._run("INSERT INTO sealed_files VALUES (?, ?)", label, content)
        stored_name = as_text(envelopes[_NAME]) if _NAME in envelopes else account.name
        return account._replace(name=stored_name, key_page=page), sealed_rows(change, envelopes, self.keys)

    def _before(
        self, account: Account, ids: set[str], damaged: bool
    ) -> tuple[dict[str, bytes], dict[str, bytes], dict[KeyName, bytes]]:
        """The envelopes, values and keys that these rows have now.

        Those that are to go are opened too: a damaged one may name the wrong key, and the right one would be spared.
        """
        if not damaged:
            with suppress(*FAULTS):
                envelopes = envelopes_in(self._rows_by_id(ids))
                return envelopes, *self._unsealed(account.tag, envelopes)
        opener = self._opener(account)
        envelopes, values, spent = opener.replaced(read_rows(self.database, account.slots()), ids)
        own = account.name and key_name(opener.open(_NAME, decoded(account.name)).envelope)
        self._doom(account, (name for name in spent if name != own))
        return envelopes, values, opener.live_keys()

    def _doom(self, account: Account, names: Iterable[KeyName]) -> None:
        rows = [(name.id, account.tag, name.page) for name in names]
        self.database.many("INSERT INTO doomed_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def _doom_spares(self, account: Account, names: Iterable[KeyName]) -> None:
        if names := list(names):
            self._doom(account, names)
            self._spares_doomed_by.add(threading.get_ident())

    @contextmanager
    def writing_by_tags(self, tags: Collection[str] | None) -> Iterator[None]:
        """Spare keys that it doomed are destroyed after the commit, or else by the next sweep."""
        with super().writing_by_tags(tags):
            yield
        if (thread := threading.get_ident()) in self._spares_doomed_by and not self.in_transaction:
            self._spares_doomed_by.discard(thread)
            with suppress(StoreError):
                self._destroy_doomed()

    def _nameless(self, account: Account) -> Account:
        if account.name:
            self._doom(account, [key_name(self._opener(account).open(_NAME, decoded(account.name)).envelope)])
            self._names.pop(account.name, None)
        return super()._nameless(account)

    def doomed(self) -> dict[tuple[str, int], list[str]]:
        """The ids of the keys that wait to be destroyed, by user tag and page."""
        found: dict[tuple[str, int], list[str]] = {}
        for id, tag, page in self.read("SELECT id, tag, page FROM doomed_keys"):
            found.setdefault((tag, page), []).append(id)
        return found

    def _destroy_doomed(self) -> None:
        doomed = self.doomed()
        for (tag, page), ids in doomed.items():
            self._pages.destroy(tag, page, ids)

        def strike_off() -> None:
            with self.writing_for():
                self.take_turn("doomed keys")
                listed = json.dumps([id for ids in doomed.values() for id in ids])
                self._run(f"DELETE FROM doomed_keys WHERE id {self.database.in_list}", listed)

        if doomed:
            self.retrying(strike_off)

    def purge(self, *, wait: bool = True, rewrite: bool = False) -> bool:
        self._destroy_doomed()
        # Without its key the ciphertext is no reason to wait.
        self.database.purge(wait=False, rewrite=rewrite)
        return True

    def unreadable(self, *, remove: bool = False) -> int:
        """How many rows have lost their key. Only a database that was restored has any."""
        total = 0
        for tag in [account.tag for account in self.accounts("name IS NOT NULL")]:
            with self.writing() if remove else self.reading():
                [account] = self.accounts("tag = ?", tag)
                stored = read_rows(self.database, account.slots())
                found = self._opener(account).open_all(stored)
                lost = lost_with(stored, {label for label, opened in found.items() if opened.destroyed})
                total += len(lost)
                if lost and remove:
                    redacted = {clause.record_id for clause in stored.clauses if clause.id in lost}
                    records = [row for row in self._salvaged(account, stored).records if row.id in redacted]
                    self.block(lost - {artifact.id for artifact in stored.artifacts})
                    self.save_by_tag(tag, None, Change(removed=sorted(lost), records=records, damaged=stored.damaged))
        return total

    def guard_key(self, tag: str) -> bytes | None:
        value = self.keyring.read(f"{self._ring}/guards/{tag}").value
        return base64.b64decode(value) if value else None

    def put_guard_key(self, tag: str, key: bytes | None) -> None:
        name = f"{self._ring}/guards/{tag}"
        if key is None:
            return self.keyring.destroy(name)
        while not self.keyring.write(name, as_text(key), revision := self.keyring.read(name).revision):
            pass
        if revision:
            self.keyring.destroy_history(name)

    def _later_key(self, id: str) -> bytes | None:
        value = self.keyring.read(f"{self._ring}/signing/{id}").value
        return base64.b64decode(value) if value else None

    def _put_later_key(self, id: str, key: bytes) -> None:
        self.keyring.write(f"{self._ring}/signing/{id}", as_text(key), 0)

    def wrapped(self, id: str, details: bytes) -> bytes:
        """Its key is kept as a job's is, and so is swept once the request is no longer open."""
        self._put_job_key(id, key := secrets.token_bytes(32))
        return encrypted(key, details, id)

    def unwrapped(self, id: str, stored: bytes) -> bytes | None:
        return decrypted(self.job_key(id), stored, id)

    def _put_job_key(self, job_id: str, key: bytes) -> None:
        name = f"{self._ring}/jobs/{job_id}"
        # An attempt whose transaction was lost may have left one.
        while not self.keyring.write(name, as_text(key), 0):
            self.keyring.destroy(name)

    def job_key(self, job_id: str) -> bytes | None:
        value = self.keyring.read(f"{self._ring}/jobs/{job_id}").value
        return base64.b64decode(value) if value else None

    def destroy_job_key(self, job_id: str) -> None:
        self.keyring.destroy(f"{self._ring}/jobs/{job_id}")

    def strays(self) -> set[str]:
        """The keys of jobs that have ended, and of requests that are closed."""
        return self.keyring.names(f"{self._ring}/jobs") - self.job_ids() - self.requests.open_ids()

    def sweep(self) -> None:
        def ended() -> set[str]:
            # A job's key is written inside the transaction that stores it, so once no writer is at work none is early.
            with self.writing():
                return found - self.job_ids() - self.requests.open_ids()

        self.stages.clear()
        self._destroy_doomed()
        for job_id in self.retrying(ended) if (found := self.strays()) else ():
            self.destroy_job_key(job_id)
        self.database.drop_leases(self._leased)

    def put_adapter(self, adapter_id: str, files: Mapping[str, bytes]) -> None:
        """They are sealed when their artifact is saved, later in this transaction."""
        self._writing.files[adapter_id] = files

    def adapter_folder(self, adapter_id: str) -> SealedFiles:
        return SealedFiles(adapter_id, partial(self._files, adapter_id))

    def _files(self, adapter_id: str) -> dict[str, bytes]:
        tables = "sealed_files JOIN artifacts USING (id) JOIN users ON owner = slot >> 32"
        for tag, content in self.read(f"SELECT tag, content FROM {tables} WHERE id = ?", adapter_id):
            for packed in self._unsealed(tag, {_FILES: content})[0].values():
                with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                    return {name: archive.read(name) for name in archive.namelist()}
        return {}

    def live_values(self, *, vectors: bool) -> Iterator[bytes]:
        """It rightly holds nothing in clear."""
        return iter(())


def _packed(files: Mapping[str, bytes]) -> bytes:
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()
