"""One POST to an address that the operator gave, with a limit on the whole call and on the reply."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from olvido import inputs
from olvido.errors import InputError, OlvidoError

MAX_REPLY = 65_536


class Unanswered(OlvidoError):
    """Its message ends a sentence about the other side, and quotes neither the address nor the reply."""


def address(url: object, what: str) -> str:
    import httpx2

    with suppress(httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL(given := inputs.text(url, what, 2000).strip())
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16 and " " not in given:
            return given
    raise InputError(f"{what} must be a URL that begins with https:// or http://.")


def post(url: str, body: bytes, headers: Mapping[str, str], seconds: float) -> bytes:
    """The body of a 2xx reply. A redirect is not followed."""
    # On a thread of its own, since the caller's may be running an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _post(url, body, headers, seconds)).result()


async def _post(url: str, body: bytes, headers: Mapping[str, str], seconds: float) -> bytes:
    import httpx2

    received, sent = b"", {**headers, "accept-encoding": "identity"}
    try:
        async with (
            httpx2.AsyncClient(timeout=None) as client,
            asyncio.timeout(seconds),
            client.stream("POST", url, content=body, headers=sent) as reply,
        ):
            if not reply.is_success:
                moved = ", and redirects are not followed" * reply.is_redirect
                raise Unanswered(f"answered HTTP {reply.status_code}{moved}")
            async for chunk in reply.aiter_raw():
                if len(received := received + chunk) > MAX_REPLY:
                    raise Unanswered(f"answered with more than {MAX_REPLY:,} bytes")
    except TimeoutError:
        raise Unanswered(f"did not answer within {seconds:g} seconds") from None
    except httpx2.HTTPError:
        raise Unanswered("could not be reached, or broke off") from None
    return received
