"""Commands that let other programs in: the HTTP server, its tokens, and MCP."""

import logging
import os
import socket
from dataclasses import asdict
from typing import Annotated

import typer

from olvido.cli.terminal import Json, Store, Train, User, opened, report, say
from olvido.errors import InputError
from olvido.extras import require
from olvido.memory import Memory
from olvido.server.tokens import SCOPES, Tokens

app = typer.Typer()
tokens = typer.Typer(
    no_args_is_help=True, help="Manage the server's tokens.\n\nExample: olvido token create --scope read"
)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        # asyncio does not set this on a socket that it was handed, and each reply would wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --host or --port."
        ) from None


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, put TLS in front.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    upstream: Annotated[
        str | None,
        typer.Option(help="An OpenAI-compatible base URL to add memory to. Its key is $OLVIDO_UPSTREAM_KEY."),
    ] = None,
    anthropic_upstream: Annotated[
        str | None,
        typer.Option(help="Where Anthropic's messages go, if not to --upstream. Its key is $OLVIDO_ANTHROPIC_KEY."),
    ] = None,
    upstream_timeout: Annotated[float, typer.Option(min=0.01, help="Seconds for which a model may be silent.")] = 600,
    allow_host: Annotated[list[str] | None, typer.Option(help="A name by which it may be reached. Repeatable.")] = None,
    max_body: Annotated[int, typer.Option(min=1, help="Bytes in a request.")] = 16 * 2**20,
    rate: Annotated[float, typer.Option(min=0.01, help="Requests a second for each token.")] = 100,
    forget_requests: Annotated[
        str, typer.Option(help="When a user asks in a chat to have something forgotten: propose, erase or ignore.")
    ] = "propose",
    train: Train = True,
    store: Store = None,
) -> None:
    """Serve the REST API, the chat proxy, MCP and the web console.

    Example: olvido serve --upstream https://api.openai.com/v1
    """
    require("server", "The server")
    import uvicorn

    from olvido.server.app import create_app
    from olvido.server.gate import LOOPBACK, Limits

    for flag, url in (("--upstream", upstream), ("--anthropic-upstream", anthropic_upstream)):
        if url and not url.startswith(("http://", "https://")):
            raise InputError(f"{flag} must be a URL, such as http://localhost:8080/v1.")
    name = f"[{host}]" if ":" in host else host
    limits = Limits(max_body, rate, {*LOOPBACK, name.lower(), *map(str.lower, allow_host or ())})
    # Not `opened`: progress bars are for one job at a time.
    with _listen(host, port) as listener, Memory(store, train=train, forget_requests=forget_requests) as memory:
        if not Tokens(memory.engine.store).all():
            _, secret = Tokens(memory.engine.store).create(SCOPES)
            say(f"First token, to read, write and erase. It is not shown again: {secret}")
        say(f"Serving on http://{name}:{listener.getsockname()[1]}")
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("olvido.server").setLevel(logging.INFO)
        served = create_app(
            memory,
            upstream=upstream,
            upstream_key=os.environ.get("OLVIDO_UPSTREAM_KEY"),
            limits=limits,
            anthropic_upstream=anthropic_upstream,
            anthropic_key=os.environ.get("OLVIDO_ANTHROPIC_KEY"),
            upstream_timeout=upstream_timeout,
        )
        # uvicorn's own log of requests has their paths, in which a caller may have put anything.
        config = uvicorn.Config(
            served, access_log=False, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=30
        )
        uvicorn.Server(config).run([listener])


@tokens.command()
def create(
    scope: Annotated[list[str], typer.Option(help="read, write, erase or admin. Repeatable.")],
    user: Annotated[str | None, typer.Option(help="The one user whom it may act on. Default: all.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Make a token. It is shown once."""
    with opened(store, create=True) as memory:
        token, secret = Tokens(memory.engine.store).create(scope, user)
    report(as_json, {"id": token.id, "token": secret}, [secret])


@tokens.command("list")
def list_(store: Store = None, as_json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with opened(store) as memory:
        found = Tokens(memory.engine.store).all()
    lines = [f"{t.id}  {t.created}  {','.join(t.scopes):<16}  {'one user' if t.user else 'all users'}" for t in found]
    report(as_json, list(map(asdict, found)), lines or ["No tokens."])


@tokens.command()
def revoke(id: str, store: Store = None, as_json: Json = False) -> None:
    """Revoke a token by its id. A running server refuses it from then on."""
    with opened(store) as memory:
        Tokens(memory.engine.store).revoke(id)
    report(as_json, {"revoked": id}, ["Revoked."])


@app.command()
def mcp(user: User, store: Store = None) -> None:
    """Serve one user's memory to an MCP client, over standard input and output.

    Example: olvido mcp --user ana --store /home/ana/olvido-data
    """
    require("mcp", "The MCP server")
    from olvido.integrations.mcp import create_server

    with Memory(store) as memory:
        create_server(memory, user).run()
