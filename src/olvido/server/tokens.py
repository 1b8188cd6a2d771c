"""Bearer tokens. The store keeps a hash of each, and of the user that it is bound to only a keyed fingerprint."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.admin.revocations import TOKENS, revoke
from olvido.store.protocol import Store

SCOPES = ("read", "write", "erase")
"""Those for a store's data, which a server's first token has."""
ADMIN = "admin"
_NONCE = bytes(12)
"""Each key is used once."""


@dataclass(frozen=True, slots=True)
class Token:
    """`user` is the tag of the one user whom it may act on, or None for all."""

    id: str
    scopes: tuple[str, ...]
    user: str | None
    created: str


@dataclass(frozen=True, slots=True)
class Shown(Token):
    """A token as a caller shows it. Its secret carries its user's id, encrypted, so that the store need not."""

    user_id: str | None = field(repr=False)


class Tokens:
    """Read from the store at every use, so that a revocation holds at once in every process."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def _by_hash(self) -> dict[str, Token]:
        stored = json.loads(self._store.setting(TOKENS) or "{}")
        return {digest: Token(**fields | {"scopes": tuple(fields["scopes"])}) for digest, fields in stored.items()}

    def _keep(self, tokens: dict[str, Token]) -> None:
        self._store.set_setting(TOKENS, json.dumps({digest: asdict(token) for digest, token in tokens.items()}))

    def all(self) -> list[Token]:
        return list(self._by_hash().values())

    def _cipher(self, random: str) -> AESGCM:
        return AESGCM(self._store.keys.fingerprint("token's user", random))

    def find(self, secret: str) -> Token | None:
        return self._by_hash().get(hashlib.sha256(secret.encode()).hexdigest())

    def shown(self, secret: str) -> Shown | None:
        if (token := self.find(secret)) is None:
            return None
        random, _, sealed = secret.partition(".")
        user_id = self._cipher(random).decrypt(_NONCE, bytes.fromhex(sealed), None).decode() if sealed else None
        return Shown(token.id, token.scopes, token.user, token.created, user_id)

    def create(self, scopes: Iterable[str], user_id: str | None = None) -> tuple[Token, str]:
        """The token and its secret, which cannot be read again."""
        known = (*SCOPES, ADMIN)
        if not (wanted := set(scopes)) or not wanted <= set(known):
            raise InputError(f"A token needs one or more of the scopes {', '.join(known)}.")
        if ADMIN in wanted and user_id is not None:
            raise InputError("The scope admin is over the whole store, so a token for one user cannot have it.")
        user = None if user_id is None else self._store.keys.user_tag(inputs.name(user_id, "The user"))
        created = inputs.moment(inputs.now()).isoformat(timespec="seconds")
        token = Token(secrets.token_hex(6), tuple(scope for scope in known if scope in wanted), user, created)
        secret = f"olv_{secrets.token_urlsafe(32)}"
        if user_id is not None:
            secret += "." + self._cipher(secret).encrypt(_NONCE, user_id.encode(), None).hex()
        with self._store.writing():
            self._keep(self._by_hash() | {hashlib.sha256(secret.encode()).hexdigest(): token})
        return token, secret

    def revoke(self, id: str) -> None:
        revoke(self._store, id)
