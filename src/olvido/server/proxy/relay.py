"""One call to the upstream and its reply to the client, which ends as soon as either side leaves."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio
import httpx2
from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from olvido.errors import ModelError, OlvidoError
from olvido.memory.chats.turn import Turn
from olvido.server import problems
from olvido.server.proxy.dialect import Dialect, Json
from olvido.server.proxy.upstream import Upstream, json_of, relayed

_LARGEST_EVENT = 2**26


@contextmanager
def _in_its_protocol() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError("The upstream did not answer in this protocol. --upstream usually ends in /v1.") from None


class Passed(Response):
    """The upstream's reply as it is."""

    def __init__(self, request: Request, upstream: Upstream, path: str, sent: Json | None) -> None:
        super().__init__()
        self._call, self._begun = upstream.call(request, path, sent), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        failure: Exception | None = None
        async with anyio.create_task_group() as tasks:

            async def until_the_client_leaves() -> None:
                while (await receive())["type"] != "http.disconnect":
                    pass
                tasks.cancel_scope.cancel()

            tasks.start_soon(until_the_client_leaves)
            try:
                async with self._call as reply:
                    await self._answer(reply, scope, receive, send)
            except Exception as error:
                failure = error
            tasks.cancel_scope.cancel()
        if failure and self._begun and isinstance(failure, OlvidoError):
            await send({"type": "http.response.body", "body": self._error_event(failure)})
        elif failure:
            raise failure

    async def _answer(self, reply: httpx2.Response, scope: Scope, receive: Receive, send: Send) -> None:
        body = await self._whole(await json_of(reply), reply.is_success)
        await Response(json.dumps(body), reply.status_code, self._sent_headers(reply), "application/json")(
            scope, receive, send
        )

    async def _whole(self, body: Json, succeeded: bool) -> Json:
        return body

    def _sent_headers(self, reply: httpx2.Response) -> dict[str, str]:
        return relayed(reply.headers)

    def _error_event(self, error: OlvidoError) -> bytes:
        raise error


class Relayed(Passed):
    """The model's reply, screened and stored."""

    def __init__(self, request: Request, upstream: Upstream, dialect: Dialect, turn: Turn) -> None:
        super().__init__(request, upstream, dialect.path, dialect.request(turn.settings, turn.messages, upstream))
        self._dialect, self._turn = dialect, turn

    async def _whole(self, body: Json, succeeded: bool) -> Json:
        def screened() -> Json:
            shown: Json = self._turn.screen.value(body)
            if succeeded:
                with _in_its_protocol():
                    replies = self._dialect.replies(shown)
                self._turn.finish(replies)
            return shown

        return await run_in_threadpool(screened)

    def _sent_headers(self, reply: httpx2.Response) -> dict[str, str]:
        turn = self._turn
        own = {
            "erased-from-history": turn.conversation.erased,
            "withheld": None if self._begun else turn.screen.withheld,
            "forget-asked-in": turn.asked_in,
            "forget-job": turn.job,
        }
        return relayed(reply.headers) | {f"x-olvido-{name}": str(v) for name, v in own.items() if v is not None}

    async def _answer(self, reply: httpx2.Response, scope: Scope, receive: Receive, send: Send) -> None:
        if not (reply.is_success and self._dialect.body.get("stream")):
            return await super()._answer(reply, scope, receive, send)
        self._begun = True
        headers = self._sent_headers(reply) | {"content-type": "text/event-stream", "x-accel-buffering": "no"}
        raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
        async for data in self._events(reply):
            await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})

    async def _events(self, reply: httpx2.Response) -> AsyncIterator[bytes]:
        """The reply is stored before the last goes out, so that a client's next turn finds it."""
        dialect, screen = self._dialect, self._turn.screen
        last = None if dialect.last_events else b"data: [DONE]\n\n"
        async for message in httpx2.EventSource(reply, _LARGEST_EVENT):
            if message.data == "[DONE]":
                break
            with _in_its_protocol():
                event = json.loads(message.data or "{}")
                if event.get("error") or event.get("type") in ("error", "response.failed"):
                    yield self._framed([await run_in_threadpool(screen.value, event)])
                    return
                relay = dialect.relay
                events = await run_in_threadpool(relay, event, screen) if screen.active else relay(event, screen)
            if event.get("type") in dialect.last_events:
                last = self._framed(events)
                break
            yield self._framed(events)
        if last is None:
            raise ModelError("The upstream model's stream broke off.")
        yield self._framed(await run_in_threadpool(dialect.rest, screen))
        await run_in_threadpool(self._turn.finish, dialect.streamed())
        yield last

    def _framed(self, events: list[Json]) -> bytes:
        """In ASCII, so that no client takes a character in it for the end of a line."""
        names = (
            f"event: {json.dumps(e.get('type', 'error'))[1:-1]}\n" * bool(self._dialect.last_events) for e in events
        )
        return "".join(f"{name}data: {json.dumps(e)}\n\n" for name, e in zip(names, events, strict=True) if e).encode()

    def _error_event(self, error: OlvidoError) -> bytes:
        problem = json.loads(bytes(problems.explain(None, error).body))
        return self._framed([{"type": "error", "message": str(error)} | problem])
