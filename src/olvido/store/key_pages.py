"""Each user's keys, in pages of the keyring, so that a call fetches a thousand.

A page is JSON. `keys` maps a key's id to the key, or to "" once it is destroyed: so a keyring that has lost a key is
never taken for one that was told to. `last` names the keys of the latest write, and the state of the database that
it began from. Pages change only by compare-and-swap, so a writer that has been overtaken cannot bring a key back.
"""

import base64
import json
import secrets
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from olvido.store.backend import Damaged
from olvido.store.keyring import Keyring

PAGE = 1024
ID_BYTES = 8
_CATCH_UPS = 50


class KeyName(NamedTuple):
    page: int
    id: str


class KeyPages:
    def __init__(self, keyring: Keyring, ring: str) -> None:
        self._keyring, self._ring = keyring, ring

    def _name(self, tag: str, page: int) -> str:
        return f"{self._ring}/users/{tag}/{page}"

    def _page(self, tag: str, page: int, least: int = 0) -> tuple[dict[str, Any], int]:
        value, revision = self._keyring.read(self._name(tag, page), least)
        return json.loads(value) if value else {"keys": {}, "last": {}}, revision

    def _write(self, tag: str, page: int, content: dict[str, Any], revision: int) -> bool:
        return self._keyring.write(self._name(tag, page), json.dumps(content, separators=(",", ":")), revision)

    def _having(self, tag: str, page: int, ids: set[str]) -> dict[str, str]:
        """A page's keys. If it lacks any of these it may be behind, so it is read again for as long as it moves on."""
        content, revision = self._page(tag, page)
        for _ in range(_CATCH_UPS):
            if ids <= content["keys"].keys():
                break
            before, (content, revision) = revision, self._page(tag, page, revision + 1)
            if revision <= before:
                break
        return dict(content["keys"])

    def fetch(self, tag: str, names: Iterable[KeyName]) -> dict[KeyName, bytes]:
        """A destroyed key is empty."""
        names = list(names)
        wanted: dict[int, set[str]] = {}
        for name in names:
            wanted.setdefault(name.page, set()).add(name.id)
        pages = {page: self._having(tag, page, ids) for page, ids in wanted.items()}
        if missing := sum(name.id not in pages[name.page] for name in names):
            raise Damaged(
                f"The keyring lacks {missing} keys that the database needs, and did not destroy them. "
                "It is older than the database: use the latest keyring."
            )
        return {name: base64.b64decode(pages[name.page][name.id]) for name in names}

    def on_page(self, tag: str, page: int) -> dict[KeyName, bytes]:
        return {KeyName(page, id): base64.b64decode(key) for id, key in self._page(tag, page)[0]["keys"].items()}

    def mint(
        self, tag: str, page: int, wanted: int, state: str, check_lock: Callable[[], object]
    ) -> tuple[dict[KeyName, bytes], int]:
        """New keys, from `page` on, and the first page that still has room. The caller has the write lock.

        `state` names the database and the user's version. A write that began from the same state never committed,
        and its ciphertext may lie in a WAL with no row to lead a forget to it. So its keys are destroyed here.
        """
        made: dict[KeyName, bytes] = {}
        while True:
            content, revision = self._page(tag, page)
            keys, last = content["keys"], content["last"]
            lost = last["ids"] if last.get("state") == state else []
            if lost:
                # Were the lock gone, that write could be one that is about to commit.
                check_lock()
            room = min(wanted - len(made), PAGE - len(keys))
            new = {secrets.token_hex(ID_BYTES): secrets.token_bytes(32) for _ in range(room)}
            if new or lost:
                keys |= dict.fromkeys(lost, "") | {id: base64.b64encode(key).decode() for id, key in new.items()}
                if not self._write(tag, page, {"keys": keys, "last": {"state": state, "ids": list(new)}}, revision):
                    continue
                made |= {KeyName(page, id): key for id, key in new.items()}
            if lost:
                self._keyring.destroy_history(self._name(tag, page))
            if len(keys) < PAGE:
                return made, page
            page += 1

    def destroy(self, tag: str, page: int, ids: Collection[str]) -> None:
        """In every version of the page. It returns only once a read has shown them gone."""
        while True:
            content, revision = self._page(tag, page)
            # One that is not there may only be missing from a standby, which the write would show.
            if all(content["keys"].get(id) == "" for id in ids):
                return self._keyring.destroy_history(self._name(tag, page))
            self._write(tag, page, content | {"keys": content["keys"] | dict.fromkeys(ids, "")}, revision)
