"""A keyring for several hosts, on the KV version 2 API of Vault or OpenBao.

A standby may answer a read with what it had a moment ago. So a read that is known to be behind is made again.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hvac
import requests
from hvac import exceptions
from hvac.utils import get_token_from_env

from olvido.errors import InputError, StoreError
from olvido.store.keyring import Entry

WAIT = 10.0
"""Seconds for which a call is tried again while the server cannot be reached, or is behind."""
_MOST_NAMES = 100_000
_PASSING = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    exceptions.VaultDown,
    exceptions.InternalServerError,
    exceptions.BadGateway,
    exceptions.RateLimitExceeded,
)


def _token() -> str | None:
    if not (file := os.environ.get("VAULT_TOKEN_FILE")):
        return os.environ.get("VAULT_TOKEN") or os.environ.get("BAO_TOKEN") or get_token_from_env()
    try:
        return Path(file).read_text().strip()
    except OSError as error:
        raise StoreError(f"VAULT_TOKEN_FILE, {file}, cannot be read ({error.strerror}).") from None


def _passing_if_behind(reply: requests.Response, **_: object) -> None:
    if reply.status_code == requests.codes.precondition_failed:
        raise requests.ConnectionError


class VaultKeyring:
    """At `vault+https://HOST:PORT/MOUNT/PREFIX`. A token that can be renewed is, for as long as this is open."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url.removeprefix("vault+"))
        self._mount, _, prefix = parts.path.strip("/").partition("/")
        if parts.scheme not in ("http", "https") or not parts.netloc or not self._mount or "@" in parts.netloc:
            raise InputError("A Vault keyring is vault+https://HOST:PORT/MOUNT, with its token in VAULT_TOKEN.")
        self._address, self._prefix = f"{parts.scheme}://{parts.netloc}", prefix or "olvido"
        self._client = hvac.Client(self._address, _token(), namespace=os.environ.get("VAULT_NAMESPACE"), timeout=10)
        self._client.adapter.session.hooks["response"].append(_passing_if_behind)
        self._kv, self._closed = self._client.secrets.kv.v2, threading.Event()
        self._written: dict[str, int] = {}
        """The latest revision that this process has made of each entry."""
        threading.Thread(target=_keep_renewed, args=(self._client, self._closed), daemon=True).start()

    def _call(self, method: Callable[..., Any], name: str, **arguments: Any) -> Any:
        """None if there is nothing by that name."""
        deadline = time.monotonic() + WAIT
        while True:
            used = self._client.token
            try:
                return method(path=f"{self._prefix}/{name}", mount_point=self._mount, **arguments)
            except exceptions.InvalidPath as error:
                if not error.errors:
                    return None
                problem = f"has no KV version 2 engine at {self._mount}. Enable one, or name another mount"
            except (exceptions.Forbidden, exceptions.Unauthorized):
                if (token := _token()) and token != used and time.monotonic() < deadline:
                    self._client.token = token
                    continue
                problem = f"refused the token{self._why_refused()}"
            except requests.exceptions.SSLError:
                problem = "has a certificate that is not trusted. Set VAULT_CACERT"
            except _PASSING:
                if time.monotonic() < deadline:
                    time.sleep(0.1)
                    continue
                problem = "cannot be reached, is sealed or is behind. Try again when it is back"
            except (exceptions.VaultError, requests.RequestException) as error:
                if "check-and-set" in str(error):
                    return False
                problem = f"answered with {type(error).__name__}. Check that {self._mount} is a KV version 2 engine"
            # Unchained: the request that failed holds keys.
            raise StoreError(f"The keyring at {self._address} {problem}.") from None

    def _why_refused(self) -> str:
        with suppress(exceptions.VaultError, requests.RequestException):
            self._client.auth.token.lookup_self()
            return ". Set VAULT_TOKEN to one whose policy covers this path"
        return ", which has expired or is not known. Give a new one in VAULT_TOKEN or VAULT_TOKEN_FILE"

    def read(self, name: str, least: int = 0) -> Entry:
        deadline, least = time.monotonic() + WAIT, max(least, self._written.get(name, 0))
        while True:
            reply = self._call(self._kv.read_secret_version, name, raise_on_deleted_version=True)
            found = Entry(reply["data"]["data"]["value"], reply["data"]["metadata"]["version"]) if reply else Entry()
            if found.revision >= least:
                return found
            if self._is_gone(name, found) or time.monotonic() >= deadline:
                self._written.pop(name, None)
                return found
            time.sleep(0.05)

    def _is_gone(self, name: str, found: Entry) -> bool:
        """Whether it reads as nothing because somebody has deleted its latest version by hand."""
        about = None if found.revision else self._call(self._kv.read_secret_metadata, name)
        latest = about and about["data"]["versions"].get(str(about["data"]["current_version"]))
        return bool(latest and (latest["deletion_time"] or latest["destroyed"]))

    def write(self, name: str, value: str, revision: int) -> bool:
        if not revision:
            self._call(self._kv.update_metadata, name, max_versions=1)
        if not self._call(self._kv.create_or_update_secret, name, secret={"value": value}, cas=revision):
            if (found := self.read(name, revision + 1)).revision == revision:
                fix = f"Undelete {self._prefix}/{name}" if self._is_gone(name, found) else "Use the active node"
                raise StoreError(f"The keyring at {self._address} has an entry that is deleted or behind. {fix}.")
            # The reply to a first attempt may have been lost.
            if found.value != value:
                return False
        if len(self._written) >= _MOST_NAMES:
            self._written.clear()
        # Another process may destroy any other kind, which would then seem to be behind.
        if "/users/" in name:
            self._written[name] = revision + 1
        return True

    def _earlier(self, name: str) -> list[int]:
        found = self._call(self._kv.read_secret_metadata, name)
        versions = found["data"]["versions"] if found else {}
        listed = max(map(int, versions), default=0)
        # A standby may not list the latest ones yet.
        latest = max(listed, self._written.get(name, 0))
        kept = [int(number) for number, about in versions.items() if int(number) < latest and not about["destroyed"]]
        return [*kept, *range(listed + 1, latest)]

    def destroy_history(self, name: str) -> None:
        if earlier := self._earlier(name):
            self._call(self._kv.destroy_secret_versions, name, versions=earlier)
            deadline = time.monotonic() + WAIT
            while set(earlier) & set(self._earlier(name)):
                if time.monotonic() >= deadline:
                    raise StoreError(f"The keyring at {self._address} still has old versions of a key. Try again.")
                time.sleep(0.05)

    def destroy(self, name: str) -> None:
        self._call(self._kv.delete_metadata_and_all_versions, name)

    def names(self, folder: str) -> set[str]:
        found = self._call(self._kv.list_secrets, folder)
        return set(found["data"]["keys"]) if found else set()

    def close(self) -> None:
        self._closed.set()
        self._client.adapter.close()


def _keep_renewed(client: hvac.Client, closed: threading.Event) -> None:
    """At a third of its remaining life. One that cannot be renewed is looked at again, as it may be replaced."""
    pause = 0.0
    while not closed.wait(pause):
        pause = 60
        with suppress(exceptions.VaultError, requests.RequestException):
            if client.auth.token.lookup_self()["data"].get("renewable"):
                pause = max(0.2, client.auth.token.renew_self()["auth"]["lease_duration"] / 3)
