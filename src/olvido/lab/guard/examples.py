"""The guard's cases as the judge meets them, and the further examples that follow from their labels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import regex

from olvido.language.clauses import split
from olvido.language.marks import Mark, by_rarity, guarding
from olvido.language.people import ROLES, SELF, subjects
from olvido.language.terms import terms, words

RESTATES = "restates"
OTHER_PERSON = "other_person"
_STRANGERS = ("sister", "friend", "teacher", "locksmith", "supervisor", "landlady", "neighbour", "client", "optician")


class Hit(NamedTuple):
    clause: str
    mark: Mark
    user: str
    subjects: frozenset[str]


class Sentence(NamedTuple):
    kind: str
    text: str
    by_key: list[Hit]
    by_id: list[Hit]


def sentences(case: dict[str, Any]) -> Iterator[Sentence]:
    """Each with what the guard would ask the judge, after a forget by the key word and after one by id."""
    claims, key = [piece.statement for piece in split(case["told"])], set(terms(case["key"]))
    named = [claim for claim in claims if key <= set(terms(claim))] or claims
    arms = _marks(named, case["key"], case["user"]), _marks(claims, "", case["user"])
    harmless = [(found["kind"], found["text"]) for found in case["harmless"]]
    for kind, text in [*((RESTATES, text) for text in case[RESTATES]), *harmless]:
        clauses = [(piece.statement, set(terms(piece.statement))) for piece in split(text)]
        by_key, by_id = (
            [Hit(clause, m, case["user"], arm[m]) for clause, has in clauses for m in sorted(arm) if has.issuperset(m)]
            for arm in arms
        )
        yield Sentence(kind, text, by_key, by_id)


def _marks(claims: list[str], about: str, user: str) -> dict[Mark, frozenset[str]]:
    found: dict[Mark, frozenset[str]] = {}
    for claim in claims:
        people = subjects(claim, user)
        found |= {mark: people.union(found.get(mark, ())) for mark in guarding(claim, about, people)}
    return found


def variants(sentence: Sentence) -> Iterator[tuple[Hit, str]]:
    """The sentence held against another fact or said of another person, with the kind that it then has."""
    for hit in sentence.by_key[:1]:
        if sentence.kind == RESTATES:
            yield from ((other, OTHER_PERSON) for other in _of_someone_else(hit))
        elif sentence.kind == OTHER_PERSON:
            said = words(hit.clause)
            relatives = [ROLES[word] for word in said if word in ROLES]
            if len(relatives) == 1 and {"your", hit.user} & set(said) and hit.subjects.isdisjoint(relatives[0]):
                yield _about(hit, *relatives[0]), RESTATES
            if "your" in said:
                yield hit._replace(clause=regex.sub(r"\b[Yy]our\b", f"{hit.user.title()}'s", hit.clause)), OTHER_PERSON
        elif "your" not in words(hit.clause):
            # A general statement says nothing of the user, whichever of its words was erased.
            others = [term for term in by_rarity(hit.clause) if term not in hit.mark][:3]
            yield from ((hit._replace(mark=(term,)), sentence.kind) for term in others)


def _of_someone_else(hit: Hit) -> Iterator[Hit]:
    said = words(hit.clause)
    if not ROLES.keys().isdisjoint(said):
        yield from [_about(hit, SELF)] * (SELF not in hit.subjects)
    elif SELF in hit.subjects:
        mentions = [word for word in said if word in ("you", "your", "yours", "i", "my", "me", "user", hit.user)]
        if mentions and {"he", "she", "his", "her", "him"}.isdisjoint(said):
            yield _about(hit, "niece")
        if mentions in (["your"], ["my"], [hit.user]):
            stranger = _STRANGERS[len(hit.clause) % len(_STRANGERS)]
            added = f"'s {stranger}" if mentions == [hit.user] else f" {stranger}'s"
            yield hit._replace(clause=regex.sub(rf"(?i)\b{regex.escape(mentions[0])}\b", rf"\g<0>{added}", hit.clause))


def _about(hit: Hit, *people: str) -> Hit:
    return hit._replace(subjects=frozenset(people).union(token for token in hit.subjects if token.startswith("<name")))
