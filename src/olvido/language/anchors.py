"""The parts of a description that must match exactly, allowing for spelling: identifiers and names."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from olvido.language import names as naming
from olvido.language.identifiers import Identifier, identifiers
from olvido.language.names import Name
from olvido.language.rarity import zipf
from olvido.language.readers.protocol import Statement
from olvido.language.terms import content_words, fold, terms, words
from olvido.language.wording import FRAMING, Wording
from olvido.reasons import Reason

_REFERS_BACK = regex.compile(r"(?i)(?:he|she|his|her)\b")
_ALL_ABOUT = (
    r"(?i:\b(?:everything|anything|all|whatever|todo|tout)\b(?: \w+){0,4} (?:about|on|regarding|sobre|sur)) (?:\w+ )?"
)
_LABEL = 2
"""So many other words can say which person is meant. More say which of their facts."""


class Named(NamedTuple):
    """What a request's identifiers, or else its names, pick out. `topic` has its other words.

    It is `whole` if all of those clauses are meant, and `similar` has the clauses with only a like name or number.
    """

    clauses: dict[str, Reason]
    similar: dict[str, Reason]
    topic: list[str]
    anchored: bool
    by_identifier: bool
    whole: bool

    @property
    def alone(self) -> bool:
        return self.by_identifier and not self.topic


def around(name: Name, before: str, after: str) -> regex.Pattern[str]:
    """A pattern with a name in it. It is kept out of the library's cache, which no forget reaches."""
    return regex.compile(before + regex.escape(name.written) + after, cache_pattern=False)


def named(wording: Wording, clauses: Sequence[Statement]) -> Named:
    about, similar = wording.wanted, dict[str, Reason]()
    strong = [found for found in identifiers(about) if not found.weak]
    people = [] if strong else names_in(about, clauses)
    spelt = set(words(" ".join([*(name.written for name in people), *(one.written for one in strong)])))
    topic = [word for word in wording.matter if word not in naming.TITLES | spelt]
    if strong:
        return Named(with_identifier(strong, clauses, similar), similar, topic, True, True, True)
    if not people:
        return Named({}, similar, topic, False, False, False)
    # "Frank the engineer" says which Frank; "Frank's salary" says which of his facts.
    apposition = bool(around(people[0], "", r",? (?:the|my|our|from) \w").search(about))
    people = people[:1] if apposition else people
    aliases = len(people) > 1 and (len({n.latin for n in people}) > 1 or bool(regex.search(r"/|\(|\baka\b", about)))
    all_about = bool(around(people[0], _ALL_ABOUT, "").search(about))
    says_which = len(people) == 1 and (apposition or all_about) and not regex.search(r"['’]s\b", about)
    whole = not topic or (len(topic) <= _LABEL and (aliases or says_which))
    return Named(with_names(people, clauses, similar, any_of=aliases), similar, topic, True, False, whole)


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


def _with_speaker(clause: Statement) -> str:
    """What someone says under their name has that name, as much as what is said of them."""
    return f"{clause.text} ({clause.name})" if clause.name and clause.role == "user" else clause.text


def names_in(about: str, clauses: Sequence[Statement]) -> list[Name]:
    """The description's names. People are careless with capitals, so how memory writes a word settles it."""
    # A whole phrase in a script with no capitals is not a name, and is left to similarity and shared terms.
    if not regex.search(r"\p{Cased}", about) and (len(about.split()) > 2 or len(about) > 12):
        return []
    texts = [(text, fold(text)) for text in map(_with_speaker, clauses)]
    if not about.islower():
        written = (name for name in naming.names(about) if name.certain or fold(name.written) not in FRAMING)
        return [name for name in written if _is_name(name, texts, about)]
    singles = (naming.name_of(word) for word in content_words(about) if word not in FRAMING | naming.TITLES)
    kept = [name for name in singles if _is_name(name, texts, about)]
    whole = " ".join(name.written for name in kept)
    return [naming.name_of(whole)] if len(kept) > 1 and whole in fold(about) else kept


def _is_name(name: Name, texts: list[tuple[str, str]], about: str) -> bool:
    stems, spelt = set(terms(name.written)), fold(name.written)
    having = [text for text, folded in texts if spelt in folded or any(stem in folded for stem in stems)]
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
    mentions = {clause.id: naming.names(_with_speaker(clause)) for clause in clauses}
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
        if named or continues or _in_lower_case(person, _with_speaker(clause)):
            having.add(clause.id)
            last = clause.record_id, clause.position
        elif any(naming.resembles(m, person) for m in found):
            near[clause.id] = Reason.SIMILAR_NAME
    return having


def _in_lower_case(person: Name, text: str) -> bool:
    """In a message typed with no capitals, in an address such as maeve.doyle@..., or as no ordinary word."""
    wanted = words(person.written)
    if not wanted or wanted[0] not in fold(text) or not set(wanted) <= set(words(text)):
        return False
    return text.islower() or len(wanted) > 1 or zipf(wanted[0]) < 3.5
