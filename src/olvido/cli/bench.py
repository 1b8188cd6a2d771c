"""`olvido bench NAME`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from olvido.cli.terminal import BaseUrl, Json, Llm, chat_model, progress_bars, report
from olvido.errors import InputError
from olvido.extras import require
from olvido.lab.bench.report import Report, report_lines, write_report
from olvido.models.chat import DEFAULT_MODEL
from olvido.records import Progress

app = typer.Typer(no_args_is_help=True, help="Run a benchmark.\n\nExample: olvido bench memory --data DIR")
Preset = Annotated[str, typer.Option(help="quick or cpu.")]
Data = Annotated[Path | None, typer.Option(help="The folder of public data sets.")]
NoData = Annotated[Path | None, typer.Option(help="Not used: the data is generated.")]
Release = Annotated[Path | None, typer.Option(help="A checkout of an earlier Olvido, to time beside this one.")]
Model = Annotated[str, typer.Option(help="A hub name or a folder.")]
Dtype = Annotated[str | None, typer.Option(help="float32 or bfloat16. Default: bfloat16 on a GPU.")]
Out = Annotated[Path | None, typer.Option(help="A folder for the report and its plots. A run resumes from it.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes. Default: one a core, up to 4; one with a GPU.")]
Pictures = Callable[[Report, Path], list[Path]]


def publish(
    run: Callable[[Progress], Report], as_json: bool, out: Path | None = None, pictures: Pictures | None = None
) -> Report:
    """Run a benchmark and print its report. With `out`, write it there too."""
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be used as a folder ({error.strerror}).") from None
    with progress_bars() as progress:
        found = run(progress)
    if out:
        write_report(found, out, pictures(found, out) if pictures else [])
    report(as_json, found, report_lines(found))
    return found


def require_models_and_plots() -> None:
    for extra in ("models", "bench"):
        require(extra, "This benchmark")


@app.command()
def memory(
    preset: Annotated[str, typer.Option(help="quick, cpu, updates, updates-development, languages or llm.")] = "cpu",
    data: Data = None,
    cases: Annotated[Path, typer.Option(help="The repository's data folder, for the updates presets.")] = Path("data"),
    embedder: Annotated[str | None, typer.Option(help="minilm, multilingual, or sentence-transformers:MODEL.")] = None,
    llm: Llm = None,
    base_url: BaseUrl = None,
    as_json: Json = False,
) -> None:
    """Updates and forgetting by description, beside a plain vector store."""
    from olvido.lab.bench.memory import run

    publish(partial(run, preset, data, embedder, chat_model(llm, base_url), cases=cases), as_json)


@app.command()
def recall(
    preset: Annotated[str, typer.Option(help="held-out, development, all, profile, speed or answers.")] = "held-out",
    data: Data = None,
    cases: Annotated[Path, typer.Option(help="The repository's data folder.")] = Path("data"),
    embedder: Annotated[str, typer.Option(help="minilm, multilingual, or sentence-transformers:MODEL.")] = "minilm",
    llm: Llm = None,
    base_url: BaseUrl = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report and the store. A run resumes from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Whether the turns that answer a question are found, beside BM25, plain vectors and their hybrid."""
    from olvido.lab.bench.recall.run import run

    publish(partial(run, preset, data, cases, embedder, chat_model(llm, base_url), out), as_json, out)


@app.command()
def erasure(
    preset: Annotated[str, typer.Option(help="development, held-out or long.")] = "development",
    data: Annotated[
        Path, typer.Option(help="A folder with erasure/PRESET or reading/erasure, and optionally gatemem.")
    ] = Path("data"),
    llm: Llm = None,
    base_url: BaseUrl = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Only so many requests, each of another history.")] = None,
    as_json: Json = False,
) -> None:
    """What forgetting by description finds and damages in whole conversations, beside the rules and plain cosine."""
    from olvido.lab.bench.erasure.run import run

    publish(partial(run, preset, data, llm=chat_model(llm, base_url), sample=sample), as_json)


@app.command()
def guard(
    preset: Annotated[str, typer.Option(help="held-out, calibration or development.")] = "held-out",
    data: Annotated[Path, typer.Option(help="A folder with the cases in guard/.")] = Path("data"),
    as_json: Json = False,
) -> None:
    """What the guard withholds after a forget: restatements, synonyms and harmless sentences."""
    from olvido.lab.bench.guard import run

    publish(partial(run, preset, data), as_json)


@app.command()
def rollback(
    model: Model = DEFAULT_MODEL,
    preset: Preset = "cpu",
    data: NoData = None,
    base_url: Annotated[str | None, typer.Option(help="A llama-server that has the model, ending in /v1.")] = None,
    as_json: Json = False,
) -> None:
    """Whether an aborted branch still decides what the model does."""
    require("models", "This benchmark")
    from olvido.lab.bench.rollback import run, run_served

    publish(partial(run_served, model, base_url, preset) if base_url else partial(run, model, preset), as_json)


