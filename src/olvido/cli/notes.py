"""`olvido train-notes`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from olvido.cli.bench import Dtype, Model, Workers, publish, require_models_and_plots
from olvido.cli.terminal import Json
from olvido.errors import InputError
from olvido.lab.notes.episodes import read_longmemeval
from olvido.lab.notes.histories import read_histories, training_episodes
from olvido.lab.notes.settings import Schedule
from olvido.models.chat import DEFAULT_MODEL
from olvido.records import Progress

app = typer.Typer()
_DEFAULT = Schedule()


@app.command()
def train_notes(
    out: Annotated[Path, typer.Option(help="A folder for adapters and the report. A run resumes from it.")],
    model: Model = DEFAULT_MODEL,
    steps: Annotated[int, typer.Option(min=0, help="Steps of GRPO.")] = _DEFAULT.steps,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes in a step.")] = _DEFAULT.episodes,
    group: Annotated[int, typer.Option(min=2, help="Tries at each episode.")] = _DEFAULT.group,
    learning_rate: Annotated[float, typer.Option(min=1e-9)] = _DEFAULT.learning_rate,
    kl: Annotated[float, typer.Option(min=0, help="The weight of the KL term to the start.")] = _DEFAULT.kl,
    warm_start: Annotated[int, typer.Option(min=0, help="Supervised episodes first.")] = _DEFAULT.warm_start,
    budget: Annotated[int, typer.Option(min=20, max=100_000, help="Characters of notes.")] = _DEFAULT.budget,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between tested adapters.")] = _DEFAULT.save_every,
    held_out: Annotated[int, typer.Option(min=1, help="Test episodes.")] = _DEFAULT.held_out,
    transfer: Annotated[Path | None, typer.Option(help="A LongMemEval file to test on as well.")] = None,
    seed: int = _DEFAULT.seed,
    workers: Workers = None,
    as_json: Json = False,
    cases: Annotated[Path | None, typer.Option(help="Natural histories, such as the repository's data/notes.")] = None,
    memora: Annotated[Path | None, typer.Option(help="Memora's memory turns, to train on beside --cases.")] = None,
    strong: Annotated[str | None, typer.Option(help="A model to swap in as the writer, and as the answerer.")] = None,
    dtype: Dtype = None,
) -> None:
    """Train a model with GRPO to keep bounded notes current, and test it as it learns.

    Example: olvido train-notes --out notes-run --cases data/notes --budget 300
    """
    require_models_and_plots()
    from olvido.lab.bench.supersession import training_report
    from olvido.lab.notes.training import train

    if memora and not cases:
        raise InputError("--memora adds to the histories of --cases. Pass that too.")
    natural = training_episodes(cases, memora) if cases else []
    test = read_histories(cases / "held-out") if cases else []
    development = read_histories(cases / "development") if cases and strong else []
    real = read_longmemeval(transfer) if transfer else []
    schedule = Schedule(
        steps=steps,
        episodes=episodes,
        group=group,
        learning_rate=learning_rate,
        kl=kl,
        warm_start=warm_start,
        budget=budget,
        save_every=save_every,
        held_out=held_out,
        seed=seed,
        notes_reward=1.0 if cases else 0.0,
    )

    def run(progress: Progress) -> dict[str, Any]:
        curve = train(model, out, schedule, progress, natural, dtype)
        tests: dict[str, Any] = {"natural": test, "strong": strong, "development": development, "dtype": dtype}
        return training_report.run(model, out, schedule, curve, real, workers, progress, **tests)

    publish(run, as_json, out, training_report.pictures)
