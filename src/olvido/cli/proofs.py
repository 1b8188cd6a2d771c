"""Commands for receipts, and for what proves them."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from olvido.cli.outcomes import report_receipts
from olvido.cli.terminal import Json, Store, opened, read_small, report, say
from olvido.errors import InputError
from olvido.memory.files.exporting import new_file
from olvido.memory.files.formats.rows import located
from olvido.proof.checkpoint import Checkpoint, origin_of, verifier_key
from olvido.proof.log import Verification
from olvido.proof.proofs import MAX_PROOF, Proof
from olvido.proof.receipt import Receipt
from olvido.proof.signers import read_signers
from olvido.proof.slip import Slip
from olvido.reasons import Selector

T = TypeVar("T")
app = typer.Typer()


def _read(path: Path | None, parse: Callable[[str], T]) -> T | None:
    if path is None:
        return None
    raw = read_small(path, MAX_PROOF)
    with located(str(path)):
        return parse(raw.decode(json.detect_encoding(raw), errors="replace"))


def _checkpoint(text: str) -> Checkpoint:
    """A proof has one too."""
    return Proof.from_json(text).checkpoint if text.lstrip().startswith("{") else Checkpoint.from_text(text)


@app.command()
def receipts(
    user: Annotated[str | None, typer.Option(help="Whose memory.")] = None,
    reference: Annotated[str | None, typer.Option(help="Only those with this ticket.")] = None,
    since: Annotated[str | None, typer.Option(help="Only from this day on, in UTC, as 2026-03-01.")] = None,
    until: Annotated[str | None, typer.Option(help="Only up to and with this day.")] = None,
    outcome: Annotated[
        str | None, typer.Option(help="erased, partly_kept, nothing_found, no_such_user or pending.")
    ] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List receipts, oldest first.

    Example: olvido receipts --reference T-1
    """
    with opened(store) as memory:
        found = memory.receipts(user_id=user, reference=reference, since=since, until=until, outcome=outcome)
    report_receipts(as_json, found, "No receipts.")


