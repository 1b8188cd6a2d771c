"""Revoking a bearer token is on the signed log and in the journal, so that no restore brings the token back."""

import json
from collections.abc import Mapping
from typing import Any

from olvido.errors import InputError, StoreError
from olvido.proof import log
from olvido.proof.journal import journal_of
from olvido.store.protocol import Store
from olvido.store.rows import LogRow

TOKENS = "tokens"
"""The setting with the fields of each token, by the hash of its secret."""
EVENT = "revoke"


def _tokens(store: Store) -> dict[str, dict[str, Any]]:
    return dict(json.loads(store.setting(TOKENS) or "{}"))


def token_ids(store: Store) -> tuple[str, ...]:
    return tuple(token["id"] for token in _tokens(store).values())


def is_one(row: LogRow) -> bool:
    """Entries are canonical JSON, so even one that was tampered with can be told without parsing it."""
    return f'"event":"{EVENT}"' in row.entry


def revoke(store: Store, id: str) -> None:
    with store.writing():
        if id not in (ids := token_ids(store)):
            raise InputError("There is no token with that id. `olvido token list` shows them.")
        # The first release logged no revocation. Naming the tokens that remain accounts for those too.
        row = log.sign(store, EVENT, {"token": id, "remaining": [other for other in ids if other != id]})
        apply(store, json.loads(row.entry))
    if journal := journal_of(store, None, remember=False):
        try:
            journal.sync()
        except StoreError as error:
            if journal.needed:
                raise StoreError(
                    f"The token is revoked, but a restore would bring it back. {error} Then run `olvido doctor --fix`."
                ) from None


def apply(store: Store, entry: Mapping[str, Any]) -> None:
    """Inside a transaction. A store that was put back may have made tokens since, which the entry knows nothing of."""
    kept = {
        digest: token
        for digest, token in _tokens(store).items()
        if token["id"] != entry["token"] and (token["id"] in entry["remaining"] or token["created"] >= entry["time"])
    }
    store.set_setting(TOKENS, json.dumps(kept))
