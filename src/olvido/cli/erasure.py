"""Commands that erase."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import regex
import typer

from olvido.cli.outcomes import plan_lines, receipt_lines, report_receipts
from olvido.cli.terminal import Json, Store, Train, User, opened, report, say
from olvido.errors import InputError
from olvido.forget.places.webhooks import TIMEOUT
from olvido.forget.request import FIELDS, TARGET, Field, Order, Plan, read_request, with_fields
from olvido.memory import Memory
from olvido.memory.admin.cluster import Ray
from olvido.memory.files.batches import read_batch
from olvido.reasons import Selector

app = typer.Typer()
_ERASE, _RESTRICT = "Erase?", "Keep it under a hold instead, out of use?"
_YES = ("y", "yes")
_NOT_CONFIRMED = "Not confirmed, so nothing was erased. Pass --yes to skip the question."


def _option(name: str, field: Field) -> Any:
    repeatable = field.kind not in (bool, str, str | None)
    option = typer.Option(field.flag or f"--{name.replace('_', '-')}", help=field.help + " Repeatable." * repeatable)
    return Annotated[list[str] | None if repeatable else field.kind, option]


@app.command()
@with_fields(_option)
def forget(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and stop.")] = False,
    approve: Annotated[str | None, typer.Option(help="Run only if the plan still has this digest.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    restrict: Annotated[bool, typer.Option("--restrict", help="Keep it under a hold, out of use.")] = False,
    file: Annotated[Path | None, typer.Option(help="Many requests: JSON, JSON Lines, CSV or xlsx.")] = None,
    train: Train = True,
    store: Store = None,
    as_json: Json = False,
    **fields: Any,
) -> None:
    """Erase something from records, derived memory, caches and weights, and sign a receipt.

    Example: olvido forget --user ana --about "penicillin allergy" --yes
    """
    target = {name: fields.pop(name) for name in TARGET}
    if file and (approve or restrict or any(value != FIELDS[name].default for name, value in target.items())):
        raise InputError("With --file, each request in it says whose data goes and which. Leave the other options out.")
    with opened(store, train=train) as memory:
        if file:
            return _forget_file(memory, file, Order(**fields), dry_run=dry_run, yes=yes, as_json=as_json)
        if dry_run or not (approve or yes):
            plan = memory.forget(dry_run=True, expect_match=fields["expect_match"], **target)
            if dry_run:
                return report(as_json, plan.to_dict(), plan_lines(plan))
            request, order = read_request(fields, _reviewed(memory, plan, _RESTRICT if restrict else _ERASE))
        else:
            request, order = read_request(fields | target)
            order = replace(order, approved=approve)
        receipt = memory.engine.restrict(request, order) if restrict else memory.engine.forget([(request, order)])[0]
    report(as_json, receipt.to_dict(), receipt_lines(receipt))


def _reviewed(memory: Memory, plan: Plan, question: str) -> Plan:
    """The plan as the person at the terminal has changed and confirmed it."""
    hint = " Or change the plan by its numbers, as in +4 -2." * (plan.request.selector is Selector.ABOUT)
    while (typed := _ask(plan_lines(plan, numbered=True), hint, question)) not in _YES:
        listed, changes = [*plan.matches, *plan.near_misses], regex.findall(r"([+-]) ?(\d{1,6})", typed)
        if not (hint and changes):
            raise InputError(_NOT_CONFIRMED)
        chosen = [(sign, listed[int(n) - 1]) for sign, n in changes if 0 < int(n) <= len(listed)]
        add, drop = ([match.id for sign, match in chosen if sign == wanted] for wanted in "+-")
        try:
            if len(chosen) < len(changes) or any(match.kind == "metadata" for _, match in chosen):
                raise InputError("Only the numbers of clauses in the plan can be added or dropped.")
            plan = memory.forget(plan=plan, add=add, drop=drop, dry_run=True)
        except InputError as error:
            say(str(error), err=True)
    return plan


def _forget_file(memory: Memory, file: Path, order: Order, *, dry_run: bool, yes: bool, as_json: bool) -> None:
    notices: list[str] = []
    asked = read_batch(file, order, notices.append)
    if dry_run or yes:
        for notice in notices:
            say(notice, err=True)
    if dry_run or not yes:
        plans = [memory.engine.forgetter.plan(request, expect_match=each.expect_match) for request, each in asked]
        lines = [line for n, plan in enumerate(plans, 1) for line in (f"Request {n}.", *plan_lines(plan))]
        if dry_run:
            return report(as_json, [plan.to_dict() for plan in plans], lines)
        # Next to the question, where a long plan cannot scroll them away.
        if _ask([*lines, *notices]) not in _YES:
            raise InputError(_NOT_CONFIRMED)
    report_receipts(as_json, memory.engine.forget(asked), "")


def _ask(lines: Iterable[str], hint: str = "", question: str = _ERASE) -> str:
    for line in lines:
        say(line, err=True)
    say(f"{question} This cannot be undone. [y/N]{hint}", err=True)
    return sys.stdin.readline().strip().lower()


@app.command()
def resume(
    ray: Annotated[str | None, typer.Option(help="Rebuild adapters on the Ray cluster at this address.")] = None,
    ray_threads: Annotated[int, typer.Option(min=1, help="CPU threads for each build on Ray.")] = 1,
    ray_gpus: Annotated[float, typer.Option(min=0, help="GPUs for each build on Ray.")] = 0,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Finish pending forgets, and apply the retention rules. Exits with 1 if any is still pending.

    Example: olvido resume
    """
    # Ray tells of a dead worker on standard output.
    with opened(store) as memory, redirect_stdout(sys.stderr):
        signed = [*memory.resumed, *memory.resume(ray=None if ray is None else Ray(ray, ray_threads, ray_gpus))]
    report_receipts(as_json, signed, "No forget is pending.")
    if "pending" in {receipt.job_id: receipt.status for receipt in signed}.values():
        raise typer.Exit(1)


