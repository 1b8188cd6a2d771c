"""What the guard keeps of erased text, for how long, and how that is destroyed.

A fingerprint's `period` says what it is:

  above 0  Of words, under the user's own key as it is in that quarter of a year. Each quarter's key is the hash of the
           one before. So a backup's key opens what the journal gains later, and moving the stored key on ends the
           oldest quarter everywhere, in the log's annexes and the journal too.
  RUNS     Of a run of messages, under the store's key: see `forget/runs.py`.
  MIXED    Written by format 1 of the store, under the store's key. Words and imported rows cannot be told apart.
  CUTOFF   No hash, but a time. It stands in for MIXED ones that were dropped: imports skip rows from before it.
"""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from olvido import inputs
from olvido.proof import log
from olvido.proof.annex import ids_alone, read_annex
from olvido.proof.signing import entry_hash
from olvido.reasons import Selector
from olvido.store.keys import keyed_hash
from olvido.store.protocol import Store
from olvido.store.rows import Change, Fingerprint

MIXED, RUNS, CUTOFF = 0, -1, -2
PERIOD = 91 * 24 * 3600 * 10**6
LIFETIME = 4
"""How many whole periods a word fingerprint outlives its own."""
_LAST = 2**31
_CLEANED = "format_1_fingerprints_cleaned"


def present() -> int:
    return inputs.now() // PERIOD


def lapses(period: int) -> str:
    return inputs.moment((period + LIFETIME + 1) * PERIOD).date().isoformat()


def _advanced(key: bytes, period: int) -> bytes:
    """A key is its period and a secret. It cannot go back."""
    start, secret = int.from_bytes(key[:4]), key[4:]
    for _ in range(start, period):
        secret = hashlib.sha256(secret).digest()
    return max(start, period).to_bytes(4) + secret


class WordKey:
    def __init__(self, key: bytes, period: int) -> None:
        self._secret = _advanced(key, period)[4:]

    def __call__(self, *parts: str) -> bytes:
        return keyed_hash(self._secret, parts)


def own_key(store: Store, tag: str) -> bytes:
    """Made if there is none. Inside a transaction."""
    if (key := store.guard_key(tag)) is None:
        store.put_guard_key(tag, key := present().to_bytes(4) + secrets.token_bytes(32))
    return key


def expire(store: Store) -> None:
    """End the word fingerprints that are past their lifetime."""
    for tag in (found := store.fingerprint_periods(1, oldest := present() - LIFETIME - 1)):
        with store.writing_by_tags([tag]):
            if periods := store.fingerprint_periods(1, oldest, tag).get(tag):
                store.save_fingerprints(tag, Change(dropped=periods))
                if key := store.guard_key(tag):
                    store.put_guard_key(tag, _advanced(key, oldest + 1))
    if found:
        store.purge(wait=False)


def drop(store: Store, tag: str, *, runs: bool = False, cut_off: bool = False, before: int = _LAST) -> Change:
    """Destroy a user's key, and clean the annexes, by a signed entry. Apply the change in the same transaction.

    With `runs`, what recognises imported rows and resent history goes too. `cut_off` asks for a CUTOFF even if no
    MIXED one is dropped. Those from entry `before` of the log on are spared.
    """
    periods = store.fingerprint_periods(CUTOFF if runs else MIXED, _LAST, tag).get(tag, [])
    if not (periods or cut_off) and store.guard_key(tag) is None:
        return Change()
    annexes, spared = {}, list[str]()
    for entry in log.entries(store, "block", tag) if MIXED in periods or RUNS in periods else ():
        annex = store.annex(entry["sequence"]) if tag in entry["users"] else None
        if annex and entry_hash(annex) == entry["annex"] and (portion := read_annex(annex).get(tag)):
            if entry["sequence"] >= before:
                spared += portion.fingerprints
            elif portion.fingerprints or (runs and portion.runs):
                annexes[entry["annex"]] = entry_hash(ids_alone(annex))
    cutoff = inputs.now() if cut_off or (MIXED in periods and not runs) else None
    fields = {"users": [tag], "runs": runs, "cutoff": cutoff and str(cutoff), "annexes": annexes}
    log.append(store, "clean", fields)
    return carry_out(store, fields, spared)


def carry_out(store: Store, entry: dict[str, Any], spared: Sequence[str] = ()) -> Change:
    """What an entry that `drop` signed does to a store, which may be one restored from before it."""
    [tag] = entry["users"]
    store.put_guard_key(tag, None)
    for block in log.entries(store, "block", tag) if entry["annexes"] else ():
        if block["annex"] in entry["annexes"] and (annex := store.annex(block["sequence"])):
            store.put_annex(block["sequence"], ids_alone(annex))
    periods = store.fingerprint_periods(CUTOFF if entry["runs"] else MIXED, _LAST, tag).get(tag, [])
    cutoff = [Fingerprint(int(entry["cutoff"]).to_bytes(8), CUTOFF)] if entry["cutoff"] else []
    return Change(dropped=periods, fingerprints=[*cutoff, *from_hex(spared, MIXED)])


def from_hex(digests: Iterable[str], period: int) -> list[Fingerprint]:
    return [Fingerprint(bytes.fromhex(digest), period) for digest in digests]


def clean_format_1(store: Store) -> bool:
    """Once: drop what format 1 kept of the users whom it forgot whole. True if there was anything to look at."""
    if store.setting(_CLEANED) or not store.fingerprint_periods(MIXED, MIXED):
        return False
    with store.writing():
        whole = {
            e["users"][0]: e["sequence"] for e in log.entries(store, "block") if e["selector"] == Selector.EVERYTHING
        }
        for tag in whole.keys() & store.fingerprint_periods(MIXED, MIXED).keys():
            store.save_fingerprints(tag, drop(store, tag, before=whole[tag] + 1))
        store.set_setting(_CLEANED, "yes")
    return True
