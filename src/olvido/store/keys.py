"""A store's two first secrets: one signs until it is rotated, and the other keys every fingerprint."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido.errors import StoreError
from olvido.store.files import private_folder, write_private

FILES = _SIGNING, _FINGERPRINT = "signing.pem", "fingerprint.key"
_NONCE = 12


def as_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def encrypted(key: bytes, plain: bytes, label: str) -> bytes:
    nonce = secrets.token_bytes(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, plain, label.encode())


def decrypted(key: bytes | None, data: bytes, label: str) -> bytes | None:
    """None without the right key, or if the data or its label was changed."""
    try:
        return AESGCM(key or b"").decrypt(data[:_NONCE], data[_NONCE:], label.encode())
    except (InvalidTag, ValueError):
        return None


def keyed_hash(secret: bytes, parts: Iterable[str]) -> bytes:
    """Keyed BLAKE2b. Each part carries its length, so no two lists of parts read alike."""
    message = "".join(f"{len(part)}:{part}" for part in parts).encode()
    return hashlib.blake2b(message, key=secret, digest_size=16).digest()


@dataclass(frozen=True)
class Keys:
    signing: Ed25519PrivateKey = field(repr=False)
    secret: bytes = field(repr=False)

    @property
    def public_key(self) -> str:
        """The first key, as PEM. The log leads from it to any later ones."""
        return as_pem(self.signing.public_key())

    def fingerprint(self, *parts: str) -> bytes:
        return keyed_hash(self.secret, parts)

    def encrypt(self, plain: bytes, label: str) -> bytes:
        """For what whoever has the database or the journal, and not these keys, must neither read nor change."""
        return encrypted(self.fingerprint("cipher", label), plain, label)

    def decrypt(self, data: bytes, label: str) -> bytes | None:
        return decrypted(self.fingerprint("cipher", label), data, label)

    def user_tag(self, user_id: str) -> str:
        """What stands for a user in receipts and the log."""
        return self.fingerprint("user", user_id).hex()

    def thread_tag(self, thread: str) -> str:
        return self.fingerprint("thread", thread).hex()

    @cached_property
    def check(self) -> str:
        """Kept in the database, to notice keys that belong to another store."""
        return self.fingerprint("keys", self.public_key).hex()

    def to_bytes(self) -> bytes:
        return self.signing.private_bytes_raw() + self.secret

    @classmethod
    def from_bytes(cls, data: bytes) -> "Keys":
        return cls(Ed25519PrivateKey.from_private_bytes(data[:32]), data[32:])


def create_keys(folder: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    for name, content in ((_SIGNING, pem), (_FINGERPRINT, secrets.token_bytes(32))):
        if not (private_folder(folder) / name).exists():
            write_private(folder / name, content)


def read_keys(folder: Path) -> Keys:
    try:
        signing = serialization.load_pem_private_key((folder / _SIGNING).read_bytes(), password=None)
        secret = (folder / _FINGERPRINT).read_bytes()
        if isinstance(signing, Ed25519PrivateKey) and len(secret) == 32:
            return Keys(signing, secret)
    except (FileNotFoundError, ValueError):
        pass
    raise StoreError(f"The store's keys in {folder} are missing or damaged. Restore that folder from a backup.")
