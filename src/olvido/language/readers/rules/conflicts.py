"""Finding, with no model, the stored claims that a new one makes untrue.

Two claims conflict only if they have the same subject and one of these holds:
  they give different values to an attribute that has one at a time;
  they are the same sentence up to its value, and its grammar allows only one ("the capital of X is ...");
  one denies the other, or says that it has been replaced.
Anything else may be true together, and stays.
"""

from collections.abc import Iterable

import regex

from olvido.language import grammar
from olvido.language.readers.protocol import Known, Statement
from olvido.language.readers.rules.attributes import ATTRIBUTES
from olvido.language.readers.rules.claims import LIKING, Claim, caseless, read_claim
from olvido.language.terms import FUNCTION_WORDS, terms

CANDIDATES_A_TERM = 100

_DAY = caseless(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|january|february|march|april|may|june|july|august|\w+[mo]ber"
)
_COPULAS = frozenset("is are was were es est".split())
_ONE_OF_MANY = frozenset(
    terms(
        """friend colleague coworker sister brother son daughter child kid cousin aunt uncle neighbour neighbor hobby
        interest allergy symptom medication diagnosis goal pet dog cat task question problem idea client student"""
    )
)
_ONE_VALUE = frozenset(
    terms(
        """favourite favorite preferred current main primary name colour color job title role status password
        address email number language editor browser team manager plan size type day favorito prefere preferee"""
    )
)
_MANY_OBJECTS = frozenset(
    terms("interested invited involved diagnosed treated seen used prescribed enrolled worried excited asked")
)
_NUMBER = caseless(r"[$€£]?\d[\d.,:]*k?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve")
_QUANTITY_VERBS = frozenset(
    "have has own owns weigh weighs earn earns cost costs owe owes pay pays take takes tengo tiene".split()
)


def overrides(new: Claim, old: Claim) -> bool:
    if not (new.present and old.present) or new.adds:
        return False
    if new.denies == old.denies and _same_frame(new, old):
        return True
    if new.subject != old.subject:
        return False
    if new.denies != old.denies:
        denial, claim = (new, old) if new.denies else (old, new)
        spare = len(claim.about - denial.about)
        # "I don't eat meat on Fridays" does not deny "I eat meat", but "I don't eat meat" denies that one.
        fits = bool(denial.about - {"like"}) and denial.about <= claim.about and not denial.points_back
        # One word says little: "I haven't started" denies nothing in particular.
        return fits and spare <= (3 if len(denial.about) > 1 or denial.ends else 0)
    if new.replaced and new.replaced <= old.about - old.replaced:
        return len(old.about - new.replaced) <= 2
    return any(
        not (value <= old.values[name] or old.values[name] <= value)
        for name, value in new.values.items()
        if name in old.values
    )


def _same_frame(new: Claim, old: Claim) -> bool:
    """Whether the two differ only in one value, in a place that can hold only one."""
    a, b = ([grammar.bare(token) for token in claim.tokens] for claim in (new, old))
    shared = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
    if shared < 2 or new.denies:
        return False
    frame = a[:shared]
    if frame[-1] in ("prefer", "prefers") and new.changes:
        return len(a) == len(b) == shared + 1
    counts = frame[-1] in _QUANTITY_VERBS or (
        new.changes and not grammar.PAST_FORMS.intersection(frame) and frame[-1] != "is"
    )
    if _NUMBER.fullmatch(a[shared]) and _NUMBER.fullmatch(b[shared]) and counts:
        return terms(" ".join(a[shared + 1 :])) == terms(" ".join(b[shared + 1 :]))
    # The values may begin alike, as two universities do: the frame ends at its last verb or preposition.
    while frame and (frame[-1] not in grammar.LINKS | _COPULAS or _inside_name(new.tokens, len(frame) - 1)):
        frame.pop()
    values = [claim.tokens[len(frame) :] for claim in (new, old)]
    one, other = ({grammar.bare(token) for token in value} - FUNCTION_WORDS for value in values)
    if len(frame) < 2 or one <= other or other <= one or max(map(len, values)) > 9:
        return False
    named = all(any(token[0].isupper() or regex.search(r"[\d@]", token) for token in value[:2]) for value in values)
    before = " ".join(frame[:-1])
    if frame[-1] in _COPULAS:
        definite = frame[0] in grammar.DETERMINERS or "'s" in before
        head = set(terms(before))
        single = bool(head & _ONE_VALUE) or new.changes or (frame[0] == "the" and "of" in frame and named)
        alike = _kind(values[0][0]) == _kind(values[1][0]) or bool(head & _ONE_VALUE)
        return definite and alike and (single or (named and not head & _ONE_OF_MANY))
    copula = next((i for i, word in enumerate(frame) if word in _COPULAS | {"am"}), None)
    if len(frame) > 4 and frame[-3] == "the" and frame[-1] == "of":
        # "born in the city of ...": the article says that there is one.
        told_of_another = not {"i", "we"} & set(frame) and not set(terms(before)) & LIKING
        return told_of_another and frame[-4] not in grammar.PAST_FORMS and (named or max(map(len, values)) <= 3)
    participle = copula is not None and copula + 1 < len(frame) and regex.fullmatch(r"\w+ed|born", frame[copula + 1])
    return named and bool(participle) and not set(terms(before)) & _MANY_OBJECTS


def _kind(token: str) -> str:
    """A meeting can be on Monday, at 3 and on Zoom all at once."""
    word = grammar.bare(token)
    return "day" if _DAY.fullmatch(word) else "number" if _NUMBER.match(word) and not word.isalpha() else "other"


def _inside_name(tokens: tuple[str, ...], position: int) -> bool:
    return tokens[position] == "of" and tokens[position - 1][0].isupper()


def candidates(new: Statement, known: Known) -> Iterable[Statement]:
    """Those that share one of its rarest terms, or give its subject the same attribute."""
    claim = new.once(read_claim)
    if not claim.present:
        return ()
    shared = sorted((t for t in set(terms(new.text)) if known.frequency(t) > 1), key=lambda t: (known.frequency(t), t))
    lookups = [{term} for term in shared[:3]]
    subject = set(terms(" ".join(claim.subject)))
    lookups += [subject | {cue} for a in ATTRIBUTES if a.name in claim.values for cue in sorted(a.cues)]
    return {other.id: other for wanted in lookups for other in known.holding(wanted, CANDIDATES_A_TERM)}.values()
