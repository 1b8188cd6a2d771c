"""A store's two secrets: one signs, the other keys every fingerprint."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from olvido.errors import StoreError
from olvido.store.files import private_folder, write_private

FILES = _SIGNING, _FINGERPRINT = "signing.pem", "fingerprint.key"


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
        """The key that verifies receipts, as PEM."""
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        return self.signing.public_key().public_bytes(serialization.Encoding.PEM, form).decode()

    def fingerprint(self, *parts: str) -> bytes:
        return keyed_hash(self.secret, parts)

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