@app.command()
def key(
    rotate: Annotated[bool, typer.Option("--rotate", help="First change to a new signing key.")] = False,
    note: Annotated[bool, typer.Option("--note", help="In the form that readers of signed notes take.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Print the public key that verifies this store's receipts.

    Example: olvido key > clinic.pem
    """
    with opened(store) as memory:
        signers = read_signers(pem := memory.rotate_key() if rotate else memory.public_key)
    notes = [verifier_key(origin_of(signers[0].key), signer.key) for signer in reversed(signers)]
    report(as_json, {"public_key": pem, "note_keys": notes}, notes if note else pem.splitlines())


@app.command()
def checkpoint(
    out: Annotated[Path | None, typer.Option(help="A new file. Default: standard output.")] = None,
    timestamp: Annotated[str | None, typer.Option(help="An RFC 3161 authority's URL. It writes OUT.tsr too.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Sign the size and the Merkle root of the log. Whoever keeps this can catch a later change to it.

    Example: olvido checkpoint --out 2026-03.checkpoint
    """
    if timestamp and not out:
        raise InputError("--timestamp needs --out: the timestamp is written beside the checkpoint.")
    with opened(store) as memory:
        made = memory.checkpoint()
    fields = {"checkpoint": made.text, "origin": made.origin, "size": made.size, "root": made.root.hex()}
    if out:
        with new_file(out) as file:
            file.write(made.text)
            if timestamp:
                with new_file(out.with_name(out.name + ".tsr")) as beside:
                    beside.buffer.write(made.timestamp(timestamp))
    if out or as_json:
        return report(as_json, fields, [f"Wrote {out}{f' and {out}.tsr' * bool(timestamp)}, at entry {made.size}."])
    # It is signed as UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(made.text.encode())


@app.command()
def prove(
    receipt: Annotated[Path | None, typer.Option(help="Show that the log has this receipt.")] = None,
    reference: Annotated[str | None, typer.Option(help="In its place, the latest receipt with this ticket.")] = None,
    since: Annotated[Path | None, typer.Option(help="Show that the log has only grown since this checkpoint.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Print a proof, as JSON, that someone can check with no store.

    Example: olvido prove --receipt receipt.json --since 2026-03.checkpoint > proof.json
    """
    if (receipt and reference) or not (receipt or reference or since):
        raise InputError("Give --receipt or --reference, or --since, or one of each.")
    held, earlier = _read(receipt, Receipt.from_json), _read(since, _checkpoint)
    with opened(store) as memory:
        if reference and not (held := next(reversed(memory.receipts(reference=reference)), None)):
            raise InputError("No receipt has that reference. `olvido receipts` lists them.")
        print(memory.prove(held, since=earlier).to_json())


@app.command()
def verify(
    receipt: Annotated[Path | None, typer.Option(help="A receipt kept elsewhere, which the log must reach.")] = None,
    public_key: Annotated[Path | None, typer.Option(help="A PEM file. Default: the store's own key.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="An earlier one, which the log must have grown from.")] = None,
    proof: Annotated[Path | None, typer.Option(help="Check this proof, in place of a store's log.")] = None,
    slip: Annotated[Path | None, typer.Option(help="Check that the receipt is about this slip's request.")] = None,
    user: Annotated[str | None, typer.Option(help="With --slip: your own user id.")] = None,
    wording: Annotated[str | None, typer.Option(help="With --slip: what you asked, to check that too.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Check the audit log. With --proof or --slip, or with --receipt and --public-key, no store is needed.

    Example: olvido verify --receipt receipt.json --public-key clinic.pem
    """
    pem, held, earlier = _read(public_key, str), _read(receipt, Receipt.from_json), _read(checkpoint, _checkpoint)
    given, mine = _read(proof, Proof.from_json), _read(slip, Slip.from_json)
    if (user or wording) and not mine:
        raise InputError("--user and --wording go with --slip.")
    if given or mine or (held and pem is not None and store is None and not earlier):
        if store is not None or (earlier and not given):
            raise InputError(
                "A proof or a slip is checked with no --store, and with a slip --checkpoint needs --proof."
            )
        if (key := pem if pem is not None else mine.public_key if mine else None) is None:
            raise InputError("--proof needs --public-key. Get the key apart from the proof.")
        result, verdict = _without_a_store(key, held, earlier, given, mine, user, wording)
    else:
        with opened(store) as memory:
            result = memory.verify(held or (), public_key=pem, checkpoint=earlier)
        verdict = f"The log is intact: {result.entries} entries, {result.pending} forgets pending."
        verdict += " It has only grown since the checkpoint." * bool(earlier)
    if mine and pem is None and result.ok and not as_json:
        say("The key was the slip's own. Pass --public-key if the service publishes its key.", err=True)
    report(as_json, {"ok": result.ok, **asdict(result)}, result.problems or [verdict])
    if not result.ok:
        raise typer.Exit(1)


def _without_a_store(
    key: str,
    held: Receipt | None,
    earlier: Checkpoint | None,
    proof: Proof | None,
    slip: Slip | None,
    user: str | None,
    wording: str | None,
) -> tuple[Verification, str]:
    receipt, problems, said = proof.receipt if proof else held, list[str](), list[str]()
    if proof:
        problems += proof.verify(key, since=earlier).problems
        problems += ["The proof is not for this receipt."] * (held not in (None, receipt))
    elif held and not slip and not held.verify(key):
        problems.append("The receipt was changed, or not signed with this key.")
    if slip:
        if receipt is None:
            raise InputError("--slip needs --receipt, or a --proof that was made for a receipt.")
        problems += slip.check(proof or receipt, user_id=user, wording=wording, public_key=key).problems
        whole = receipt.entry.get("selector") == Selector.EVERYTHING
        said.append(f"The receipt is about you and your request {slip.reference}.")
        said.append("It is for everything under your id." if whole else "It is for a part that the operator chose.")
    if receipt:
        said += [
            "The receipt's signature is good.",
            f"Its outcome is {receipt.outcome}, and its status is {receipt.status}.",
        ]
    if proof:
        said.append(f"{'It is in a' if receipt else 'This is a signed'} log of {proof.checkpoint.size} entries.")
        said.append("The log has only grown since your checkpoint." if earlier else "No earlier checkpoint was given.")
    verdict = " ".join(said if proof else [*said, "No log was checked."])
    return Verification(proof.checkpoint.size if proof else 0, tuple(dict.fromkeys(problems))), verdict