@app.command()
def places(
    register: Annotated[str | None, typer.Option(help="Name a place that every forget is to call at --url.")] = None,
    url: Annotated[str | None, typer.Option(help="Its address.")] = None,
    text: Annotated[bool, typer.Option("--text", help="Send it the erased text too, and not only ids.")] = False,
    timeout: Annotated[float | None, typer.Option(help="Seconds that one call may take. Default: 10.")] = None,
    unregister: Annotated[str | None, typer.Option(help="Stop waiting for this place. It enters the log.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List the places of your own that every forget waits for, or register one at an address.

    Example: olvido places --register crm --url https://crm.example/forget
    """
    if (register is None) != (url is None) or (unregister is not None if register else text or timeout is not None):
        raise InputError("--register and --url go together, with --text and --timeout and without --unregister.")
    with opened(store) as memory:
        if register is not None and url is not None:
            secret = memory.register_url(register, url, text=text, timeout=TIMEOUT if timeout is None else timeout)
            say("The place checks each call's signature with this secret. It is not shown again.", err=True)
            return report(as_json, {"name": register, "secret": secret}, [secret])
        if unregister is not None:
            memory.unregister(unregister)
        found = memory.engine.places.described()
    lines = [
        p["name"] + (f"  at {p['host']}, {'with' if p['text'] else 'no'} text" if "host" in p else "") for p in found
    ]
    report(as_json, [place["name"] for place in found], lines or ["No places are registered."])


@app.command()
def drop_fingerprints(
    user: User,
    runs: Annotated[bool, typer.Option("--runs", help="Also those that recognise old files and history.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Destroy the guard's fingerprints of a user's words. A model can then bring those facts back.

    Example: olvido drop-fingerprints --user ana
    """
    with opened(store) as memory:
        dropped = memory.drop_fingerprints(user_id=user, runs=runs)
    report(as_json, {"dropped": dropped}, [f"Destroyed {dropped} fingerprints."])


@app.command()
def scan(
    text: Annotated[str, typer.Argument(help="The text, or - to read it from standard input.")],
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Search every byte of the store's files for a text. Exits with 1 if it is there.

    Example: olvido scan "penicillin"
    """
    with opened(store) as memory:
        result = memory.scan(sys.stdin.read() if text == "-" else text)
    lines = [f"Found in {file}: {count} of {result.pieces} pieces." for file, count in result.hits.items()]
    absent = f"Not found in {result.files} files, {result.bytes:,} bytes."
    report(as_json, {"found": result.found, **asdict(result)}, lines or [absent])
    if result.found:
        raise typer.Exit(1)
