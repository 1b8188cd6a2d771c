"""The application, and running it."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import resources
from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route

from olvido.errors import OlvidoError
from olvido.memory import Memory
from olvido.server import admin, desk, erasure, people, problems, proofs, proxy, records
from olvido.server.access import Calling
from olvido.server.gate import Gate, Limits
from olvido.server.mcp import ToolsOverHttp
from olvido.server.proxy.upstream import TIMEOUT, Upstream, new_client
from olvido.server.tokens import Tokens
from olvido.server.upkeep import keep_up

_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css"}


def create_app(
    memory: Memory,
    *,
    upstream: str | None = None,
    upstream_key: str | None = None,
    limits: Limits | None = None,
    anthropic_upstream: str | None = None,
    anthropic_key: str | None = None,
    upstream_timeout: float = TIMEOUT,
) -> FastAPI:
    """`upstream` is the base URL of an OpenAI-compatible endpoint. It gets Anthropic's messages too, unless they have
    an `anthropic_upstream`. `upstream_timeout` is how many seconds either may stay silent.
    """
    client, limits = new_client(upstream_timeout), limits or Limits()
    tools = ToolsOverHttp(memory, limits.body)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        stopping = threading.Event()
        threading.Thread(target=keep_up, args=(memory, stopping), name=erasure.THREAD_NAME, daemon=True).start()
        async with client, tools.running():
            yield
        stopping.set()
        # A job that takes longer is taken up again at the next start.
        for thread in (thread for thread in threading.enumerate() if thread.name == erasure.THREAD_NAME):
            await asyncio.to_thread(thread.join, 10)

    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(
        title="Olvido",
        version=version("olvido"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        responses={status: {"model": problems.Problem} for status in ("4XX", "5XX")},
    )
    app.state.memory = memory
    # Anthropic's own clients are given a URL with no /v1.
    other = anthropic_upstream and anthropic_upstream.rstrip("/").removesuffix("/v1") + "/v1"
    behind = {False: (upstream, upstream_key), True: (other, anthropic_key) if other else (upstream, upstream_key)}
    app.state.upstreams = {kind: Upstream(url, key, client, kind) for kind, (url, key) in behind.items() if url}
    registry = CollectorRegistry()
    Gauge("olvido_pending_forgets", "Forgets that have not finished.", registry=registry).set_function(
        lambda: len(memory.engine.store.job_ids())
    )
    files = (
        file for file in (resources.files("olvido.server") / "console").iterdir() if file.name.endswith((*_MEDIA,))
    )
    console = {f"/{file.name}".removesuffix("index.html"): file for file in files}
    app.add_middleware(Gate, tokens=Tokens(memory.engine.store), limits=limits, registry=registry, static=set(console))
    for kind in (OlvidoError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, problems.explain)
    for module in (records, erasure, proofs, desk, people, admin, proxy):
        app.include_router(module.router)
    app.router.routes.append(Route("/mcp", tools))

    @app.get("/health", tags=["Operation"])
    def health() -> dict[str, str]:
        """Whether the store can be read. It needs no token."""
        memory.engine.store.log_head()
        return {"status": "ok"}

    @app.get("/metrics", tags=["Operation"], response_class=Response)
    def metrics(caller: Calling) -> Response:
        """For Prometheus."""
        caller.memory(None, "read")
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for path, file in console.items():
        _serve_file(app, path, file.read_bytes(), _MEDIA[file.name.rpartition(".")[2]])
    return app


def _serve_file(app: FastAPI, path: str, content: bytes, media_type: str) -> None:
    app.get(path, include_in_schema=False)(lambda: Response(content, media_type=media_type))
