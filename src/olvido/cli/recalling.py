"""Commands that ask a user's memory: recall, context and profile."""

import json
from typing import Annotated, Any

import typer

from olvido.cli.terminal import Json, Store, User, opened, report, report_records
from olvido.errors import InputError
from olvido.recall.context import PROFILE_SIZE
from olvido.records import Context

app = typer.Typer()
Count = Annotated[int, typer.Option("-k", "--k", help="How many.")]
AsOf = Annotated[str | None, typer.Option(help="What held at this time, in ISO 8601.")]
Since = Annotated[str | None, typer.Option(help="Only what was said from this day or time on, in ISO 8601.")]
Until = Annotated[str | None, typer.Option(help="Only what was said up to and including this day or time.")]
AskedAt = Annotated[str | None, typer.Option(help='The time that "last month" is counted from. Default: now.')]
Filters = Annotated[str | None, typer.Option(help='Filters as JSON, such as {"agent_id": "shop"}.')]
Rerank = Annotated[bool, typer.Option("--rerank", help="Have a cross-encoder read the best 30 messages.")]


def _filters(given: str | None) -> Any:
    try:
        return None if given is None else json.loads(given)
    except (ValueError, RecursionError):
        raise InputError('--filters is not JSON. Give an object, such as \'{"agent_id": "shop"}\'.') from None


def _report(as_json: bool, found: Context, empty: str) -> None:
    records = {name: [record.to_dict() for record in getattr(found, name)] for name in ("records", "profile")}
    value = {"text": found.text, **records, "sources": found.sources, "withheld": found.withheld}
    report(as_json, value, found.text.splitlines() or [empty])


@app.command()
def recall(
    query: str,
    user: User,
    k: Count = 5,
    as_of: AsOf = None,
    since: Since = None,
    until: Until = None,
    asked_at: AskedAt = None,
    filters: Filters = None,
    rerank: Rerank = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show what makes up each score.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Find a user's memories, best first.

    Example: olvido recall "allergies" --user ana --explain
    """
    limits: dict[str, Any] = {"as_of": as_of, "since": since, "until": until, "filters": _filters(filters)}
    with opened(store) as memory:
        hits = memory.recall(query, user_id=user, k=k, asked_at=asked_at, rerank=rerank, explain=explain, **limits)
    report_records(as_json, hits)


@app.command()
def context(
    query: str,
    user: User,
    budget: Annotated[int, typer.Option(help="The most that the text may have.")] = 2000,
    unit: Annotated[str, typer.Option(help="Of the budget: characters or tokens.")] = "characters",
    k: Count = 10,
    profile: Annotated[bool, typer.Option(help="Lead with the profile.")] = True,
    as_of: AsOf = None,
    since: Since = None,
    until: Until = None,
    asked_at: AskedAt = None,
    filters: Filters = None,
    rerank: Rerank = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Show what a model would be given with a message.

    Example: olvido context "what should I cook?" --user ana
    """
    limits: dict[str, Any] = {"as_of": as_of, "since": since, "until": until, "filters": _filters(filters)}
    limits |= {"budget": budget, "unit": unit, "k": k}
    with opened(store) as memory:
        found = memory.context(query, user_id=user, profile=profile, asked_at=asked_at, rerank=rerank, **limits)
    _report(as_json, found, "Nothing in memory bears on that.")


@app.command("profile")
def show_profile(
    user: User,
    budget: Annotated[int, typer.Option(help="The most characters.")] = PROFILE_SIZE,
    as_of: AsOf = None,
    filters: Filters = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Show the few lasting facts that an assistant should always know.

    Example: olvido profile --user ana
    """
    with opened(store) as memory:
        found = memory.profile(user_id=user, budget=budget, as_of=as_of, filters=_filters(filters))
    _report(as_json, found, "No lasting facts.")
