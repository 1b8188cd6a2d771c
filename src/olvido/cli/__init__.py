"""The `olvido` command. Each subcommand is a thin wrapper over one library call."""

import sys

import typer

from olvido.cli import (
    agents,
    bench,
    desk,
    erasure,
    notes,
    operations,
    proofs,
    recalling,
    records,
    serving,
    upkeep,
    weights,
)
from olvido.errors import OlvidoError

app = typer.Typer(
    help="A memory for LLM agents that can really forget.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks print local variables, which hold user text.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (records, recalling, upkeep, erasure, proofs, desk, operations, agents, weights, notes, serving):
    app.add_typer(module.app)
app.add_typer(desk.requests, name="requests")
app.add_typer(desk.retention, name="retention")
app.add_typer(serving.tokens, name="token")
app.add_typer(bench.app, name="bench")


def main() -> None:
    try:
        app(prog_name="olvido")
    except OlvidoError as error:
        print(f"olvido: {error}", file=sys.stderr)
        sys.exit(1)
