"""Commands that erase, and that prove it."""

import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import regex
import typer

from olvido.cli.outcomes import plan_lines, receipt_lines
from olvido.cli.terminal import Json, Store, Train, User, opened, read_small, report, say
from olvido.errors import InputError
from olvido.forget.request import FIELDS, TARGET, Field, Order, Plan, read_request, with_fields
from olvido.memory import Memory
from olvido.memory.admin.cluster import Ray
from olvido.memory.files.batches import read_batch
from olvido.memory.files.formats.rows import located
from olvido.proof.log import Verification
from olvido.proof.receipt import MAX_RECEIPT, Receipt
from olvido.reasons import Selector

app = typer.Typer()
OptionalUser = Annotated[str | None, typer.Option(help="Whose memory.")]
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
    if file and (approve or any(value != FIELDS[name].default for name, value in target.items())):
        raise InputError("With --file, each request in it says whose data goes and which. Leave the other options out.")
    with opened(store, train=train) as memory:
        if file:
            return _forget_file(memory, file, Order(**fields), dry_run=dry_run, yes=yes, as_json=as_json)
        if dry_run or not (approve or yes):
            plan = memory.forget(dry_run=True, expect_match=fields["expect_match"], **target)
            if dry_run:
                return report(as_json, plan.to_dict(), plan_lines(plan))
            receipt = memory.forget(plan=_reviewed(memory, plan), **fields)
        else:
            request, order = read_request(fields | target)
            [receipt] = memory.engine.forget([(request, replace(order, approved=approve))])
    report(as_json, receipt.to_dict(), receipt_lines(receipt))


def _reviewed(memory: Memory, plan: Plan) -> Plan:
    """The plan as the person at the terminal has changed and confirmed it."""
    hint = " Or change the plan by its numbers, as in +4 -2." * (plan.request.selector is Selector.ABOUT)
    while (typed := _ask(plan_lines(plan, numbered=True), hint)) not in _YES:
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
    _report_receipts(as_json, memory.engine.forget(asked), "")


def _ask(lines: Iterable[str], hint: str = "") -> str:
    for line in lines:
        say(line, err=True)
    say(f"Erase? This cannot be undone. [y/N]{hint}", err=True)
    return sys.stdin.readline().strip().lower()


def _report_receipts(as_json: bool, found: list[Receipt], otherwise: str) -> None:
    lines = [line for receipt in found for line in receipt_lines(receipt)]
    report(as_json, [receipt.to_dict() for receipt in found], lines or [otherwise])


@app.command()
def resume(
    ray: Annotated[str | None, typer.Option(help="Rebuild adapters on the Ray cluster at this address.")] = None,
    ray_threads: Annotated[int, typer.Option(min=1, help="CPU threads for each build on Ray.")] = 1,
    ray_gpus: Annotated[float, typer.Option(min=0, help="GPUs for each build on Ray.")] = 0,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Finish pending forgets. Exits with 1 if any is still pending.

    Example: olvido resume
    """
    # Ray tells of a dead worker on standard output.
    with opened(store) as memory, redirect_stdout(sys.stderr):
        signed = [*memory.resumed, *memory.resume(ray=None if ray is None else Ray(ray, ray_threads, ray_gpus))]
    _report_receipts(as_json, signed, "No forget is pending.")
    if "pending" in {receipt.job_id: receipt.status for receipt in signed}.values():
        raise typer.Exit(1)


@app.command()
def places(
    unregister: Annotated[str | None, typer.Option(help="Stop waiting for this place. It enters the log.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List the places of your own that every forget waits for.

    Example: olvido places --unregister old-logs
    """
    with opened(store) as memory:
        if unregister is not None:
            memory.unregister(unregister)
        report(as_json, names := memory.places(), names or ["No places are registered."])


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
def receipts(user: OptionalUser = None, store: Store = None, as_json: Json = False) -> None:
    """List receipts, oldest first.

    Example: olvido receipts --user ana
    """
    with opened(store) as memory:
        _report_receipts(as_json, memory.receipts(user_id=user), "No receipts.")


@app.command()
def key(store: Store = None, as_json: Json = False) -> None:
    """Print the public key that verifies this store's receipts.

    Example: olvido key > clinic.pem
    """
    with opened(store) as memory:
        report(as_json, {"public_key": memory.public_key}, memory.public_key.splitlines())


@app.command()
def verify(
    receipt: Annotated[Path | None, typer.Option(help="A receipt kept elsewhere, which the log must reach.")] = None,
    public_key: Annotated[Path | None, typer.Option(help="A PEM file. Default: the store's own key.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Check the audit log. With --receipt and --public-key and no --store, check the receipt alone.

    Example: olvido verify --receipt receipt.json --public-key clinic.pem
    """
    pem = None
    if public_key:
        raw = read_small(public_key, 10_000)
        pem = raw.decode(json.detect_encoding(raw), errors="replace")
    held = []
    if receipt:
        content = read_small(receipt, MAX_RECEIPT)
        with located(str(receipt)):
            held.append(Receipt.from_json(content))
    if held and pem is not None and store is None:
        result = Verification(
            0, () if held[0].verify(pem) else ("The receipt was changed, or not signed with this key.",)
        )
        said = f"Its outcome is {held[0].outcome}, and its status is {held[0].status}."
        verdict = f"The receipt's signature is good. {said} No log was checked."
    else:
        with opened(store) as memory:
            result = memory.verify(held, public_key=pem)
        verdict = f"The log is intact: {result.entries} entries, {result.pending} forgets pending."
    report(as_json, {"ok": result.ok, **asdict(result)}, result.problems or [verdict])
    if not result.ok:
        raise typer.Exit(1)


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
