"""The audit log. Each entry is signed and holds the hash of the one before."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from olvido.proof import merkle, signers
from olvido.proof.checkpoint import Checkpoint, is_signed_by, origin_of
from olvido.proof.receipt import Receipt
from olvido.proof.signing import as_signed, canonical_entry, entry_hash, is_signed
from olvido.store import log_index
from olvido.store.protocol import Store
from olvido.store.rows import LogRow

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Verification:
    """What `Memory.verify` found, or the check of a proof or a slip.

    Attributes:
        entries: How many entries the log has. It is 0 if no log or checkpoint was looked at.
        problems: A sentence for each fault.
        pending: How many forgets have not finished. They are no fault of the log.
    """

    entries: int
    problems: tuple[str, ...]
    pending: int = 0

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return not self.problems


def append(store: Store, event: str, fields: Mapping[str, Any], annex: str | None = None) -> None:
    """As `sign`, by the end of the caller's transaction. Writers take turns from then on, so it is put off."""
    store.at_the_end(lambda: sign(store, event, fields, annex))


def sign(store: Store, event: str, fields: Mapping[str, Any], annex: str | None = None) -> LogRow:
    """Sign an entry into the log, inside the caller's transaction. An annex is signed by its hash."""
    store.take_turn("log")
    head = store.log_head()
    sequence = head.sequence + 1 if head else 1
    entry = canonical_entry(
        {
            **fields,
            **({} if annex is None else {"annex": entry_hash(annex)}),
            "format": FORMAT,
            "event": event,
            "sequence": sequence,
            "previous": entry_hash(head.entry) if head else None,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
        }
    )
    row = LogRow(sequence, entry, signers.signing_key(store).sign(entry.encode()).hex())
    store.append_log(row, annex)
    return row


def remember(store: Store, event: str, fields: Mapping[str, Any], setting: str, value: str) -> None:
    """Change a setting on the log, so that a restore changes it too. Inside the caller's transaction."""
    store.set_setting(setting, value)
    append(store, event, {**fields, "settings": {setting: value}})


def rotate(store: Store) -> None:
    """Sign with a new key from the next entry on."""
    key = Ed25519PrivateKey.generate()
    with store.writing():
        retired, new = (each.public_key().public_bytes_raw().hex() for each in (signers.signing_key(store), key))
        head = store.log_head()
        accepted = key.sign(signers.handover(head and entry_hash(head.entry), retired, new).encode()).hex()
        store.put_later_key(key)
        sign(store, signers.ROTATE, {"retired": retired, "key": new, "accepted": accepted})


