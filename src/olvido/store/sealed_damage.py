"""What can be saved of a sealed user's damaged rows, and which keys were theirs."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from olvido.store.backend import Damaged
from olvido.store.damage import LOST, unreadable
from olvido.store.envelopes import ERASABLE, envelopes_in, key_name, lost_with, opened_rows, renamed, unseal
from olvido.store.key_pages import ID_BYTES, KeyName, KeyPages
from olvido.store.rows import Change

_SHORTEST = 40
"""The bytes of an envelope around an empty value."""


def decoded(text: object) -> bytes:
    """Base64, with each character that is wrong read as zero, so that the rest stays in place."""
    letters = re.sub("[^A-Za-z0-9+/]", "A", str(text).rstrip("="))
    return base64.b64decode(letters + ("A" if len(letters) % 4 == 1 else "") + "==")


class Opened(NamedTuple):
    """`envelope` names its true key, where that could be found. `value` is None if it does not open."""

    envelope: bytes
    value: bytes | None
    destroyed: bool = False


class Opener:
    """For one user's envelopes, any of which may be damaged."""

    def __init__(self, pages: KeyPages, tag: str, last_page: int) -> None:
        self._pages, self._tag, self._numbers = pages, tag, range(last_page + 1)
        self._page = cache(lambda number: pages.on_page(tag, number))

    def live_keys(self) -> dict[KeyName, bytes]:
        return {name: key for number in self._numbers for name, key in self._page(number).items() if key}

    def open(self, label: str, envelope: bytes) -> Opened:
        name = key_name(envelope)
        key = self._page(name.page).get(name) if name.page in self._numbers else None
        if key == b"":
            return Opened(envelope, None, destroyed=True)
        # If the damage is to the name of the key, the cipher can tell which one is right.
        for other, candidate in ({name: key} if key else self.live_keys()).items():
            with suppress(Damaged):
                return Opened(renamed(envelope, other), unseal(label, envelope, candidate))
        if not key and len(envelope) >= _SHORTEST and name.page in self._numbers and name.id != "00" * ID_BYTES:
            # It may be sound, and the keyring out of date. That is refused: to erase would spare the real key.
            self._pages.fetch(self._tag, [name])
        return Opened(envelope, None)

    def open_all(self, stored: Change) -> dict[str, Opened]:
        return {label: self.open(label, envelope) for label, envelope in envelopes_in(stored, decoded).items()}

    def salvaged(self, stored: Change) -> Change:
        found, before = self.open_all(stored), envelopes_in(stored, decoded)
        values = {label: opened.value for label, opened in found.items() if opened.value is not None}
        destroyed = {label for label, opened in found.items() if opened.destroyed}
        broken = found.keys() - values.keys() - destroyed
        broken |= {row.id for row in stored.artifacts if row.kind == "state" and row.id not in found}
        misnamed = {label for label, opened in found.items() if opened.envelope != before[label]}
        values |= {c.id: json.dumps(["", LOST, ""]).encode() + b"\n" for c in stored.clauses if c.id in broken}
        for row in (row for row in stored.records if row.id in broken):
            values[row.id] = json.dumps([0, "user" if row.kind == "episode" else None, None, None, ""]).encode()
        stored = replace(
            stored,
            records=[row._replace(redacted=True) if row.id in broken else row for row in stored.records],
            artifacts=[unreadable(row.id) if row.id in broken else row for row in stored.artifacts],
        )
        lost = lost_with(stored, destroyed)
        damaged = stored.damaged | {label.rstrip(ERASABLE) for label in broken | misnamed}
        return replace(opened_rows(stored, values, lost), damaged=damaged - lost)

    def replaced(self, stored: Change, ids: set[str]) -> tuple[dict[str, bytes], dict[str, bytes], list[KeyName]]:
        """For rows that are about to go or change: the envelopes that open, their values, and the keys of the rest.

        A row may be too damaged to name its key. Then every key that no row names goes with it.
        """
        found = self.open_all(stored)
        going = {label: opened for label, opened in found.items() if label.rstrip(ERASABLE) in ids}
        values = {label: opened.value for label, opened in going.items() if opened.value is not None}
        envelopes = {label: going[label].envelope for label in values}
        staying = {key_name(opened.envelope) for label, opened in found.items() if label not in going}
        broken = stored.damaged & ids or any(opened.value is None and not opened.destroyed for opened in going.values())
        spent = self.live_keys().keys() - staying - set(map(key_name, envelopes.values())) if broken else ()
        return envelopes, values, list(spent)
