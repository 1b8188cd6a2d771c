"""The parts of a description that must match exactly, allowing for spelling: identifiers and names."""

from collections.abc import Sequence

import regex

from olvido.language import names as naming
from olvido.language.identifiers import Identifier, identifiers
from olvido.language.names import Name
from olvido.language.rarity import zipf
from olvido.language.readers.protocol import Statement
from olvido.language.terms import content_words, fold, terms, words
from olvido.reasons import Reason

FRAMING = frozenset(
    """everything anything whatever information info details detail data record records facts fact mention mentions
    related regarding concerning memories memory know said told forget delete erase remove user todo sobre tout
    concernant""".split()
)
_REFERS_BACK = regex.compile(r"(?i)(?:he|she|his|her)\b")


def with_identifier(
    wanted: list[Identifier], clauses: Sequence[Statement], near: dict[str, Reason]
) -> dict[str, Reason]:
    """The clauses that have one of these. Those with one that is only similar are added to `near`."""
    found = {}
    handles = {one.written[1:] for one in wanted if one.written.startswith("@")}
    for clause in clauses:
        held = identifiers(clause.text)
        bare = handles & {token.strip(".,;:()\"'") for token in fold(clause.text).split()}
        if bare or any(one.is_same(other) for one in wanted for other in held):
            found[clause.id] = Reason.IDENTIFIER
        elif any(one.resembles(other) for one in wanted for other in held):
            near[clause.id] = Reason.SIMILAR_IDENTIFIER
    return found


def names_in(about: str, clauses: Sequence[Statement]) -> list[Name]:
    """The description's names. People are careless with capitals, so how memory writes a word settles it."""
    # A whole phrase in a script with no capitals is not a name, and is left to similarity and shared terms.
    if not regex.search(r"\p{Cased}", about) and (len(about.split()) > 2 or len(about) > 12):
        return []
    texts = [clause.text for clause in clauses]
    if not about.islower():
        return [name for name in naming.names(about) if _is_name(name, texts, about)]
    singles = (naming.name_of(word) for word in content_words(about) if word not in FRAMING | naming.TITLES)
    kept = [name for name in singles if _is_name(name, texts, about)]
    whole = " ".join(name.written for name in kept)
    return [naming.name_of(whole)] if len(kept) > 1 and whole in fold(about) else kept


def _is_name(name: Name, texts: list[str], about: str) -> bool:
    stems, spelt = set(terms(name.written)), fold(name.written)
    having = [text for text in texts if spelt in fold(text) or any(stem in fold(text) for stem in stems)]
    mentions = [(m, text) for text in having for m in naming.names(text) if set(m.parts) & set(name.parts)]
    in_lower_case = any(stems & set(terms(" ".join(regex.findall(r"(?<!\S)\p{Ll}+(?![\w.@]\w)", t)))) for t in having)
    capitalised = not about.islower()
    if any(not text.startswith(m.written) or len(m.parts) > 1 for m, text in mentions):
        return capitalised or not in_lower_case
    if mentions:
        # Memory has it only where a sentence starts. "Rose" is still a name beside "the price rose".
        return not in_lower_case or (capitalised and zipf(spelt) > 4.2)
    opens = about.startswith(name.written) and len(name.parts) == 1 and name.latin
    return capitalised and not in_lower_case and (zipf(spelt) < 3 or not opens)


def with_names(
    people: list[Name], clauses: Sequence[Statement], near: dict[str, Reason], *, any_of: bool
) -> dict[str, Reason]:
    """The clauses with the first name, and with every other that memory knows; or with `any_of` them."""
    mentions = {clause.id: naming.names(clause.text) for clause in clauses}
    per_name = [_mentioning(person, clauses, mentions, near) for person in people]
    ids = set.union(*per_name) if any_of else per_name[0].intersection(*filter(None, per_name))
    return {clause.id: Reason.NAME for clause in clauses if clause.id in ids}


def _mentioning(
    person: Name, clauses: Sequence[Statement], mentions: dict[str, list[Name]], near: dict[str, Reason]
) -> set[str]:
    # "Maeve" alone means Maeve Doyle unless memory knows another Maeve.
    others = [m for found in mentions.values() for m in found if len(m.parts) > 1 and not naming.holds(m, person)]
    short = {p for p in person.parts if len(p) > 2 and not any(p in m.parts for m in others) and zipf(p) < 4.9}
    having: set[str] = set()
    last: tuple[str, int] | None = None
    for clause in clauses:
        found = mentions[clause.id]
        named = any(naming.holds(m, person) or set(m.parts) <= short for m in found)
        continues = last == (clause.record_id, clause.position - 1) and _REFERS_BACK.match(clause.text)
        if named or continues or _in_lower_case(person, clause.text):
            having.add(clause.id)
            last = clause.record_id, clause.position
        elif any(naming.resembles(m, person) for m in found):
            near[clause.id] = Reason.SIMILAR_NAME
    return having


def _in_lower_case(person: Name, text: str) -> bool:
    """In a message typed with no capitals, in an address such as maeve.doyle@..., or as no ordinary word."""
    wanted = words(person.written)
    if not wanted or not set(wanted) <= set(words(text)):
        return False
    return text.islower() or len(wanted) > 1 or zipf(wanted[0]) < 3.5