@app.command()
def unlearning(
    model: Model = DEFAULT_MODEL,
    preset: Annotated[str, typer.Option(help="quick, cpu, main-table, paper or development.")] = "cpu",
    data: Data = None,
    out: Out = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Exact erasure from weights beside approximate unlearning, and what attacks recover from each."""
    require_models_and_plots()
    from olvido.lab.bench.unlearning.run import pictures, run

    publish(partial(run, model, preset, data, out, workers), as_json, out, pictures)


@app.command()
def editing(
    model: Model = DEFAULT_MODEL,
    preset: Annotated[str, typer.Option(help="quick, cpu, counterfact or paper.")] = "cpu",
    data: Data = None,
    edits: Annotated[Path | None, typer.Option(help="Your own edits: JSON, JSON Lines or CSV.")] = None,
    editor: Annotated[list[str] | None, typer.Option(help="A name, or module:Class. Repeatable. Default: all.")] = None,
    out: Out = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """ForgetBench: how answers written into weights decay under further edits."""
    require_models_and_plots()
    from olvido.lab.bench.editing.run import pictures, run

    publish(partial(run, model, preset, data, edits, editor or (), out, workers), as_json, out, pictures)


@app.command()
def supersession(
    model: Annotated[
        list[str] | None, typer.Option(help="A hub name or folder, or one at --base-url. Repeatable.")
    ] = None,
    preset: Annotated[str, typer.Option(help="quick, cpu, real or paper.")] = "cpu",
    data: Annotated[Path | None, typer.Option(help="The folder of public data sets, or a LongMemEval file.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A step folder of train-notes, for the first model.")] = None,
    judge: Annotated[
        str | None, typer.Option(help="A model to review the answers that the matcher calls wrong.")
    ] = None,
    base_url: BaseUrl = None,
    out: Out = None,
    workers: Workers = None,
    as_json: Json = False,
    dtype: Dtype = None,
) -> None:
    """Whether the current value survives a long history: full context, bounded notes, and Olvido's memory."""
    if out:
        require("bench", "Plotting")
    from olvido.lab.bench.supersession.arms import Models
    from olvido.lab.bench.supersession.run import pictures, run

    if policy and (base_url or not (policy / "adapter_model.safetensors").is_file()):
        raise InputError("--policy must be a step folder of `olvido train-notes`, and needs a local model.")
    if dtype and base_url:
        raise InputError("--dtype is for a local model. A served one has its server's.")
    names = enumerate(model or [DEFAULT_MODEL])
    models = [Models(name, base_url, None if i else policy, judge, dtype) for i, name in names]
    publish(partial(run, models, preset, data, out, workers), as_json, out, pictures)


@app.command()
def speed(
    preset: Annotated[
        str, typer.Option(help="chat, for real histories. Or cpu or quick, for generated records.")
    ] = "cpu",
    data: Data = None,
    release: Release = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the stores and the report. A run resumes from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Recall, adds and deletes beside LangGraph's store, Chroma and mem0, where those are installed."""
    from olvido.lab.bench.speed import chat, run

    if preset != "chat" and release:
        raise InputError("--release goes with --preset chat.")
    publish(partial(chat.run, data, release, out) if preset == "chat" else partial(run.run, preset, out), as_json, out)


@app.command()
def soak(
    preset: Preset = "cpu",
    data: NoData = None,
    store: Annotated[str | None, typer.Option(help="An empty store. Default: a temporary folder.")] = None,
    as_json: Json = False,
) -> None:
    """Processes that share a store, through random kills. Exits with 1 if anything was lost or came back."""
    from olvido.lab.bench.soak import FAULTS, run

    found = publish(partial(run, preset, store), as_json)
    if any(found["results"]["olvido"][fault] for fault in FAULTS):
        raise typer.Exit(1)


@app.command()
def console(preset: Preset = "cpu", data: NoData = None, as_json: Json = False) -> None:
    """How long the console's pages take to open in Chromium, with 10,000 users and 10,000 receipts."""
    require("server", "This benchmark")
    from olvido.lab.bench.console import run

    publish(partial(run, preset), as_json)


@app.command()
def fleet(
    store: Annotated[str, typer.Option(help="An empty PostgreSQL database. The keyring is $OLVIDO_KEYRING.")],
    preset: Annotated[str, typer.Option(help="cpu, quick, writers or million.")] = "cpu",
    data: NoData = None,
    release: Release = None,
    as_json: Json = False,
) -> None:
    """The size of a PostgreSQL store, and the throughput of one and two servers on it."""
    require("server", "This benchmark")
    from olvido.lab.bench import fleet, fleet_scale

    if preset != "writers" and release:
        raise InputError("--release goes with --preset writers.")
    scaled = {"writers": partial(fleet_scale.writers, store, release), "million": partial(fleet_scale.million, store)}
    publish(scaled.get(preset) or partial(fleet.run, preset, store), as_json)
