"""What every request passes first: host, origin, token, rate and size. It is also where requests are counted."""

import logging
import math
import time
import traceback
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import ijson
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from olvido.errors import OlvidoError
from olvido.memory.files.formats.json_stream import MAX_DEPTH
from olvido.server import problems
from olvido.server.problems import Refusal
from olvido.server.tokens import Shown, Tokens

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_OPEN = ("/health", "/openapi.json")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
}
log = logging.getLogger("olvido.server")


@dataclass(frozen=True, slots=True)
class Limits:
    """`rate` is requests a second for each token, which may save up two seconds' worth."""

    body: int = 16 * 2**20
    rate: float = 100.0
    hosts: Collection[str] = LOOPBACK


class Gate:
    def __init__(
        self, app: ASGIApp, tokens: Tokens, limits: Limits, registry: CollectorRegistry, static: Collection[str] = ()
    ) -> None:
        self._app, self._tokens, self._limits, self._open = app, tokens, limits, {*_OPEN, *static}
        self._allowance: dict[str, tuple[float, float]] = {}
        self._count = Counter("olvido_requests", "Requests.", ["method", "route", "status"], registry=registry)
        self._time = Histogram("olvido_request_seconds", "Time to the end of a reply.", ["route"], registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._check_origin(headers)
            if scope["path"] not in self._open:
                scope["token"] = await self._authenticate(headers)
                receive = await self._whole_body(headers, receive)
            await self._app(scope, receive, sending)
        except Exception as error:
            if not isinstance(error, OlvidoError):
                # Where it was raised, without its message, which may quote a user.
                log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
                error = Refusal(500, "The server failed. Its log says where.")
            if not status:
                await problems.explain(None, error)(scope, receive, sending)
        # The route's pattern, and never the path that was asked for.
        route = getattr(scope.get("route"), "path", "none")
        method, seconds = scope["method"] if scope["method"] in _METHODS else "other", time.perf_counter() - began
        self._count.labels(method, route, status).inc()
        self._time.labels(route).observe(seconds)
        log.info("%s %s %d %.0f ms", method, route, status, 1000 * seconds)

    def _check_origin(self, headers: Headers) -> None:
        """A page on another site must not reach a server on loopback, whether by its name or by DNS rebinding."""
        host = headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rpartition(":")[0] or host
        if name not in self._limits.hosts:
            raise Refusal(403, "This Host is not allowed. Start the server with --allow-host.")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "Requests from pages of another origin are refused.")

    async def _authenticate(self, headers: Headers) -> Shown:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        # The second is where Anthropic's clients put their key.
        given = [secret.strip()] * (scheme.lower() == "bearer") + headers.getlist("x-api-key")[:1]
        token = await run_in_threadpool(lambda: next(filter(None, map(self._tokens.shown, given)), None))
        if token is None:
            message = "A valid bearer token is needed. Make one with `olvido token create`."
            raise Refusal(401, message, {"www-authenticate": "Bearer"})
        rate, now = self._limits.rate, time.monotonic()
        left, then = self._allowance.get(token.id, (math.inf, now))
        left = min(max(1.0, 2 * rate), left + (now - then) * rate)
        if left < 1:
            wait = {"retry-after": str(math.ceil((1 - left) / rate))}
            raise Refusal(429, f"This token is over the limit of {rate:g} requests a second.", wait)
        self._allowance[token.id] = left - 1, now
        return token

    async def _whole_body(self, headers: Headers, receive: Receive) -> Receive:
        """Read here, since a body may be sent in chunks with no length declared."""
        too_large = Refusal(413, f"The body is over the limit of {self._limits.body:,} bytes.")
        if int(headers.get("content-length", 0)) > self._limits.body:
            raise too_large
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise Refusal(400, "The request was cut short.")
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > self._limits.body:
                raise too_large
        check_depth(bytes(body))
        waiting = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return replay


def check_depth(body: bytes) -> None:
    if body.count(b"[") + body.count(b"{") <= MAX_DEPTH:
        return
    depth = 0
    with suppress(ijson.JSONError, UnicodeError):
        for event, _ in ijson.basic_parse(body, use_float=True):
            depth += event.startswith("start") - event.startswith("end")
            if depth > MAX_DEPTH:
                raise Refusal(400, f"The body is nested more than the limit of {MAX_DEPTH} levels.")
