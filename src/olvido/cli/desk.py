"""Commands for a privacy officer: requests, the access export and retention rules."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from olvido.cli.outcomes import report_receipts
from olvido.cli.terminal import Json, Store, User, one_line, opened, report, say
from olvido.errors import InputError
from olvido.memory.desk.requests import PrivacyRequest
from olvido.memory.desk.retention import RetentionPlan, RetentionRule
from olvido.memory.files.exporting import new_file

app = typer.Typer()
requests = typer.Typer(
    no_args_is_help=True,
    help="Keep the queue of requests.\n\nExample: olvido requests open --kind erasure --user ana --reference T-1",
)
retention = typer.Typer(
    no_args_is_help=True, help="Say how long records are kept.\n\nExample: olvido retention set old-chats --days 365"
)
Ticket = Annotated[str | None, typer.Argument(help="The request's reference.", show_default=False)]
Reference = Annotated[str | None, typer.Option(help="The same, as an option.")]
ForRequest = Annotated[str | None, typer.Option(help="The open request that it answers.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count what would be erased, and change nothing.")]


def _one(argument: str | None, option: str | None) -> str:
    if (argument is None) == (option is None):
        raise InputError("Name the request once, by its reference. `olvido requests list` shows them.")
    return argument or option or ""


def _summary(request: PrivacyRequest) -> str:
    left = (request.due - date.today()).days
    standing = request.resolution or (f"{-left} day(s) OVERDUE" if request.overdue else f"{left} day(s) left")
    state = f"{request.state}, {standing}" + ", a forget is pending" * request.pending
    return f"{request.reference}  {request.kind:<11}  due {request.due}  {state}  {request.user_id or ''}".rstrip()


def _in_full(request: PrivacyRequest) -> Iterator[str]:
    yield _summary(request)
    yield f"Received {request.received}." + (f" They asked: {one_line(request.wording)}" if request.wording else "")
    done = [(step.time, step.name) for step in request.steps]
    for each in request.receipts:
        foreign = "" if "requester" in each.entry else " (not made while this request was open)"
        done.append((each.entry["time"], f"receipt {each.id}: {each.outcome}{foreign}"))
    yield from (f"  {time}  {what}" for time, what in sorted(done, key=lambda step: (step[0], step[1] == "closed")))


@requests.command("open")
def open_(
    kind: Annotated[str, typer.Option(help="erasure, access, correction or restriction.")],
    user: Annotated[str | None, typer.Option(help="Whose. Leave it out for someone whom others only mention.")] = None,
    reference: Annotated[str | None, typer.Option(help="Its ticket. It stays on the log. Default: random.")] = None,
    wording: Annotated[str | None, typer.Option(help="What they asked, in their words.")] = None,
    received: Annotated[str | None, typer.Option(help="The day that it came, as 2026-03-01. Default: today.")] = None,
    due: Annotated[str | None, typer.Option(help="The last day for its answer. Default: a month later.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Put a request in the queue. A forget with its reference joins it."""
    with opened(store) as memory:
        made = memory.requests.open(
            kind=kind, user_id=user, reference=reference, wording=wording, received=received, due=due
        )
        if user is not None and not memory.engine.store.user_with_tag(memory.engine.store.keys.user_tag(user)):
            similar = " or ".join(map(repr, memory.engine.forgetter.similar_users(user)))
            say("Nothing is stored under that user id." + f" Did you mean {similar}?" * bool(similar), err=True)
    report(as_json, made.to_dict(), [_summary(made)])


