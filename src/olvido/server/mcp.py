"""MCP over streamable HTTP, at `/mcp`. Each call is for the user of the token that it comes with."""

import importlib.util
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from starlette.types import Receive, Scope, Send

from olvido.memory import Memory
from olvido.server.access import Caller
from olvido.server.problems import Refusal

_WHOSE = "MCP needs a token for one user. Make one with `olvido token create --user U`."


class ToolsOverHttp:
    def __init__(self, memory: Memory, largest_body: int) -> None:
        self._memory, self._sessions = memory, None
        if importlib.util.find_spec("mcp"):
            from mcp.server.transport_security import TransportSecuritySettings

            from olvido.integrations.mcp import server_for

            # The gate has checked the host and the origin, and knows the names that are allowed.
            checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
            server = server_for(self._whose)
            server.streamable_http_app(transport_security=checked, max_request_body_size=largest_body)
            self._sessions = server.session_manager

    def _whose(self, context: Any, *scopes: str) -> tuple[Memory, str]:
        caller = Caller(context.request_context.request.scope["token"], self._memory)
        if (user_id := caller.own_user()) is None:
            raise Refusal(403, _WHOSE)
        return caller.listening(user_id, *scopes), user_id

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._sessions.run() if self._sessions else nullcontext()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._sessions is None:
            raise Refusal(404, "MCP needs its extra: pip install 'olvido[mcp]'")
        if scope["token"].user is None:
            raise Refusal(403, _WHOSE)
        await self._sessions.handle_request(scope, receive, send)
