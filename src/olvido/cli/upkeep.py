"""Commands that keep memory current."""

from collections import Counter
from typing import Annotated

import typer

from olvido.cli.outcomes import receipt_lines
from olvido.cli.terminal import BaseUrl, Json, Llm, Session, Store, User, chat_model, opened, report, report_records

app = typer.Typer()


@app.command()
def supersede(
    about: Annotated[str, typer.Argument(help="A description of what is no longer true, or its id.")],
    new: Annotated[str, typer.Argument(help="What is true instead.")],
    user: User,
    session: Session = None,
    at: Annotated[str | None, typer.Option(help="Since when, in ISO 8601. Default: now.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Replace a fact, keeping the old value as history, and print that history.

    Example: olvido supersede "where she lives" "Ana moved to Bergen." --user ana
    """
    with opened(store) as memory:
        record = memory.supersede(about, new, user_id=user, session_id=session, at=at)
        report_records(as_json, memory.history(record, user_id=user))


@app.command()
def history(
    user: User,
    about: Annotated[str | None, typer.Argument(help="A question, a description or an id.")] = None,
    key: Annotated[str | None, typer.Option(help="Or the fact's key.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Print the versions of a fact, oldest first.

    Example: olvido history "where does she live?" --user ana
    """
    with opened(store) as memory:
        report_records(as_json, memory.history(about, user_id=user, key=key))


@app.command()
def hold(
    ids: list[str],
    user: User,
    release: Annotated[
        bool, typer.Option("--release", help="Lift it, and finish the forgets that it stopped.")
    ] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Put records under legal hold, so that they survive forget and expiry.

    Example: olvido hold ID --user ana
    """
    with opened(store) as memory:
        receipts = memory.hold(ids, user_id=user, on=not release)
    lines = ["Released." if release else "Under legal hold.", *(line for r in receipts for line in receipt_lines(r))]
    report(as_json, {"ids": ids, "held": not release, "receipts": [r.to_dict() for r in receipts]}, lines)


@app.command()
def consolidate(
    user: Annotated[str | None, typer.Option(help="Default: every user.")] = None,
    llm: Llm = None,
    base_url: BaseUrl = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Build summaries, reflections and entities. With --llm, first have it read what it has not.

    Example: olvido consolidate --user ana
    """
    built: Counter[str] = Counter()
    with opened(store, llm=chat_model(llm, base_url)) as memory:
        for name in memory.users() if user is None else [user]:
            if llm:
                memory.extract(user_id=name)
            built.update(memory.consolidate(user_id=name))
    report(as_json, built, [f"Built {count} of kind {kind}." for kind, count in built.items()] or ["Nothing to build."])
