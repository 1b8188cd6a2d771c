"""`olvido bench NAME`."""

from pathlib import Path
from typing import Annotated

import typer

from olvido.bench.report import report_lines
from olvido.cli.terminal import BaseUrl, Json, Llm, chat_model, progress_bars, report
from olvido.extras import require
from olvido.models.chat import DEFAULT_MODEL

app = typer.Typer(no_args_is_help=True, help="Run a benchmark.\n\nExample: olvido bench memory --data DIR")
Data = Annotated[Path | None, typer.Option(help="The folder of public data sets.")]


@app.command()
def memory(
    preset: Annotated[str, typer.Option(help="quick, cpu, languages or llm.")] = "cpu",
    data: Data = None,
    embedder: Annotated[str | None, typer.Option(help="minilm, or sentence-transformers:MODEL.")] = None,
    llm: Llm = None,
    base_url: BaseUrl = None,
    as_json: Json = False,
) -> None:
    """Updates and forgetting by description, beside a plain vector store."""
    from olvido.bench.memory import run

    with progress_bars() as progress:
        found = run(preset, data, embedder, chat_model(llm, base_url), progress)
    report(as_json, found, report_lines(found))


@app.command()
def rollback(
    model: Annotated[str, typer.Option(help="A hub name or a folder.")] = DEFAULT_MODEL,
    preset: Annotated[str, typer.Option(help="quick or cpu.")] = "cpu",
    data: Annotated[Path | None, typer.Option(help="Not used: the cases are generated.")] = None,
    as_json: Json = False,
) -> None:
    """Whether an aborted branch still decides what the model does."""
    require("models", "This benchmark")
    from olvido.bench.rollback import run

    with progress_bars() as progress:
        found = run(model, preset, progress)
    report(as_json, found, report_lines(found))
