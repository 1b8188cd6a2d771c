"""Commands that put records in and get them out."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from olvido.cli.terminal import Json, Session, Store, User, opened, report, report_records
from olvido.importers import ImportOptions

app = typer.Typer()
Infer = Annotated[bool, typer.Option(help="Find facts, and the updates among them.")]


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="OpenAI messages, LongMemEval, CSV or text.")],
    user: Annotated[str | None, typer.Option(help="Whose it all is. Default: the users that the file names.")] = None,
    format: Annotated[str | None, typer.Option(help="json, csv or text. Default: told from the file.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Default: told from the file.")] = None,
    text_column: Annotated[str | None, typer.Option(help="A table's text column.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy or mdy.")] = None,
    infer: Infer = True,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Store a file's messages, all or none.

    Example: olvido import chats.jsonl --user ana
    """
    options = ImportOptions(format, encoding, text_column, date_order)
    with opened(store, create=True) as memory:
        done = memory.import_file(file, user_id=user, infer=infer, options=options)
    skipped = (f"Skipped {count}: {reason}." for reason, count in done.skipped.items())
    report(as_json, asdict(done), [f"Added {done.added} messages for {done.users} user(s).", *skipped])


@app.command()
def add(
    text: str,
    user: User,
    session: Session = None,
    role: Annotated[str, typer.Option(help="Who said it.")] = "user",
    at: Annotated[str | None, typer.Option(help="When, in ISO 8601. Default: now.")] = None,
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
            {"role": role, "content": text} if role != "user" or text.strip() else text,
            user_id=user,
            session_id=session,
            at=at,
            key=key,
            pinned=pinned,
            expires_at=expires_at,
            infer=infer,
        )
    report_records(as_json, added)


@app.command()
def recall(
    query: str,
    user: User,
    k: Annotated[int, typer.Option("-k", "--k", help="How many.")] = 5,
    as_of: Annotated[str | None, typer.Option(help="What held at this time, in ISO 8601.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Find a user's memories, best first.

    Example: olvido recall "allergies" --user ana
    """
    with opened(store) as memory:
        report_records(as_json, memory.recall(query, user_id=user, k=k, as_of=as_of))


@app.command()
def export(user: User, store: Store = None, as_json: Json = False) -> None:
    """Print every record held for a user.

    Example: olvido export --user ana --json
    """
    with opened(store) as memory:
        report_records(as_json, memory.export(user_id=user))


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
