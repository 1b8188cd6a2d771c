"""Commands for whoever runs a store."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from olvido.cli.outcomes import receipt_lines
from olvido.cli.terminal import Json, Store, opened, progress_bars, report
from olvido.errors import InputError
from olvido.memory.admin import doctor as examination
from olvido.memory.admin import migration
from olvido.memory.admin.restore import restore_backup
from olvido.models import downloads

app = typer.Typer()
Keyring = Annotated[str | None, typer.Option(help="A folder, or vault+https://HOST/MOUNT. Default: $OLVIDO_KEYRING.")]


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    journal: Annotated[Path | None, typer.Option(help="Where to record erasures from now on.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Copy a store while it is in use.

    Example: olvido backup /backups/monday --journal /mnt/other-disk/journal
    """
    with opened(store, journal=journal) as memory:
        made = memory.backup(folder)
    lines = [
        f"Copied to {folder}, up to log entry {made.entry}.",
        f"To restore it you need the journal in {made.journal}.",
    ]
    report(as_json, asdict(made), lines)


@app.command()
def restore(
    what: Annotated[str, typer.Argument(help="A backup's folder, or with --user the id of a superseded record.")],
    journal: Annotated[Path | None, typer.Option(envvar="OLVIDO_JOURNAL", help="The store's journal.")] = None,
    keyring: Keyring = None,
    user: Annotated[str | None, typer.Option(help="Whose record to make current again.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Make a store from a backup, less all that was forgotten since. With --user, undo a wrong supersession.

    Example: olvido restore /backups/monday --journal /mnt/other-disk/journal --store olvido-data
    """
    if user is not None:
        with opened(store) as memory:
            memory.restore(what, user_id=user)
        return report(as_json, {"restored": what}, ["It is current again."])
    if journal is None:
        raise InputError("To restore a backup give --journal, which lists later erasures. For a record, give --user.")
    with progress_bars() as progress:
        done = restore_backup(what, store, journal=journal, keyring=keyring, progress=progress)
    lines = [line for receipt in done.receipts if receipt.status == "pending" for line in receipt_lines(receipt)]
    last = f"The last was job {done.last_job}, at {done.last_time}." if done.erasures else "The journal has none."
    lines += [f"Restored, with {done.erasures} later erasures applied. {last}", f"Its journal is {done.journal}."]
    if done.uncorrected:
        lines.append(
            f"The corrections made for these requests are lost. Make them again: {', '.join(done.uncorrected)}."
        )
    if done.reopened:
        lines.append(f"These open requests have lost their wording, and need new slips: {', '.join(done.reopened)}.")
    if done.tokens:
        lines.append(
            f"It accepts {len(done.tokens)} token(s). Check `olvido token list`: the first release kept no record "
            "of revoking one."
        )
    report(as_json, asdict(done) | {"receipts": [receipt.to_dict() for receipt in done.receipts]}, lines)


@app.command()
def doctor(
    fix: Annotated[bool, typer.Option("--fix", help="Mend what can be mended.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Check integrity, rows, lineage, the journal, jobs, orphaned files and permissions. Exits with 1 on a problem.

    Example: olvido doctor --fix
    """
    with progress_bars() as progress:
        checks = examination.doctor(store, fix=fix, progress=progress)
    lines = [
        f"{check.name:<12} " + (f"fixed    {check.problem}" if check.fixed else f"PROBLEM  {check.problem} {check.fix}")
        if check.problem
        else f"{check.name:<12} ok"
        for check in checks
    ]
    well = all(check.ok for check in checks)
    report(as_json, {"ok": well, "checks": [asdict(check) | {"ok": check.ok} for check in checks]}, lines)
    if not well:
        raise typer.Exit(1)


@app.command()
def migrate(
    target: Annotated[str, typer.Argument(help="A postgresql:// URL, or a new folder.")],
    keyring: Keyring = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Copy a store into one that holds only ciphertext, with its lineage, blocklist, log and receipts.

    Example: olvido migrate postgresql://olvido@db/olvido --keyring vault+https://vault:8200/secret
    """
    with progress_bars() as progress:
        done = migration.migrate(store, target, keyring=keyring, progress=progress)
    lines = [
        f"Copied {done.records} records of {done.users} user(s), and the log.",
        "No later forget reaches the old store or its backups. Delete them once you have checked the new one.",
    ]
    report(as_json, asdict(done), lines)


@app.command()
def fetch(
    folder: Annotated[Path, typer.Argument(help="Where to put the models.")],
    everything: Annotated[bool, typer.Option("--all", help="The multilingual embedder too: 480 MB more.")] = False,
    as_json: Json = False,
) -> None:
    """Download and check the models that a machine with no network needs.

    Example: olvido fetch olvido-models
    """
    models = [*downloads.USUAL, *[downloads.MULTILINGUAL] * everything]
    with progress_bars() as progress:
        downloads.fetch(folder, models, progress)
    lines = [f"Fetched and checked {len(models)} models. Copy {folder} over, and name it in {downloads.OFFLINE}."]
    report(as_json, {"folder": str(folder), "models": {m.repository: m.revision for m in models}}, lines)
