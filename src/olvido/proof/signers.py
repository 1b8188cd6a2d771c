"""Which key signs which entries of the log. A `rotate` entry, signed by the old key, hands over to the next."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from olvido.errors import StoreError
from olvido.proof.signing import is_signed, read_public_key
from olvido.store import log_index
from olvido.store.keys import as_pem, key_id
from olvido.store.protocol import Store
from olvido.store.rows import LogRow

ROTATE = "rotate"
_BLOCK = re.compile(r"Signs entries (\d{1,18}) to (?:(\d{1,18})|now)\s+(-----BEGIN [^-]+-----[^-]+-----END [^-]+-----)")


class Signer(NamedTuple):
    """`last` is None while the key is in use."""

    key: Ed25519PublicKey
    first: int = 1
    last: int | None = None

    def covers(self, sequence: int) -> bool:
        return self.first <= sequence <= (self.last or sequence)


def read_signers(pem: str) -> list[Signer]:
    """Oldest first."""
    # Without its ranges a file counts for its first key alone, or a retired one would be good for everything.
    blocks = (_BLOCK.findall(pem) if isinstance(pem, str) else None) or [("", "", pem)]
    found = (Signer(read_public_key(block), int(first or 1), int(last or 0) or None) for first, last, block in blocks)
    return sorted(found, key=lambda signer: signer.first)


def write_signers(signers: Sequence[Signer]) -> str:
    """Newest first, which is the one that other programs read. They skip the lines between."""
    if len(signers) == 1:
        return as_pem(signers[0].key)
    return "".join(f"Signs entries {s.first} to {s.last or 'now'}\n{as_pem(s.key)}" for s in reversed(signers))


def signed_by(signers: Iterable[Signer], row: LogRow) -> bool:
    return any(signer.covers(row.sequence) and is_signed(row.entry, row.signature, signer.key) for signer in signers)


def handover(previous: str | None, retired: str, key: str) -> str:
    """What the new key signs, so that nobody can name a key as their successor without having it."""
    return f"olvido rotate\n{previous or ''}\n{retired}\n{key}\n"


def _key(raw: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(raw))


def successor(entry: Mapping[str, Any], key: Ed25519PublicKey) -> Ed25519PublicKey:
    """The key that signs the next entry, after one that `key` has signed."""
    with suppress(KeyError, ValueError, TypeError):
        if entry["event"] == ROTATE and _key(entry["retired"]) == key:
            new, said = _key(entry["key"]), handover(entry["previous"], entry["retired"], entry["key"])
            return new if is_signed(said, entry["accepted"], new) else key
    return key


def chain(rotations: Sequence[LogRow], first: Ed25519PublicKey | None = None) -> list[Signer]:
    """From the `first` key, or else from the one that the first rotation retires. Those that do not follow are left."""
    found = [Signer(first)] if first else []
    for row in rotations:
        with suppress(KeyError, ValueError, TypeError):
            entry = json.loads(row.entry)
            old = found[-1] if found else Signer(_key(entry["retired"]))
            if signed_by([old], row) and (new := successor(entry, old.key)) != old.key:
                found[-1:] = old._replace(last=entry["sequence"]), Signer(new, entry["sequence"] + 1)
    return found


def trusted(given: Sequence[Signer], rotations: Sequence[LogRow]) -> list[Signer]:
    """The whole chain, if every key that the verifier holds is in it. Otherwise only those."""
    found = chain(rotations)
    return found if all(any(held.key == signer.key for signer in found) for held in given) else list(given)


def rotations_of(store: Store) -> list[LogRow]:
    return [row for row in store.log_about(log_index.event(ROTATE)) if f'"event":"{ROTATE}"' in row.entry]


def signers_of(store: Store) -> list[Signer]:
    return chain(rotations_of(store), store.keys.signing.public_key())


def signing_key(store: Store) -> Ed25519PrivateKey:
    """The one in use."""
    *earlier, present = signers_of(store)
    key = store.later_key(key_id(present.key)) if earlier else store.keys.signing
    if key is None or key.public_key() != present.key:
        raise StoreError(
            f"The signing key {key_id(present.key)}, which the log was rotated to, is missing. "
            "`olvido doctor --fix` gets it back from the journal. A sealed store needs its latest keyring."
        )
    return key