@requests.command("list")
def list_(
    state: Annotated[str, typer.Option(help="open, closed or all.")] = "open",
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List requests, with the first that is due first."""
    with opened(store) as memory:
        found = memory.requests.list(state=state, kind=kind, user_id=user)
    report(as_json, [each.to_dict() for each in found], list(map(_summary, found)) or ["No requests."])


@requests.command()
def show(ticket: Ticket = None, reference: Reference = None, store: Store = None, as_json: Json = False) -> None:
    """Show a request, with what was done for it."""
    with opened(store) as memory:
        found = memory.requests.get(_one(ticket, reference))
    report(as_json, found.to_dict(), _in_full(found))


@requests.command()
def extend(
    due: Annotated[str, typer.Option(help="The new day, as 2026-03-01.")],
    ticket: Ticket = None,
    reference: Reference = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Change the day by which a request is due."""
    with opened(store) as memory:
        found = memory.requests.extend(_one(ticket, reference), due=due)
    report(as_json, found.to_dict(), [_summary(found)])


@requests.command()
def slip(
    ticket: Ticket = None,
    reference: Reference = None,
    out: Annotated[Path | None, typer.Option(help="A new file. Default: standard output.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Print the slip by which the person can check that a receipt is theirs. Do so before closing the request."""
    with opened(store) as memory:
        made = memory.requests.slip(_one(ticket, reference))
    if out is None:
        return print(made.to_json())
    with new_file(out) as file:
        print(made.to_json(), file=file)
    report(as_json, {"file": str(out)}, [f"Wrote {out}. Give it to the person, and keep no copy."])


@requests.command()
def close(
    ticket: Ticket = None,
    reference: Reference = None,
    resolution: Annotated[str, typer.Option(help="answered, refused or withdrawn.")] = "answered",
    store: Store = None,
    as_json: Json = False,
) -> None:
    """End a request. Its wording and its user id are erased, and it has no slip from then on."""
    with opened(store) as memory:
        found = memory.requests.close(_one(ticket, reference), resolution=resolution)
    if found.resolution == "answered" and found.kind == "erasure" and not found.receipts:
        say("No forget had this reference, so nothing of the person's was erased for it.", err=True)
    report(as_json, found.to_dict(), _in_full(found))


@app.command()
def access(
    user: User,
    out: Annotated[list[Path] | None, typer.Option(help="A new .html or .json file. Repeatable.")] = None,
    reference: ForRequest = None,
    speaker: Annotated[list[str] | None, typer.Option(help="Their own name in a group's chat. Repeatable.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Write out everything that is held on a person, for them to read. With no --out it prints the JSON.

    Example: olvido access --user ana --reference T-2 --out ana.html --out ana.json
    """
    for path in out or ():
        if path.suffix.lower() not in (".html", ".htm", ".json") or path.exists():
            raise InputError(f"{path}: --out takes a new file whose name ends in .html or .json.")
    with opened(store) as memory, memory.requests.step(reference, user, "exported"):
        made = memory.access_export(user_id=user, speakers=speaker or ())
        for path in out or ():
            made.save(path)
    for notice in made.notices:
        say(notice, err=True)
    if not out:
        return print(json.dumps(made.content, indent=2))
    files = list(map(str, out))
    report(
        as_json, {"files": files, "notices": made.notices}, [f"Wrote {' and '.join(files)}. No forget reaches that."]
    )


def _rule_line(rule: RetentionRule) -> str:
    conditions = {"kind": rule.kind, "agent": rule.agent_id, "metadata": rule.metadata and json.dumps(rule.metadata)}
    return ", ".join([f"{rule.name}: {rule.days:g} day(s)", *(f"{n} {v}" for n, v in conditions.items() if v)])


def _plan_lines(plan: RetentionPlan) -> Iterator[str]:
    yield _rule_line(plan.rule)
    yield f"  Past it now: {plan.records:,} record(s) of {plan.users:,} user(s), and {plan.held:,} under legal hold."
    yield from [f"  With them, in whole or in part: {plan.following:,} made from them."] * bool(plan.following)
    yield from [f"  {plan.undated:,} thread(s) have no date, and stay."] * bool(plan.undated)


def _condition(given: str) -> dict[str, Any]:
    """A number or `true` on a command line may be stored as that, or as text."""
    name, equals, value = given.partition("=")
    with suppress(ValueError, RecursionError):
        if given.lstrip().startswith("{"):
            return dict(json.loads(given))
        if equals and name and isinstance(typed := json.loads(value), int | float):
            return {name: [typed, value]}
    if not (equals and name) or given.lstrip().startswith("{"):
        raise InputError('--metadata takes KEY=VALUE, or filters as JSON, such as {"tier": {"in": ["free"]}}.')
    return {name: value}


@retention.command("set")
def set_(
    name: Annotated[str, typer.Argument(help="What to call the rule. It stays on the log.")],
    days: Annotated[float, typer.Option(help="How long a record is kept after it was said.")],
    kind: Annotated[str | None, typer.Option(help="Only message, fact, summary, thread or another kind.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's records.")] = None,
    metadata: Annotated[list[str] | None, typer.Option(help="KEY=VALUE, or filters as JSON. Repeatable.")] = None,
    dry_run: DryRun = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Add a rule, or replace one. A running server and `olvido resume` apply it."""
    conditions = list(map(_condition, metadata or ()))
    filters = {"AND": conditions} if len(conditions) > 1 else next(iter(conditions), None)
    with opened(store) as memory:
        plan = memory.retention.set(name, days=days, kind=kind, agent_id=agent, metadata=filters, dry_run=dry_run)
    last = "It was not saved." if dry_run else "It is saved. A running server, or `olvido resume`, erases them."
    report(as_json, plan.to_dict(), [*_plan_lines(plan), last])


@retention.command("list")
def list_rules(store: Store = None, as_json: Json = False) -> None:
    """List the rules."""
    with opened(store) as memory:
        rules = memory.retention.list()
    report(as_json, [rule.to_dict() for rule in rules], list(map(_rule_line, rules)) or ["No rules."])


@retention.command()
def remove(name: str, store: Store = None, as_json: Json = False) -> None:
    """Stop applying a rule."""
    with opened(store) as memory:
        memory.retention.remove(name)
    report(as_json, {"removed": name}, ["Removed."])


@retention.command()
def apply(dry_run: DryRun = False, store: Store = None, as_json: Json = False) -> None:
    """Erase what is past a rule now."""
    with opened(store) as memory:
        if not dry_run:
            return report_receipts(as_json, memory.retention.apply(), "Nothing is past a rule.")
        plans = memory.retention.plan()
    lines = [line for plan in plans for line in _plan_lines(plan)]
    report(as_json, [plan.to_dict() for plan in plans], lines or ["No rules."])
