"""An `Erasure` at rest, under a key of its own. Destroying the key ends the last copy of the erased text."""

import base64
import json
import secrets
from dataclasses import asdict

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido.places import Erasure

_NONCE = 12


def seal(erasure: Erasure) -> tuple[bytes, bytes]:
    """The ciphertext and its new key."""
    key, nonce = AESGCM.generate_key(256), secrets.token_bytes(_NONCE)
    plain = json.dumps(asdict(erasure), default=lambda vector: base64.b64encode(vector).decode())
    return nonce + AESGCM(key).encrypt(nonce, plain.encode(), erasure.job_id.encode()), key


def unseal(job_id: str, sealed: bytes, key: bytes | None) -> Erasure | None:
    """None if the key is lost, as it is in a restored copy."""
    try:
        fields = json.loads(AESGCM(key or b"").decrypt(sealed[:_NONCE], sealed[_NONCE:], job_id.encode()))
    except (InvalidTag, ValueError):
        return None
    return Erasure(
        job_id=job_id,
        user_ids=tuple(fields["user_ids"]),
        ids=tuple(fields["ids"]),
        texts=tuple(fields["texts"]),
        vectors=tuple(map(base64.b64decode, fields["vectors"])),
        caches=tuple(fields["caches"]),
        examples={line: tuple(map(tuple, pairs)) for line, pairs in fields["examples"].items()},
        scan=fields["scan"],
    )
