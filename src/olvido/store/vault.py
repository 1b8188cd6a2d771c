"""A keyring for several hosts, on the KV version 2 API of Vault or OpenBao."""

import os
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import hvac
import requests
from hvac import exceptions

from olvido.errors import InputError, StoreError
from olvido.store.keyring import Entry

WAIT = 10.0
"""Seconds for which a call is tried again while the server cannot be reached."""
_PASSING = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    exceptions.VaultDown,
    exceptions.InternalServerError,
    exceptions.BadGateway,
    exceptions.RateLimitExceeded,
)


class VaultKeyring:
    """At `vault+https://HOST:PORT/MOUNT/PREFIX`. The token is `VAULT_TOKEN`, `BAO_TOKEN` or `~/.vault-token`."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url.removeprefix("vault+"))
        self._mount, _, prefix = parts.path.strip("/").partition("/")
        if parts.scheme not in ("http", "https") or not parts.netloc or not self._mount or "@" in parts.netloc:
            raise InputError("A Vault keyring is vault+https://HOST:PORT/MOUNT, with its token in VAULT_TOKEN.")
        self._address, self._prefix = f"{parts.scheme}://{parts.netloc}", prefix or "olvido"
        token = os.environ.get("VAULT_TOKEN") or os.environ.get("BAO_TOKEN")
        self._client = hvac.Client(self._address, token, namespace=os.environ.get("VAULT_NAMESPACE"), timeout=10)
        self._kv = self._client.secrets.kv.v2

    def _call(self, method: Callable[..., Any], name: str, **arguments: Any) -> Any:
        """None if there is nothing by that name."""
        deadline = time.monotonic() + WAIT
        while True:
            try:
                return method(path=f"{self._prefix}/{name}", mount_point=self._mount, **arguments)
            except exceptions.InvalidPath as error:
                if not error.errors:
                    return None
                problem = f"has no KV version 2 engine at {self._mount}. Enable one, or name another mount"
            except (exceptions.Forbidden, exceptions.Unauthorized):
                problem = "refused the token. Set VAULT_TOKEN to one whose policy covers this path"
            except requests.exceptions.SSLError:
                problem = "has a certificate that is not trusted. Set VAULT_CACERT"
            except _PASSING:
                if time.monotonic() < deadline:
                    time.sleep(0.1)
                    continue
                problem = "cannot be reached, or is sealed. Try again when it is back"
            except (exceptions.VaultError, requests.RequestException) as error:
                if "check-and-set" in str(error):
                    return False
                problem = f"answered with {type(error).__name__}. Check that {self._mount} is a KV version 2 engine"
            # Unchained: the request that failed holds keys.
            raise StoreError(f"The keyring at {self._address} {problem}.") from None

    def read(self, name: str) -> Entry:
        reply = self._call(self._kv.read_secret_version, name, raise_on_deleted_version=True)
        return Entry(reply["data"]["data"]["value"], reply["data"]["metadata"]["version"]) if reply else Entry()

    def write(self, name: str, value: str, revision: int) -> bool:
        if not revision:
            self._call(self._kv.update_metadata, name, max_versions=1)
        if self._call(self._kv.create_or_update_secret, name, secret={"value": value}, cas=revision):
            return True
        # The reply to a first attempt may have been lost.
        found = self.read(name)
        if found.revision == revision:
            raise StoreError(f"The keyring at {self._address} has a deleted entry. Undelete {self._prefix}/{name}.")
        return found.value == value

    def _earlier(self, name: str) -> list[int]:
        found = self._call(self._kv.read_secret_metadata, name)
        versions = found["data"]["versions"] if found else {}
        latest = max(map(int, versions), default=0)
        return [int(number) for number, about in versions.items() if int(number) < latest and not about["destroyed"]]

    def destroy_history(self, name: str) -> None:
        if earlier := self._earlier(name):
            self._call(self._kv.destroy_secret_versions, name, versions=earlier)
            if set(earlier) & set(self._earlier(name)):
                raise StoreError(f"The keyring at {self._address} still has old versions of a key. Try again.")

    def destroy(self, name: str) -> None:
        self._call(self._kv.delete_metadata_and_all_versions, name)

    def names(self, folder: str) -> set[str]:
        found = self._call(self._kv.list_secrets, folder)
        return set(found["data"]["keys"]) if found else set()

    def close(self) -> None:
        self._client.adapter.close()
