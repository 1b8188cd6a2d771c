"""Commands that put records in and get them out."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from olvido.cli.outcomes import withheld_lines
from olvido.cli.terminal import (
    Json,
    Session,
    Store,
    User,
    has_store,
    opened,
    progress_bars,
    report,
    report_records,
    say,
)
from olvido.errors import InputError
from olvido.memory.files.formats import ImportOptions
from olvido.memory.files.importing import check_file

app = typer.Typer()
Infer = Annotated[bool, typer.Option(help="Find facts, and the updates among them.")]


@app.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(help="An export of ChatGPT, Claude, mem0 or Olvido; messages, a table or text.")
    ],
    user: Annotated[str | None, typer.Option(help="Whose it all is. Default: the users that the file names.")] = None,
    format: Annotated[str | None, typer.Option(help="json, csv or text. Default: told from the file.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Default: told from the file.")] = None,
    text_column: Annotated[str | None, typer.Option(help="A table's text column.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read and count, and store nothing.")] = False,
    infer: Infer = True,
    read_later: Annotated[bool, typer.Option("--read-later", help="Leave facts and updates to `olvido read`.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Store a file's messages, all or none.

    Example: olvido import chats.jsonl --user ana
    """
    options = ImportOptions(format, encoding, text_column, date_order)
    if dry_run or not has_store(store):
        # A file that is refused must not leave a new, empty store behind.
        with progress_bars() as progress:
            done = check_file(file, user, options, progress)
    if not dry_run:
        with opened(store, create=True) as memory:
            done = memory.import_file(file, user_id=user, infer=infer, options=options, read_later=read_later)
    skipped = (f"Skipped {count}: {reason}." for reason, count in done.skipped.items())
    summary = f"{'Read' if dry_run else 'Added'} {done.added} records for {done.users} user(s)."
    report(as_json, asdict(done), [summary, *skipped, *withheld_lines(done.withheld), *done.notices])


@app.command()
def add(
    text: str,
    user: User,
    session: Session = None,
    role: Annotated[str, typer.Option(help="Who said it.")] = "user",
    at: Annotated[str | None, typer.Option(help="When, in ISO 8601. Default: now.")] = None,
    name: Annotated[str | None, typer.Option(help="The name of whoever said it.")] = None,
    key: Annotated[str | None, typer.Option(help="Of the records with one key, the latest is current.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Never supersede it automatically.")] = False,
    expires_at: Annotated[str | None, typer.Option(help="When to erase it, in ISO 8601.")] = None,
    infer: Infer = True,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Store one message.

    Example: olvido add "I am allergic to penicillin." --user ana
    """
    with opened(store, create=True) as memory:
        added = memory.add(
            {"role": role, "content": text, "name": name} if role != "user" or text.strip() else text,
            user_id=user,
            session_id=session,
            at=at,
            key=key,
            pinned=pinned,
            expires_at=expires_at,
            infer=infer,
        )
    report_records(as_json, added)
    for line in withheld_lines(added.withheld):
        say(line, err=True)
    if added.proposed:
        say(
            f"It asks to have something forgotten. To see what, run `olvido forget --asked-in {added[0].id}`.", err=True
        )


@app.command()
def export(
    user: Annotated[str | None, typer.Option(help="Whose memory.")] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="The whole store.")] = False,
    out: Annotated[Path | None, typer.Option(help="A new file. Default: standard output.")] = None,
    format: Annotated[str | None, typer.Option(help="jsonl, which imports again, or csv. Default: by --out.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Print every record held for a user, or write a file with lineage and history.

    Example: olvido export --user ana --out ana.jsonl
    """
    if all_users == (user is not None) or (format and as_json and not out):
        raise InputError("Give either --user or --all-users, and with --format either --out or no --json.")
    with opened(store) as memory:
        if out:
            count = memory.export_file(out, user_id=user, all_users=all_users, format=format)
            report(as_json, {"records": count}, [f"Wrote {count} records to {out}. No forget reaches that file."])
        elif format:
            with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as stream:
                memory.export_file(stream, user_id=user, all_users=all_users, format=format)
        else:
            names = memory.users() if user is None else [user]
            report_records(as_json, [record for name in names for record in memory.export(user_id=name)])


@app.command()
def users(store: Store = None, as_json: Json = False) -> None:
    """List the users who have records.

    Example: olvido users
    """
    with opened(store) as memory:
        names = memory.users()
    report(as_json, names, names)


@app.command()
def reembed(
    embedder: Annotated[str, typer.Option(help="minilm, or sentence-transformers:MODEL.")],
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Change the store to another embedder.

    Example: olvido reembed --embedder minilm
    """
    with opened(store) as memory:
        count = memory.reembed(embedder)
    report(as_json, {"clauses": count}, [f"Embedded {count} clauses."])