def with_reference(store: Store, reference: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Each entry with its signature."""
    found = ((_parsed(row), row.signature) for row in store.log_about(log_index.reference(reference)))
    return (pair for pair in found if pair[0].get("reference") == reference)


def entries(store: Store, event: str, tag: str | None = None) -> Iterator[dict[str, Any]]:
    """With a user's tag, most of those that are not about that user are left out."""
    return (
        entry for entry in map(_parsed, store.log_about(tag) if tag else store.log()) if entry.get("event") == event
    )


def receipts(store: Store, user_id: str | None, job_id: str | None = None) -> Iterator[Receipt]:
    tag = store.keys.user_tag(user_id) if user_id else None
    for row in store.log_about(job_id or tag or log_index.event("receipt")):
        entry = _parsed(row)
        if entry.get("event") == "receipt" and (not tag or tag in entry["users"]) and job_id in (None, entry["job"]):
            yield Receipt(entry, row.signature)


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which receipts. `id` is a receipt's or a job's. The days are in UTC, and both count."""

    tag: str | None = None
    id: str | None = None
    reference: str | None = None
    outcome: str | None = None
    since: date | None = None
    until: date | None = None

    def find(self, store: Store, *, after: int | None = None, newest_first: bool = False) -> Iterator[Receipt]:
        named = log_index.event("receipt"), self.tag, self.id, self.reference and log_index.reference(self.reference)
        names = [[name] for name in named if name]
        names += [[log_index.outcome(self.outcome), log_index.outcome(None)]] if self.outcome else []
        first, last = (self.since or date.min).isoformat(), (self.until or date.max).isoformat()
        days = (log_index.day(first), log_index.day(last)) if self.since or self.until else ()
        for row in store.log_under(names, days, after=after, back=newest_first):
            receipt = Receipt(entry := _parsed(row), row.signature)
            if (
                entry.get("event") == "receipt"
                and self.tag in (None, *entry["users"])
                and self.id in (None, receipt.id, receipt.job_id)
                and self.reference in (None, receipt.reference)
                and self.outcome in (None, receipt.outcome)
                and first <= entry["time"][:10] <= last
            ):
                yield receipt


def position(store: Store) -> int:
    head = store.log_head()
    return head.sequence if head else 0


def forgets_since(store: Store, after: int, user_id: str) -> bool:
    """Whether anyone has asked to forget something of this user's, even if nothing stored matched."""
    tag = store.keys.user_tag(user_id)
    return any(
        entry["event"] == "block"
        and entry["selector"] not in ("expired", "superseded")
        and (entry["all_users"] or tag in entry["users"])
        for entry in map(_parsed, store.log(after))
    )


def _parsed(row: LogRow) -> dict[str, Any]:
    try:
        entry = json.loads(row.entry)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def disagreement(earlier: Checkpoint, keys: Sequence[signers.Signer], origin: str, size: int, fits: bool) -> str:
    """What a checkpoint shows to be wrong with a log. `fits` is whether the log's first entries have its root."""
    if earlier.origin != origin:
        return "The checkpoint is of another log."
    if not is_signed_by(earlier, keys):
        return "The checkpoint was changed, or not signed with this log's key."
    if earlier.size > size:
        return f"The log was cut off: it ends at entry {size}, and the checkpoint has {earlier.size}."
    return (
        "" if fits else f"The log was rewritten or forked: its first {earlier.size} entries are not the checkpoint's."
    )


def verify(store: Store, held: Sequence[Receipt], public_key: str, earlier: Checkpoint | None = None) -> Verification:
    """Check the chain and its annexes, and that it reaches each receipt in `held`, which shows a cut-off tail."""
    given, tree = signers.read_signers(public_key), merkle.Tree()
    problems: list[str] = []
    hashes: dict[int, str] = {}
    last = 0
    annexes, replaced = dict[int, tuple[str | None, str | None]](), dict[str | None, str]()
    with store.reading():
        keys = signers.trusted(given, signers.rotations_of(store))
        key = keys[0].key
        for row in store.log():
            entry = _parsed(row)
            if earlier:
                tree.append(row.entry.encode())
            if row.sequence != last + 1:
                problems.append(f"Entry {last + 1} is missing: the next one is {row.sequence}.")
            if not is_signed(row.entry, row.signature, key):
                problems.append(f"Entry {row.sequence} was changed, or not signed with this key.")
            elif entry["sequence"] != row.sequence:
                problems.append(f"Entry {entry['sequence']} is out of order: it stands at {row.sequence}.")
            elif row.sequence == last + 1 and entry["previous"] != hashes.get(last):
                problems.append(f"Entry {row.sequence} does not follow from the entry before it.")
            else:
                annex = store.annex(row.sequence)
                annexes[row.sequence] = entry.get("annex"), annex and entry_hash(annex)
                replaced |= entry.get("annexes", {})
                key = signers.successor(entry, key)
            last = row.sequence
            hashes[last] = entry_hash(row.entry)
        revived, pending = store.revived(), len(store.job_ids())
    if key != keys[-1].key:
        problems.append("The log lacks the entry by which it changed to this key.")
    if earlier:
        fits = earlier.size <= len(tree) and tree.root(earlier.size) == earlier.root
        origin = origin_of(store.keys.signing.public_key())
        problems += filter(None, [disagreement(earlier, keys, origin, len(tree), fits)])
    for sequence, (signed, found) in annexes.items():
        if found != replaced.get(signed, signed):
            problems.append(f"The annex of entry {sequence}, which lists what it erased, was changed or is missing.")
    for receipt in held:
        sequence = receipt.entry["sequence"]
        if not receipt.verify(signers.write_signers(keys)):
            problems.append(f"The receipt for entry {sequence} was changed, or not signed with this key.")
        elif sequence > last:
            problems.append(f"The log was cut off: it ends at entry {last}, and a receipt is entry {sequence}.")
        elif hashes.get(sequence) != entry_hash(as_signed(receipt.entry)):
            problems.append(f"The log was rewritten: entry {sequence} is not the receipt that was issued.")
    if revived:
        problems.append(f"{revived} forgotten ids have rows in the store again.")
    return Verification(len(hashes), tuple(problems), pending)
