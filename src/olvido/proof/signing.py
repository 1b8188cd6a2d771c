"""Ed25519 signatures over canonical JSON (RFC 8785)."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from olvido.errors import InputError

_OTHER_NUMBER = re.compile(r"[:,\[]-?(?:\d{16}|\d+[.eE])")


def canonical_json(entry: Mapping[str, Any]) -> str:
    return rfc8785.dumps(dict(entry)).decode()


def as_signed(entry: Mapping[str, Any]) -> str:
    """`canonical_json` of an entry that was read back. A large float was written with no point, and read as an int."""
    return canonical_json(
        json.loads(json.dumps(dict(entry)), parse_int=lambda n: int(n) if abs(float(n)) < 2**53 else float(n))
    )


def canonical_entry(entry: Mapping[str, Any]) -> str:
    """`canonical_json`, by the standard library where plain JSON is the same: in ASCII, with only small whole numbers.

    Every key must be a string.
    """
    with suppress(ValueError):
        text = json.dumps(entry, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        if text.isascii() and not _OTHER_NUMBER.search(text):
            return text
    return canonical_json(entry)


def entry_hash(entry: str) -> str:
    return hashlib.sha256(entry.encode()).hexdigest()


def read_public_key(pem: str) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(pem.encode())
    except (ValueError, AttributeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError("That is not an Ed25519 public key in PEM form. `olvido key` prints a store's key.")
    return key


def is_signed(entry: str, signature: str, key: Ed25519PublicKey) -> bool:
    try:
        key.verify(bytes.fromhex(signature), entry.encode())
    except (InvalidSignature, ValueError):
        return False
    return True
