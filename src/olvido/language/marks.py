"""The terms by which a claim can be recognised when it is said in other words."""

from collections.abc import Collection
from itertools import combinations
from typing import TypeAlias

from olvido.language.escapes import unescaped
from olvido.language.names import names
from olvido.language.rarity import is_identifier, zipf
from olvido.language.terms import content_words, stem, stems, terms

Mark: TypeAlias = tuple[str, ...]
"""One term, or two in sorted order. A text that has all of them restates the claim."""

RAREST = 5
# Ceilings on Zipf frequency. Two words are a mark if theirs add up to less than PAIR.
PAIR = 9.0
RAREST_PAIR = 10.6
SOLE_TERM = 5.3
TELLING = 5.0
ALONE = 4.5
NAMING = 3.5


def by_rarity(text: str) -> dict[str, float]:
    """Each term with its Zipf frequency, rarest first."""
    found = list(set(content_words(unescaped(text))))
    scored = sorted(zip(map(zipf, found), stems(found), strict=True))
    ranked: dict[str, float] = {}
    for frequency, term in scored:
        ranked.setdefault(term, frequency)
    return ranked


def marks(text: str) -> set[Mark]:
    """Pairs of its rare terms. A term counts alone only if it is an identifier or the claim's only one."""
    ranked = list(by_rarity(text).items())[:RAREST]
    found: set[Mark] = {(stem(word),) for word in content_words(unescaped(text)) if is_identifier(word)}
    if len(ranked) == 1 and ranked[0][1] < SOLE_TERM:
        found.add((ranked[0][0],))
    for number, ((one, first), (other, second)) in enumerate(combinations(ranked, 2)):
        if first + second < (PAIR if number else RAREST_PAIR):
            found.add((min(one, other), max(one, other)))
    return found


def telling(text: str) -> set[Mark]:
    """The wider set that is used on a reply known to have seen the claim: any uncommon term is enough."""
    return marks(text) | {(term,) for term, frequency in by_rarity(text).items() if frequency < TELLING}


def naming(text: str) -> set[str]:
    """The terms that are a claim's matter wherever they stand: its names, its numbers and its rare words."""
    rare = {term for term, frequency in by_rarity(text).items() if frequency < NAMING or not term.isalpha()}
    return rare | {term for name in names(unescaped(text)) if name.certain for term in terms(name.written)}


def guarding(claim: str, about: str, subjects: Collection[str]) -> set[Mark]:
    """The marks that make the guard look at a sentence: the claim's, and the words of it that the request names.

    If it names none, any of the claim's rarer terms will do, apart from whom it is about.
    """
    ranked, named = by_rarity(claim), [term for term in by_rarity(about) if term in set(terms(claim))]
    if named and len(named) == len(by_rarity(about)):
        return marks(claim) | marks(about) | {tuple(sorted(named[:2]))}
    people = set(stems(list(subjects)))
    rarest = [term for term in list(ranked)[:RAREST] if term not in people]
    # A fact told in everyday words has no rare term, so its two rarest are held to a looser ceiling.
    return marks(claim) | {(term,) for at, term in enumerate(rarest) if ranked[term] < (TELLING if at < 2 else ALONE)}
