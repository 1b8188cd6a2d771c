"""Commands that keep memory current."""

from collections import Counter
from typing import Annotated

import typer

from olvido.cli.desk import ForRequest
from olvido.cli.outcomes import receipt_lines
from olvido.cli.terminal import (
    BaseUrl,
    Json,
    Llm,
    Session,
    Store,
    User,
    chat_model,
    one_line,
    opened,
    report,
    report_records,
)
from olvido.records import Update

app = typer.Typer()


@app.command()
def supersede(
    about: Annotated[str, typer.Argument(help="A description of what is no longer true, or its id.")],
    new: Annotated[str, typer.Argument(help="What is true instead.")],
    user: User,
    session: Session = None,
    at: Annotated[str | None, typer.Option(help="Since when, in ISO 8601. Default: now.")] = None,
    reference: ForRequest = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Replace a fact, keeping the old value as history, and print that history.

    Example: olvido supersede "where she lives" "Ana moved to Bergen." --user ana
    """
    with opened(store) as memory, memory.requests.step(reference, user, "corrected"):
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


def _update_lines(update: Update) -> list[str]:
    sides = (("earlier", update.earlier), ("later", update.later))
    return [
        f"{update.score:.2f}  {update.id}",
        *(f"  {side:<7}  {record.local_at:%Y-%m-%d}  {one_line(record.text)}" for side, record in sides),
    ]


@app.command()
def doubts(
    user: User,
    confirm: Annotated[list[str] | None, typer.Option(help="A doubt's id. The later supersedes the earlier.")] = None,
    reject: Annotated[list[str] | None, typer.Option(help="A doubt's id. Both hold.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List the statements that may no longer be true, after settling those that you name.

    Example: olvido doubts --user ana
    """
    with opened(store) as memory:
        if confirm or reject:
            with memory.transaction(user_id=user) as branch:
                for id in reject or ():
                    branch.reject(id)
                for id in confirm or ():
                    branch.confirm(id)
        found = memory.doubts(user_id=user)
    lines = [line for doubt in found for line in _update_lines(doubt)]
    report(as_json, [doubt.to_dict() for doubt in found], lines or ["No doubts."])


@app.command()
def read(
    user: Annotated[str | None, typer.Option(help="Default: every user.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Also read what was read before.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Find the facts and updates in messages that wait to be read. If it is stopped, run it again without --again.

    Example: olvido read --again --dry-run
    """
    with opened(store) as memory:
        users = memory.users() if user is None else [user]
        found = [memory.read(user_id=name, again=again, dry_run=dry_run) for name in users]
    messages, restored = sum(each.messages for each in found), [record for each in found for record in each.restored]
    updates = {"superseded": [u for each in found for u in each.superseded]}
    updates["doubtful"] = [update for each in found for update in each.doubtful]
    lines = [f"Read {messages} message(s)." + " This is a dry run, and nothing was changed." * dry_run]
    for name, listed in updates.items():
        lines += [f"{name.capitalize()}: {len(listed)}", *(line for u in listed for line in _update_lines(u))]
    lines += [f"Current again: {len(restored)}", *(f"  {record.id}  {one_line(record.text)}" for record in restored)]
    value = {name: [update.to_dict() for update in listed] for name, listed in updates.items()}
    value["restored"] = [record.to_dict() for record in restored]
    report(as_json, {"messages": messages, "dry_run": dry_run, **value}, lines)


@app.command()
def hold(
    ids: list[str],
    user: User,
    release: Annotated[
        bool, typer.Option("--release", help="Lift it, and finish the forgets that it stopped.")
    ] = False,
    reference: ForRequest = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Put records under legal hold, so that they survive forget and expiry.

    Example: olvido hold ID --user ana
    """
    with opened(store) as memory, memory.requests.step(reference, user, "released" if release else "held"):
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
