"""What an outsider needs to check, with no store, that the log has a receipt and has only grown."""

import base64
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import rfc8785

from olvido.errors import InputError, StoreError
from olvido.proof import merkle
from olvido.proof.checkpoint import Checkpoint, is_signed_by, origin_of, signed
from olvido.proof.log import Verification, disagreement
from olvido.proof.receipt import MAX_RECEIPT, Receipt, parsed_json
from olvido.proof.signers import Signer, chain, read_signers, rotations_of, signed_by, signing_key, trusted
from olvido.proof.signing import as_signed
from olvido.store.protocol import Store
from olvido.store.rows import LogRow

FORMAT = 1
MAX_PROOF = 2 * MAX_RECEIPT


@dataclass(frozen=True, slots=True)
class Proof:
    """That the log has a receipt, that it has only grown since an earlier checkpoint, or both.

    Attributes:
        checkpoint: The log as it was when the proof was made. Keep it for the next.
        receipt: The receipt that it is for, if any.
        inclusion: The hashes that lead from that receipt to the checkpoint's root.
        since: The size of the earlier checkpoint that it is for, if any.
        consistency: The hashes that lead from that one's root to this one's.
        rotations: The entries by which the signing key has changed.
    """

    checkpoint: Checkpoint
    receipt: Receipt | None = None
    inclusion: tuple[bytes, ...] = ()
    since: int | None = None
    consistency: tuple[bytes, ...] = ()
    rotations: tuple[LogRow, ...] = ()

    def verify(self, public_key: str, *, since: Checkpoint | None = None) -> Verification:
        """Check it. No store is needed.

        Args:
            public_key: The store's key, as PEM, from before or after any rotation. Get it apart from the proof.
            since: The earlier checkpoint, as you kept it. Without it, nothing is known of the log's past.
        """
        signers = trusted(read_signers(public_key), self.rotations)
        return Verification(self.checkpoint.size, tuple(self._problems(signers, since)))

    def _problems(self, signers: Sequence[Signer], since: Checkpoint | None) -> Iterator[str]:
        size, root = self.checkpoint.size, self.checkpoint.root
        if not is_signed_by(self.checkpoint, signers[-1:]):
            yield "The proof's checkpoint was changed, or not signed with this key."
        if self.rotations and len(chain(self.rotations)) != len(self.rotations) + 1:
            yield "A change of key in the proof does not follow from the one before."
        if self.receipt:
            row = _row(self.receipt.to_dict())
            if not signed_by(signers, row):
                yield "The receipt was changed, or not signed with this key."
            elif not merkle.is_included(row.entry.encode(), row.sequence - 1, size, root, self.inclusion):
                yield "The proof does not show that the log has this receipt."
        if since:
            fits = merkle.is_consistent(
                since.size, since.root, size, root, self.consistency * (since.size == self.since)
            )
            if self.since != since.size < size:
                yield f"The proof was not made for this checkpoint. Ask for one since entry {since.size}."
            elif problem := disagreement(since, signers, self.checkpoint.origin, size, fits):
                yield problem

    def to_dict(self) -> dict[str, Any]:
        """The proof as JSON values."""
        return {
            "olvido": "proof",
            "format": FORMAT,
            "checkpoint": self.checkpoint.text,
            "receipt": self.receipt and self.receipt.to_dict(),
            "inclusion": [base64.b64encode(node).decode() for node in self.inclusion],
            "since": self.since,
            "consistency": [base64.b64encode(node).decode() for node in self.consistency],
            "rotations": [json.loads(row.entry) | {"signature": row.signature} for row in self.rotations],
        }

    def to_json(self) -> str:
        """The proof as JSON text, to hand over."""
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Proof":
        """Read a proof. This checks its shape, and `verify` the rest.

        Args:
            text: What `to_json` returned, or `olvido prove` printed.
        """
        if len(text) > MAX_PROOF:
            raise InputError(f"That is not a proof: the limit is {MAX_PROOF:,} bytes.")
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError, rfc8785.CanonicalizationError):
            found = parsed_json(text)
            if (found["olvido"], found["format"]) == ("proof", FORMAT) and type(found["since"] or 0) is int:
                return cls(
                    Checkpoint.from_text(found["checkpoint"]),
                    Receipt.from_json(json.dumps(receipt)) if (receipt := found["receipt"]) and _row(receipt) else None,
                    _hashes(found["inclusion"]),
                    found["since"],
                    _hashes(found["consistency"]),
                    tuple(map(_row, found["rotations"])),
                )
        raise InputError("That is not a proof that this Olvido reads. Pass the JSON that `olvido prove` printed.")


def _row(fields: dict[str, Any]) -> LogRow:
    entry = {name: value for name, value in fields.items() if name != "signature"}
    return LogRow(int(fields["sequence"]), as_signed(entry), str(fields["signature"]))


def _hashes(listed: list[str]) -> tuple[bytes, ...]:
    found = tuple(base64.b64decode(node, validate=True) for node in listed)
    if any(len(node) != merkle.SIZE for node in found):
        raise ValueError
    return found


class Prover:
    """Keeps the log's tree in RAM, at 64 bytes an entry, and adds what is new. Nothing of it is stored."""

    def __init__(self, store: Store) -> None:
        self._store, self._tree, self._lock = store, merkle.Tree(), threading.Lock()

    def _catch_up(self) -> None:
        size = len(self._tree)
        last = next(self._store.log(size - 1), None)
        # The database may have been put back.
        if size and (last is None or merkle.leaf_hash(last.entry.encode()) != self._tree.root(size, size - 1)):
            self._tree = merkle.Tree()
        for row in self._store.log(len(self._tree)):
            if row.sequence != len(self._tree) + 1:
                raise StoreError(f"Entry {len(self._tree) + 1} of the log is missing. Run `olvido verify`.")
            self._tree.append(row.entry.encode())

    def prove(self, receipt: Receipt | None = None, since: Checkpoint | None = None) -> Proof:
        store = self._store
        with self._lock:
            # The bulk of it is read with no transaction held open, which would hold up a forget's purge.
            self._catch_up()
            with store.reading():
                self._catch_up()
                key, rotations = signing_key(store), tuple(rotations_of(store))
            tree, size = self._tree, len(self._tree)
            checkpoint = signed(origin_of(store.keys.signing.public_key()), size, tree.root(size), key)
            index = receipt.entry["sequence"] - 1 if receipt else 0
            proof = Proof(
                checkpoint,
                receipt,
                tuple(tree.inclusion(index, size)) if receipt and 0 <= index < size else (),
                since.size if since else None,
                tuple(tree.consistency(since.size, size)) if since and since.size <= size else (),
                rotations,
            )
        if problems := proof.verify(store.keys.public_key, since=since).problems:
            raise InputError(f"That cannot be proved. {problems[0]}")
        return proof
