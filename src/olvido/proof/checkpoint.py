"""A checkpoint: the size and the Merkle root of the log, as a signed note in the format of c2sp.org/signed-note."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from olvido.errors import InputError
from olvido.proof import timestamps
from olvido.proof.signers import Signer, read_signers
from olvido.proof.signing import is_signed
from olvido.store.keys import key_id

MAX_CHECKPOINT = 100_000
_ED25519 = b"\x01"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_NOTE = re.compile(
    rf"(?P<body>(?P<origin>[^\s+]+)\n(?P<size>0|[1-9][0-9]{{0,17}})\n(?P<root>[A-Za-z0-9+/]{{43}}=)\n(?:.+\n)*)"
    rf"\n(?P<signatures>(?:— \S+ {_BASE64}\n)+)"
)


def origin_of(first: Ed25519PublicKey) -> str:
    """The log's name, and that of its keys. It stays when they change."""
    return f"olvido/{key_id(first)}"


def _hint(origin: str, key: Ed25519PublicKey) -> bytes:
    return hashlib.sha256(f"{origin}\n".encode() + _ED25519 + key.public_bytes_raw()).digest()[:4]


def verifier_key(origin: str, key: Ed25519PublicKey) -> str:
    """A public key as witnesses and other readers of signed notes take it."""
    return f"{origin}+{_hint(origin, key).hex()}+{base64.b64encode(_ED25519 + key.public_bytes_raw()).decode()}"


def signed(origin: str, size: int, root: bytes, key: Ed25519PrivateKey) -> "Checkpoint":
    body = f"{origin}\n{size}\n{base64.b64encode(root).decode()}\n"
    signature = base64.b64encode(_hint(origin, key.public_key()) + key.sign(body.encode())).decode()
    return Checkpoint.from_text(f"{body}\n— {origin} {signature}\n")


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The operator's signed word for what the whole log was at one moment. Whoever keeps one can catch a later change.

    Attributes:
        text: The signed note, to keep or to hand over. Save it as UTF-8.
        origin: The name of the log.
        size: How many entries the log had.
        root: The root of the Merkle tree over them.
    """

    text: str
    origin: str
    size: int
    root: bytes

    @classmethod
    def from_text(cls, text: str) -> "Checkpoint":
        """Read a checkpoint. This checks its shape, and `verify` its signature.

        Args:
            text: Its `text`, or what `olvido checkpoint` printed.
        """
        if not isinstance(text, str) or len(text) > MAX_CHECKPOINT:
            raise InputError(f"That is not a checkpoint, which is a text of at most {MAX_CHECKPOINT:,} characters.")
        # Mail and editors change the ends of lines, and a note has no other place for a carriage return.
        if not (found := _NOTE.fullmatch(note := "\n".join(text.strip().splitlines()) + "\n")):
            raise InputError("That is not a checkpoint. Pass what `olvido checkpoint` printed, saved as UTF-8.")
        return cls(note, found["origin"], int(found["size"]), base64.b64decode(found["root"]))

    def verify(self, public_key: str) -> bool:
        """Whether the holder of this key signed it. Other signatures, such as a witness's, are passed over.

        Args:
            public_key: The store's key, as PEM. Get it apart from the checkpoint.
        """
        return is_signed_by(self, read_signers(public_key))

    def timestamp(self, authority: str) -> bytes:
        """Have an RFC 3161 authority attest when it existed. Returns the reply, which `openssl ts -verify` checks.

        Args:
            authority: Its URL. It is sent a hash of `text`, and nothing else.
        """
        return timestamps.stamp(self.text.encode(), authority)


def is_signed_by(checkpoint: Checkpoint, signers: Iterable[Signer]) -> bool:
    """By the key that was to sign the next entry."""
    body, _, lines = checkpoint.text.rpartition("\n\n")
    origin, named = checkpoint.origin, (line.split(" ")[1:] for line in lines.splitlines())
    signatures = [base64.b64decode(signature) for name, signature in named if name == origin]
    return any(
        signature[:4] == _hint(origin, signer.key) and is_signed(body + "\n", signature[4:].hex(), signer.key)
        for signer in signers
        if signer.covers(checkpoint.size + 1)
        for signature in signatures
    )
