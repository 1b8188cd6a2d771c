"""Keys that are made ahead for a user who keeps writing, so that most writes need no call to the keyring.

A row of `spare_keys` lists the ones that no committed write has used. Only the process that made them uses them, and
only while that row is as it left it. Otherwise some may have sealed a write that was lost, so all are destroyed.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from olvido.records import new_id
from olvido.store.backend import Backend
from olvido.store.key_pages import KeyName, KeyPages
from olvido.store.rows import Account

FEWEST, MOST = 8, 64
LIFETIME = 60.0
"""In seconds. A database that is put back under a running process may list keys that have since been destroyed."""
_MOST_USERS = 10_000


class _Batch(NamedTuple):
    keys: dict[KeyName, bytes]
    size: int
    until: float


class SpareKeys:
    def __init__(self, database: Backend, pages: KeyPages, doom: Callable[[Account, Iterable[KeyName]], None]) -> None:
        self._database, self._run, self._pages, self._doom = database, database.run, pages, doom
        self._batches: dict[str, _Batch] = {}

    def take(self, account: Account, wanted: int, *, erasing: bool) -> tuple[dict[KeyName, bytes], int]:
        """As `KeyPages.mint`. A write that is `erasing` anything leaves no spare key."""
        batch, size = self._batches.pop(account.tag, None), 0
        if batch and not erasing and time.monotonic() < batch.until:
            names, size = list(batch.keys), min(MOST, max(FEWEST, 2 * batch.size))
            sql = "UPDATE spare_keys SET listed = ? WHERE tag = ? AND listed = ? RETURNING 1"
            if names and wanted <= len(names):
                if self._run(sql, json.dumps(names[wanted:]), account.tag, json.dumps(names)):
                    self._batches[account.tag] = batch
                    return {name: batch.keys.pop(name) for name in names[:wanted]}, account.key_page
                size = 0
        keys, page = self._mint(account, wanted + size)
        spare = {name: keys.pop(name) for name in list(keys)[wanted:]}
        if spare:
            row = account.tag, self._digest(), new_id(), json.dumps(list(spare))
            self._run("INSERT INTO spare_keys VALUES (?, ?, ?, ?)", *row)
        if len(self._batches) >= _MOST_USERS:
            self._batches.clear()
        self._batches[account.tag] = _Batch(spare, size, time.monotonic() + LIFETIME)
        return keys, page

    def _digest(self, *state: object) -> str:
        return hashlib.sha256(" ".join(map(str, (self._database.identity, *state))).encode()).hexdigest()[:16]

    def _mint(self, account: Account, count: int) -> tuple[dict[KeyName, bytes], int]:
        """A batch's id stands for the user's version while it lasts, so that a lost mint is known by its state."""
        state: object = account.version
        sql = "DELETE FROM spare_keys WHERE tag = ? RETURNING made_in, batch, listed"
        for made_in, batch, listed in self._run(sql, account.tag):
            # In a copy of the database, they may be in use by the original.
            if made_in == self._digest():
                self._doom(account, map(KeyName._make, json.loads(listed)))
                state = batch
        return self._pages.mint(
            account.tag, account.key_page, count, self._digest(state), lambda: self._run("SELECT 1")
        )
