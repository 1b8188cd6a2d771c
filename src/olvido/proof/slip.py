"""A slip: the secret by which the person who made a request, and nobody else, can tell that a receipt is theirs."""

import hmac
import json
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.proof.log import Verification
from olvido.proof.proofs import Proof
from olvido.proof.receipt import Receipt, parsed_json
from olvido.proof.signers import read_signers
from olvido.proof.signing import canonical_json
from olvido.store.protocol import Store

FORMAT = 1
MAX_SLIP = 100_000
ANOTHERS = "That reference is another user's request, so nothing was done. Check the user and the reference."


class Details(NamedTuple):
    """What an open request keeps of the person."""

    user_id: str | None
    wording: str | None
    secret: str

    @classmethod
    def new(cls, user_id: str | None, wording: str | None) -> "Details":
        return cls(user_id, wording, secrets.token_hex(32))

    def to_bytes(self) -> bytes:
        return json.dumps(self, ensure_ascii=False).encode()


def details_of(store: Store, id: str) -> Details | None:
    """None if the request is closed, or its row is damaged."""
    with suppress(ValueError, TypeError):
        return Details(*json.loads(store.requests.details(id) or b""))
    return None


def _keyed(secret: str, text: str) -> str:
    return hmac.digest(bytes.fromhex(secret), text.encode(), "sha256").hex()


def wording_digest(secret: str, wording: str | None) -> str:
    """A copy from a sent mail has its lines broken elsewhere."""
    words = regex.findall(r"\P{White_Space}+", unicodedata.normalize("NFC", wording or ""))
    return _keyed(secret, "wording\n" + " ".join(words))


def _commitment(secret: str, kind: str, reference: str, user_id: str | None, wording: str) -> str:
    return _keyed(
        secret, canonical_json({"kind": kind, "reference": reference, "user_id": user_id, "wording": wording})
    )


def requester(store: Store, reference: str | None, user_id: str | None) -> str | None:
    """What a receipt has of the open request that it joins. Raises if that is another user's."""
    if not (reference and (row := store.requests.find(reference))) or row.closed:
        return None
    if user_id is not None and row.tag not in ("", store.keys.user_tag(user_id)):
        raise InputError(ANOTHERS)
    if (details := details_of(store, row.id)) is None:
        return None
    digest = wording_digest(details.secret, details.wording)
    return _commitment(details.secret, row.kind, row.reference, details.user_id, digest)


@dataclass(frozen=True, slots=True)
class Slip:
    """For the person who made a request. It has neither their id nor their words.

    Attributes:
        reference: The request's.
        kind: The request's.
        wording: A hash of its wording, keyed with the secret.
        secret: Random, in hex. The store destroys its own copy when the request is closed.
        public_key: The store's key when the slip was made, as PEM.
    """

    reference: str
    kind: str
    wording: str = field(repr=False)
    secret: str = field(repr=False)
    public_key: str = field(repr=False)

    def check(
        self,
        receipt: Receipt | Proof,
        *,
        user_id: str | None = None,
        wording: str | None = None,
        public_key: str | None = None,
    ) -> Verification:
        """Check that a receipt is signed, and is about this person and this request. No store is needed.

        Args:
            receipt: The receipt, or a proof of it, which also shows that the log has it.
            user_id: The person's own id. Leave it out if the request named no user.
            wording: What they asked for. If given, it must be what the request was opened with.
            public_key: The store's key as PEM, in place of the slip's own copy.
        """
        key, user_id = public_key or self.public_key, inputs.optional_name(user_id, "user_id")
        if not isinstance(own := receipt.receipt if isinstance(receipt, Proof) else receipt, Receipt):
            raise InputError("A slip is checked against a receipt, or against a proof that was made for one.")
        if isinstance(receipt, Proof):
            found = receipt.verify(key)
        else:
            unsigned = "The receipt was changed, or not signed with this key. If the key was rotated, ask for a proof."
            found = Verification(0, () if own.verify(key) else (unsigned,))
        return Verification(found.entries, (*found.problems, *self._problems(own, user_id, wording)))

    def _problems(self, receipt: Receipt, user_id: str | None, wording: str | None) -> Iterator[str]:
        if receipt.reference != self.reference:
            yield "The receipt is of another request: its reference is not the slip's."
        elif receipt.entry.get("requester") != _commitment(
            self.secret, self.kind, self.reference, user_id, self.wording
        ):
            yield "The receipt is not about this user and this slip. Check the id, and that the slip is the latest."
        if (
            wording is not None
            and wording_digest(self.secret, wording and inputs.text(wording, "wording")) != self.wording
        ):
            yield "The request was opened with another wording."

    def to_dict(self) -> dict[str, Any]:
        """The slip as JSON values."""
        return {"olvido": "slip", "format": FORMAT, **asdict(self)}

    def to_json(self) -> str:
        """The slip as JSON text, to hand to the person and to nobody else."""
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Slip":
        """Read a slip.

        Args:
            text: What `to_json` returned, or `olvido requests slip` printed.
        """
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            found = parsed_json(text) if len(text) <= MAX_SLIP else {}
            if (found.pop("olvido"), found.pop("format")) == ("slip", FORMAT):
                slip = cls(**{name: inputs.text(value, "Each field of a slip") for name, value in found.items()})
                if len(bytes.fromhex(slip.secret)) == 32 and read_signers(slip.public_key):
                    return slip
        raise InputError(
            "That is not a slip that this Olvido reads. Pass the JSON that came with the request's answer."
        )
