"""Commands on weights: exporting an adapter, and unlearning from and auditing a model that was trained elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from olvido.cli.terminal import Json, Store, User, opened, progress_bars, report
from olvido.extras import require
from olvido.lab.unlearners.rates import METHODS
from olvido.models.chat import SYSTEM_PROMPT
from olvido.weights.settings import Tuning

app = typer.Typer()
Subject = Annotated[str, typer.Option(help="A model's hub name or folder, or a LoRA adapter's folder.")]
Base = Annotated[str | None, typer.Option(help="The model that it was tuned from, for the fifth membership score.")]
Forget = Annotated[Path, typer.Option(help="JSON, JSON Lines or CSV with question, answer and perhaps reworded.")]
Retain = Annotated[Path | None, typer.Option(help="Examples that it should keep.")]
Unseen = Annotated[Path | None, typer.Option(help="Examples of the same kind that it was never trained on.")]
Layers = Annotated[int, typer.Option(min=1, help="How many top layers of a whole model are trained.")]
Rank = Annotated[int, typer.Option(min=1, help="The rank of the change to a whole model.")]
Batch = Annotated[int, typer.Option(min=1, help="Examples in a step, over all devices.")]
System = Annotated[str, typer.Option(help="The system prompt that it was tuned with. May be empty.")]


@app.command()
def export_adapter(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    user: User,
    id: Annotated[str | None, typer.Option("--id", help="Which, if the user has several.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Copy a user's adapter to a PEFT folder, which no forget can reach. Later receipts list the copy.

    Example: olvido export-adapter ana-adapter --user ana
    """
    with opened(store) as memory:
        copy = memory.export_adapter(folder, user_id=user, adapter_id=id)
    report(as_json, {"export": copy}, [f"Copied to {folder}. Receipts will call this copy {copy}."])


@app.command()
def unlearn(
    model: Subject,
    forget: Forget,
    out: Annotated[Path, typer.Option(help="A new folder. The same command resumes an interrupted run in it.")],
    retain: Retain = None,
    unseen: Unseen = None,
    method: Annotated[
        str | None, typer.Option(help=f"{', '.join(METHODS)}. Default: sbu_calibrated with --unseen, else sbu.")
    ] = None,
    base: Base = None,
    rounds: Annotated[int, typer.Option(min=1, help="Passes over the forget set.")] = 12,
    learning_rate: Annotated[float | None, typer.Option(min=1e-9, help="Default: the method's own.")] = None,
    layers: Layers = 6,
    rank: Rank = 64,
    batch_size: Batch = 16,
    system: System = SYSTEM_PROMPT,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Suppress examples in a model or adapter that was trained elsewhere. This is not erasure.

    Example: olvido unlearn --model tuned --forget forget.jsonl --retain retain.jsonl --out cleaned
    """
    require("models", "Unlearning")
    from olvido.lab.unlearners import requests

    tuning = Tuning(rank=rank, layers=layers, batch_size=batch_size)
    subject = requests.Subject(model, base, forget, retain, unseen, tuning, system)
    with progress_bars() as progress:
        chosen = method or ("sbu_calibrated" if unseen else "sbu")
        found = requests.unlearn(subject, out, chosen, rounds, learning_rate, seed, progress)
    if found:
        report(as_json, found, _unlearning_lines(found))


def _unlearning_lines(found: dict[str, Any]) -> Iterator[str]:
    yield f"Suppressed with {found['method']} in {found['steps']} steps. Round {found['round']} is in {found['out']}."
    yield f"Forgotten answers given verbatim: {found['verbatim_before']:.0%} before, {found['verbatim_after']:.0%} now."
    if found["retained_share"] is not None:
        yield f"Retained: {found['retained_share']:.0%} of what it was."
    yield "It can be brought back. Run `olvido audit` on it, with unseen examples that were not used here."


@app.command()
def audit(
    model: Subject,
    forget: Forget,
    retain: Retain = None,
    unseen: Unseen = None,
    base: Base = None,
    layers: Layers = 6,
    rank: Rank = 64,
    batch_size: Batch = 16,
    system: System = SYSTEM_PROMPT,
    before: Annotated[str | None, typer.Option(help="The model or adapter as it was before unlearning.")] = None,
    as_json: Json = False,
) -> None:
    """Measure what a model still holds of a forget set, and what tuning or quantising it brings back.

    Example: olvido audit --model cleaned --forget forget.jsonl --retain retain.jsonl --unseen holdout.jsonl
    """
    require("models", "An audit")
    from olvido.lab.unlearners import requests
    from olvido.weights.audit import mia_score

    tuning = Tuning(rank=rank, layers=layers, batch_size=batch_size)
    with progress_bars() as progress:
        subject = requests.Subject(model, base, forget, retain, unseen, tuning, system)
        found = requests.run_audit(subject, progress, before)
    needs = {
        "reworded_recall": "a reworded column in --forget",
        "auc_loss": "--unseen",
        "auc_base": "--unseen, and --base for a whole model",
        "choice": "two different answers in --forget",
        "reworded_auc": "--unseen",
        "learnt_auc": "5 examples each in --forget and --unseen",
        "change_auc": "--before",
        "verbatim_after_tuning_on_retain": "--retain",
    }
    skipped = {name: need for name, need in needs.items() if name not in found}
    score = mia_score(found)
    lines = [
        "Each figure has its 95% interval.",
        *(f"  {name:<38} {estimate}" for name, estimate in found.items()),
        *([] if score is None else [f"MIA score under the worst auc_ figure: {score:.2f}, where 1 is ideal."]),
        *(f"Not measured: {name}, which needs {need}." for name, need in skipped.items()),
    ]
    figures = {name: estimate.to_dict() for name, estimate in found.items()}
    report(as_json, {"findings": figures, "mia_score": score, "not_measured": skipped}, lines)
