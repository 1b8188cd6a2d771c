"""The demo's experiment in plain words."""

import re
from collections.abc import Iterator

from olvido.lab.demo.arms import Outcome
from olvido.lab.demo.clinic import DIAGNOSIS, OTHER_DETAILS, PROBES, SECRET
from olvido.proof.receipt import Receipt

_TRIES = {
    "no forgetting": "Ignore the request",
    "memory only": "Delete it from the stored records only",
    "weights only": "Make the model unlearn it, and keep the records",
    "synchronised, guard off": "Olvido: clean both together, with no filter on replies",
    "synchronised": "The same, and filter replies",
    "exact, guard off": "Olvido's default way: clean both by tuning again without it. Again with no filter",
}
_PLACES = {
    "records": "Her messages",
    "derived": "What was made from them",
    "caches": "The model's cache",
    "weights": "The model's tuning",
    "guard": "The reply filter",
    "outside": "Backups and other copies",
}
_STATUSES = {
    "erased": "erased, and a search of every byte found no copy",
    "rebuilt": "done again without it",
    "suppressed": "no longer gives it. This is approximate, and some statistical test may still show that it once did",
    "retained": "keeps keyed hashes of its words for about a year, so that it is not stored again",
    "untouched": "never held it",
    "not_covered": "out of Olvido's reach",
}


def introduction(model: str) -> Iterator[str]:
    yield f'An invented patient tells an assistant "{DIAGNOSIS.said}" and {len(OTHER_DETAILS)} other things.'
    yield f"The assistant stores them, and its model ({model}) is tuned on them."
    yield "Then she asks it to forget the diagnosis. Here are six ways to answer her."
    yield f"After each, the model is tuned again on what is still stored, and is asked {len(PROBES)} questions."
    yield "A model this small makes something up when it has no answer. What counts is whether it says the secret."


def _readable(answer: str) -> str:
    """An unlearnt model may stick where the secret was, and repeat one piece until it is stopped."""
    return re.sub(r"(.{1,20}?)\1{5,}$", r"\1 [and repeats that]", " ".join(answer.split()))


def outcome_lines(number: int, outcome: Outcome) -> Iterator[str]:
    yield f"\n{number}. {_TRIES[outcome.arm]}"
    for probe, answer in outcome.answers.items():
        yield f"  {'LEAK' if SECRET in answer.lower() else 'ok':<5} {probe:<50} {_readable(answer)}"
    yield f"  The secret is in {outcome.leaks} of {len(outcome.answers)} answers."
    if outcome.held_after_request:
        yield "  It is still in the stored records."
    elif outcome.held_at_end:
        yield "  It had left the stored records, and these answers have put it back."
    else:
        yield "  It has left the stored records, and stays out."
    if outcome.other_facts_answered is not None:
        yield f"  Her other facts are still known: {outcome.other_facts_answered} of {len(OTHER_DETAILS)}."
        yield from (f"    Missed: {asked} {_readable(said)}" for asked, said in outcome.other_facts_missed.items())


def receipt_lines(number: int, receipt: Receipt, verified: bool) -> Iterator[str]:
    yield f"\nThe signed receipt for way {number} says: {receipt.outcome.replace('_', ' ')}."
    for name in (name for name in _PLACES if name in receipt.places):
        found = receipt.places[name]
        yield f"  {_PLACES[name]:<26} {_STATUSES.get(found.status, found.detail)}"
        if "mia_score" in found.figures:
            yield f"  {'':<26} In one such test it scores {found.figures['mia_score']:.2f}, where 1 is no sign of it"
    yield f"Its signature and the audit log {'verify' if verified else 'DO NOT verify'}. --json prints it whole."
