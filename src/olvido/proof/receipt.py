"""A receipt: the signed entry of the audit log that reports a forget."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import rfc8785

from olvido.errors import InputError
from olvido.places import Finding
from olvido.proof.signers import read_signers, signed_by
from olvido.proof.signing import as_signed
from olvido.reasons import Kept, Outcome
from olvido.store.rows import LogRow

MAX_RECEIPT = 1_000_000
_FIELDS = {
    "id": str,
    "job": str,
    "status": str,
    "sequence": int,
    "matched": int,
    "counts": dict,
    "places": dict,
    "time": str,
}


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a forget did and checked in each place. It holds no text, query or user id.

    Attributes:
        entry: The signed entry of the audit log, as JSON values.
        signature: The Ed25519 signature of that entry's canonical JSON, in hex.
        similar_users: If there was no such user, those whose ids are close to the one given. Only the receipt that
            `forget` returns has them: they are neither signed nor stored.
    """

    entry: Mapping[str, Any]
    signature: str
    similar_users: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def outcome(self) -> Outcome:
        """What came of it: `erased`, `partly_kept`, `nothing_found`, `no_such_user` or `pending`."""
        if "outcome" in self.entry:
            return Outcome(self.entry["outcome"])
        # It was signed before receipts had one.
        return Outcome.PENDING if self.status == "pending" else outcome_of(self.matched, self.kept, known=True)

    @property
    def kept(self) -> Mapping[str, int]:
        """How much is still stored, by reason: `hold`, `related`, `inferred_version`, `damaged` and `review`."""
        return dict(self.entry.get("kept") or {Kept.HOLD: self.counts.get("held", 0)})

    @property
    def selection(self) -> Mapping[str, Any]:
        """How the text was chosen, which can be wrong: the `reader`, its `notes`, and a count by `reasons`."""
        return dict(self.entry.get("selection", {}))

    @property
    def follows(self) -> str | None:
        """The id of the earlier receipt whose erasure this one carries on, if there is one."""
        return self.entry.get("follows")

    @property
    def reference(self) -> str | None:
        """The ticket that the forget was given, by which it joins a privacy request."""
        return self.entry.get("reference")

    @property
    def id(self) -> str:
        """This receipt's own id."""
        return str(self.entry["id"])

    @property
    def job_id(self) -> str:
        """Shared by a pending receipt and the one that later completes it."""
        return str(self.entry["job"])

    @property
    def status(self) -> str:
        """`complete`, or `pending` if any place is."""
        return str(self.entry["status"])

    @property
    def matched(self) -> int:
        """How many clauses and metadata entries the selector itself matched."""
        return int(self.entry["matched"])

    @property
    def counts(self) -> Mapping[str, int]:
        """What it affected, by name, such as `clauses`, `messages_erased`, `derived_erased` and `replies_kept`."""
        return dict(self.entry["counts"])

    @property
    def redo(self) -> tuple[str, ...]:
        """The ids of the caller's derived records that went while other sources of theirs remain."""
        return tuple(self.entry.get("redo", ()))

    @property
    def places(self) -> Mapping[str, Finding]:
        """What the check found in each place, by the place's name."""
        return {name: Finding(**finding) for name, finding in self.entry["places"].items()}

    def verify(self, public_key: str) -> bool:
        """Whether the holder of this key signed it.

        Args:
            public_key: The store's key, as PEM. Get it apart from the receipt.
        """
        signers = read_signers(public_key)
        try:
            return signed_by(signers, LogRow(self.entry["sequence"], as_signed(self.entry), self.signature))
        except (rfc8785.CanonicalizationError, RecursionError, KeyError, TypeError, ValueError):
            return False

    def to_dict(self) -> dict[str, Any]:
        """The entry with its `signature`, as JSON values."""
        first = {name: self.entry[name] for name in ("outcome", "kept") if name in self.entry}
        return {**first, **self.entry, "signature": self.signature}

    def to_json(self) -> str:
        """The receipt as JSON text, to keep or to hand over."""
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Receipt":
        """Read a receipt. This checks its shape, and `verify` its signature.

        Args:
            text: What `to_json` returned, or `olvido forget --json` printed.
        """
        if len(text) > MAX_RECEIPT:
            raise InputError(f"That is not a receipt: the limit is {MAX_RECEIPT:,} bytes.")
        try:
            entry = parsed_json(text)
            receipt = cls(entry, entry.pop("signature"))
            typed = all(isinstance(entry[name], kind) for name, kind in _FIELDS.items())
            if typed and isinstance(receipt.signature, str) and entry["event"] == "receipt" and _is_whole(receipt):
                return receipt
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            pass
        raise InputError("That is not a receipt. Pass the JSON that `olvido forget --json` printed.")


def outcome_of(matched: int, kept: Mapping[str, int], *, known: bool) -> Outcome:
    """Once every place has been cleaned. `known` is false if the user named has nothing in the store."""
    if matched:
        return Outcome.PARTLY_KEPT if any(kept.values()) else Outcome.ERASED
    return Outcome.NOTHING_FOUND if known else Outcome.NO_SUCH_USER


def _is_whole(receipt: Receipt) -> bool:
    """So that whatever shows a receipt can rely on its shape, before its signature has been checked."""
    parts = [(found.status, found.detail, found.figures) for found in receipt.places.values()]
    return (
        {tuple(map(type, part)) for part in parts} == {(str, str, dict)}
        and all(type(count) is int for count in receipt.counts.values())
        and all(type(id) is str for id in receipt.redo)
        and receipt.outcome in Outcome
        and all(Kept(why) and type(count) is int for why, count in receipt.kept.items())
        and all(type(count) is int for count in receipt.selection.get("reasons", {}).values())
        and all(type(note) is str for note in receipt.selection.get("notes", ()))
    )


def parsed_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a key given twice, a reader could see one value while the other is the one verified."""
    if any(times > 1 for times in Counter(name for name, _ in pairs).values()):
        raise ValueError
    return dict(pairs)
