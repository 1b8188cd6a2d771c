"""Plans and receipts as lines of text. What came of the request is always first."""

from collections.abc import Iterator, Mapping, Sequence

from olvido.cli.terminal import one_line
from olvido.forget.request import Plan
from olvido.proof.receipt import Receipt
from olvido.reasons import Kept, Outcome, Reason

_HEADLINES = {
    Outcome.ERASED: ("Erased.", "Would be erased."),
    Outcome.PARTLY_KEPT: ("Partly kept.", "Would be partly kept."),
    Outcome.NOTHING_FOUND: ("Nothing found, so nothing was erased.", "Nothing found. Nothing would be erased."),
    Outcome.NO_SUCH_USER: ("No such user, so nothing was erased.", "No such user. Nothing would be erased."),
    Outcome.PENDING: ("Pending: some places have yet to be cleaned.", "Would stay pending."),
}
_KEPT = {
    Kept.HOLD: "record(s) under legal hold",
    Kept.RELATED: "related mention(s)",
    Kept.INFERRED_VERSION: "possible other version(s) of a fact",
    Kept.DAMAGED: "damaged row(s) that could not be searched",
    Kept.REVIEW: "match(es) left for review",
}


def _headline(headline: str, kept: Mapping[str, int], similar: Sequence[str]) -> Iterator[str]:
    still = ", ".join(f"{kept[why]} {words}" for why, words in _KEPT.items() if kept.get(why))
    yield f"{headline} Still stored: {still}." if still else headline
    if similar:
        yield f"Did you mean {' or '.join(map(repr, similar))}?"


def plan_lines(plan: Plan) -> Iterator[str]:
    yield from _headline(_HEADLINES[plan.outcome][1], plan.kept, plan.similar_users)
    if plan.out_of_reach:
        yield f"Not reachable from here: {', '.join(plan.out_of_reach)}."
    for title, matches in (("Would erase", plan.matches), ("Would keep", plan.near_misses)):
        if matches:
            yield f"{title}:"
            yield from (f"  {m.user_id}  {m.kind:<8}  {one_line(m.text)}  ({m.why})" for m in matches)
    yield f"Places: {', '.join(f'{name} {count}' for name, count in plan.places.items())}. Plan {plan.digest}."


def receipt_lines(receipt: Receipt) -> Iterator[str]:
    yield from _headline(_HEADLINES[receipt.outcome][0], receipt.kept, receipt.similar_users)
    follows = f", after {receipt.follows}" if receipt.follows else ""
    signed = f"log entry {receipt.entry['sequence']}, {receipt.entry['time']}{follows}"
    yield f"Receipt {receipt.id} ({signed}): {receipt.status}"
    yield from _chosen(receipt)
    yield "What became of it:"
    if counts := ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in receipt.counts.items() if count):
        yield f"  {counts}"
    for name, finding in receipt.places.items():
        yield f"  {name:<8} {finding.status:<12} {finding.detail}"
        if finding.figures and finding.status != "untouched":
            yield " " * 24 + ", ".join(f"{figure}={value}" for figure, value in finding.figures.items())


def _chosen(receipt: Receipt) -> Iterator[str]:
    how = {"meaning": "by meaning, which can miss and can overreach", "literal": "by its exact words"}
    way = how.get(str(receipt.entry.get("match")), f"by {receipt.entry.get('selector')}")
    yield f"How it was chosen: {way}. " + (f"Matched {receipt.matched}." if receipt.matched else "Nothing matched.")
    for name, count in receipt.selection.get("reasons", {}).items():
        yield f"  {count:>4}  {Reason.__members__.get(name.upper(), name)}"


def withheld_lines(count: int) -> list[str]:
    return [f"The guard withheld {count} clause(s) that restate something forgotten."] if count else []
