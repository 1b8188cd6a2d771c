"""The model behind the proxy: calling it, and passing on what it says of a failure."""

import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
from fastapi import Request

from olvido.errors import ModelError

TIMEOUT = 600.0
_SENT_ON = ("anthropic-version", "anthropic-beta", "openai-beta")
_RELAYED = ("retry-after", "x-should-retry", "x-request-id", "request-id", "x-ratelimit-", "anthropic-ratelimit-")
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True, slots=True)
class Upstream:
    """`url` is what comes before `/chat/completions` or `/messages`."""

    url: str
    key: str | None = field(repr=False)
    client: httpx2.AsyncClient
    anthropic: bool = False

    @property
    def is_openai(self) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith((".openai.com", ".openai.azure.com"))

    def _headers(self, request: Request) -> dict[str, str]:
        own = {name: request.headers[name] for name in _SENT_ON if name in request.headers}
        if self.anthropic:
            return {"anthropic-version": "2023-06-01", "x-api-key": self.key or "unused"} | own
        account = {name: value for name, variable in _ACCOUNT.items() if (value := os.environ.get(variable))}
        return {"authorization": f"Bearer {self.key or 'unused'}"} | account | own

    @asynccontextmanager
    async def call(self, request: Request, path: str, body: Any = None) -> AsyncIterator[httpx2.Response]:
        """Leaving the block closes the call. Nothing is tried again, since the caller's client does that."""
        url, method = f"{self.url.rstrip('/')}/{path}", "GET" if body is None else "POST"
        sent: dict[str, Any] = {"headers": self._headers(request), "params": request.url.query or None, "json": body}
        try:
            async with self.client.stream(method, url, **sent) as reply:
                # Its message may quote the server's key, and the client would blame its own token.
                if reply.status_code in (401, 403) or reply.is_redirect:
                    raise ModelError(f"The upstream model answered HTTP {reply.status_code}. Check its URL and key.")
                yield reply
        except httpx2.TimeoutException:
            raise ModelError("The upstream model timed out. Raise --upstream-timeout if it needs longer.") from None
        except httpx2.HTTPError:
            raise ModelError("The upstream model could not be reached, or broke off. Check --upstream.") from None


def new_client(timeout: float) -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
    return httpx2.AsyncClient(timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)), limits=limits)


def relayed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower().startswith(_RELAYED)}


async def json_of(reply: httpx2.Response) -> dict[str, Any]:
    """A failure that is not JSON, such as a gateway's page, is put in words."""
    try:
        if isinstance(found := json.loads(await reply.aread()), dict):
            return found
    except ValueError:
        pass
    if reply.is_success:
        raise ModelError("The upstream did not answer with JSON. --upstream usually ends in /v1.")
    return {"error": {"message": f"The upstream model answered HTTP {reply.status_code}.", "type": "ModelError"}}
