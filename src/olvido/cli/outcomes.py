"""Plans and receipts as lines of text. What came of the request is always first."""

from collections.abc import Iterator, Mapping, Sequence

from olvido.cli.terminal import one_line, report
from olvido.forget.request import Match, Plan
from olvido.proof.receipt import Receipt
from olvido.reasons import Kept, Outcome, Reason, Selector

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
    Kept.REVIEW: "clause(s) left for review",
}


def _headline(headline: str, kept: Mapping[str, int], similar: Sequence[str]) -> Iterator[str]:
    still = ", ".join(f"{kept[why]} {words}" for why, words in _KEPT.items() if kept.get(why))
    yield f"{headline} Still stored: {still}." if still else headline
    if similar:
        yield f"Did you mean {' or '.join(map(repr, similar))}?"


def plan_lines(plan: Plan, *, numbered: bool = False) -> Iterator[str]:
    """A clause can be added or dropped by its number at a prompt, and otherwise by its id."""
    yield from _headline(_HEADLINES[plan.outcome][1], plan.kept, plan.similar_users)
    if plan.out_of_reach:
        yield f"Not reachable from here: {', '.join(plan.out_of_reach)}."
    yield from plan.notes
    listed, doubtful = [*plan.matches, *plan.near_misses], {match.id for match in plan.review}
    numbers = {(m.id, m.text): f"{n:>3}" if numbered else m.id for n, m in enumerate(listed, 1)}
    kept = [match for match in plan.near_misses if match.id not in doubtful]
    for title, matches in (
        ("Would erase", plan.matches),
        ("Would leave for review", plan.review),
        ("Would keep", kept),
    ):
        yield from [f"{title}:"] * bool(matches)
        for m in matches:
            label = f"{numbers[m.id, m.text]}  " * (plan.request.selector is Selector.ABOUT)
            score = "" if m.score in (None, 0, 1) else f", {m.score:.2f}"
            yield f"  {label}{m.user_id}  {m.kind:<8}  {one_line(m.text)}  ({m.why}{score})"
            yield from _context(m)
    yield f"Places: {', '.join(f'{name} {count}' for name, count in plan.places.items())}. Plan {plan.digest}."


def _context(match: Match) -> Iterator[str]:
    if said := ", ".join(filter(None, [match.speaker and one_line(match.speaker), match.at and match.at[:10]])):
        yield f"         said by {said}"
    for side, text in (("after", match.before), ("before", match.after)):
        yield from [f"         {side} “{one_line(text)}”"] if text else []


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


def report_receipts(as_json: bool, found: list[Receipt], otherwise: str) -> None:
    lines = [line for receipt in found for line in receipt_lines(receipt)]
    report(as_json, [receipt.to_dict() for receipt in found], lines or [otherwise])


def _chosen(receipt: Receipt) -> Iterator[str]:
    how = {"meaning": "by meaning, which can miss and can overreach", "literal": "by its exact words"}
    way = how.get(str(receipt.entry.get("match")), f"by {receipt.entry.get('selector')}")
    yield f"How it was chosen: {way}. " + (f"Matched {receipt.matched}." if receipt.matched else "Nothing matched.")
    yield from (f"  {note}" for note in receipt.selection.get("notes", ()))
    for name, count in receipt.selection.get("reasons", {}).items():
        yield f"  {count:>4}  {Reason.__members__.get(name.upper(), name)}"


def withheld_lines(count: int) -> list[str]:
    return [f"The guard withheld {count} clause(s) that restate something forgotten."] if count else []
