"""What a request names exactly, and how that overrules the model: identifiers, people and values that it spells out."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import regex

from olvido.language import anchors, grammar
from olvido.language.identifiers import identifiers
from olvido.language.marks import naming
from olvido.language.names import names
from olvido.language.phrases import Phrase
from olvido.language.readers.protocol import DOUBTFUL, SURE, Score, Statement, in_doubt
from olvido.language.terms import FUNCTION_WORDS, canonical, fold, stems, terms
from olvido.language.wording import FRAMING, Wording
from olvido.reasons import Reason

_NUMBER = r"#?\p{Sc}?\d(?:[\w-]|[.,:]\d)*"
_AFTER_A_WORD = regex.compile(rf"\b(\p{{L}}+)\.? {_NUMBER}")
_BEFORE_A_WORD = regex.compile(rf"(?<![\w.,:-]){_NUMBER}(?:%| (\p{{L}}+))")
_COMPOUND = regex.compile(r"\w+(?:-\w+)*")
_ALMOST_SURE = 0.88 * SURE
"""A match scores at least this, even where the history as a whole is taken not to have the matter."""
_PERVASIVE = 12
_RUN = 3
"""So many terms in a row are a quotation of the request."""


def overruled(
    scores: Mapping[str, Score], wording: Wording, named: anchors.Named, statements: Sequence[Statement]
) -> dict[str, Score]:
    """The model cannot tell one spelling or number from the next, and the rules cannot tell what else is meant."""
    sure = [one for one in statements if one.id in scores and scores[one.id].value >= SURE]
    values = {value: having for value in _values(wording.unquoted) if (having := _having(value, statements))}
    # A name that runs through the whole history, as a project's does, only says where a rarer value belongs.
    rarest = min((*map(len, values.values()), *[len(named.clauses)] * bool(named.by_identifier)), default=0)
    values = {value: having for value, having in values.items() if len(having) <= max(_PERVASIVE, 4 * rarest)}
    votes = {value: [scores.get(id, Score(0)).value for id in having] for value, having in values.items()}
    # A value is a part of the matter, and not just near it, if most of what has it is at least doubtful.
    agreed = [value for value, each in votes.items() if fmean(score >= DOUBTFUL for score in each) >= 0.5]
    firm = [value for value in agreed if max(votes[value]) >= _ALMOST_SURE]
    precise = named.by_identifier or (not named.whole and (len(firm) > 1 or any(" " in value for value in firm)))
    if not precise:
        agreed = [value for value in agreed if len(votes[value]) > 2 and fmean(votes[value]) >= SURE]
    agreed += (value for value in values if any(value in quotation for quotation in wording.quoted))
    exact = {id: Score(1, Reason.VALUE) for value in agreed for id in values[value]}
    exact |= {id: Score(1, why) for id, why in named.clauses.items() if named.whole}
    doubted = {one.id for one in _beyond(sure, exact, wording, statements)} if precise else set()
    doubted.update(one.id for one in _siblings(sure, named, wording))
    for value in (*_values(wording.spared), *(name.written for name in names(wording.spared))):
        doubted.update(_having(value, sure))
    similar = {id: Score(0, why) for id, why in named.similar.items() if named.whole or id not in exact}
    found = {**scores, **{id: in_doubt(scores[id]) for id in doubted}, **exact, **similar}
    return found | {id: exact[id] for id in named.clauses.keys() & exact.keys()}


def _beyond(
    sure: Sequence[Statement], exact: Mapping[str, Score], wording: Wording, statements: Sequence[Statement]
) -> Iterator[Statement]:
    """Whoever spells out values means those. The model's other matches stand only beside one, or if they are quoted."""
    beside, quoted = {one.record_id for one in statements if one.id in exact}, _runs(wording.wanted)
    for one in sure:
        another = any(not held.weak for held in identifiers(one.text))
        if another or not (one.record_id in beside or quoted & _runs(one.text)):
            yield one


def _siblings(sure: Sequence[Statement], named: anchors.Named, wording: Wording) -> Iterator[Statement]:
    """Matches that look like one which the request spells out, but are of someone or something else."""
    held, wanted = {one.id: set(terms(one.text)) for one in sure}, set(stems(wording.matter))
    spelt_out = {one.id for one in sure if (one.id in named.clauses if named.whole else wanted <= held[one.id])}
    # The request is one claim about a person, in its own words. Their other claims are not it.
    one_claim = not named.whole and any(canonical(one.text) == canonical(wording.wanted) for one in sure)
    people = {term for name in names(wording.wanted) if one_claim and name.certain for term in terms(name.written)}
    compounds = {one.id: set(_COMPOUND.findall(fold(one.text))) for one in sure}
    asked = set(_COMPOUND.findall(fold(wording.wanted)))
    found_whole = set(wording.matter) & asked & {word for found in compounds.values() for word in found}
    for one in (one for one in sure if not (named.whole and one.id in named.clauses)):
        # As "sister-in-law" is for "sister".
        parts = {part for word in compounds[one.id] - asked for part in regex.findall(r"\p{L}+", word)}
        longer = one.role == "user" and (parts & found_whole) - compounds[one.id]
        other = one.id not in spelt_out and (
            people & held[one.id] or any(_swaps(one, held[one.id], held[id]) for id in spelt_out)
        )
        if longer or other:
            yield one


def _swaps(one: Statement, own: set[str], other: set[str]) -> bool:
    """Whether it says much the same as another clause, with a name or a rare word of its own."""
    return 2 * len(own & other) >= max(len(own), len(other), 2) and bool(other - own and naming(one.text) - other)


def _runs(text: str) -> set[tuple[str, ...]]:
    found = terms(text)
    return {tuple(found[n : n + _RUN]) for n in range(len(found) - _RUN + 1)}


def _values(text: str) -> Iterator[str]:
    """Numbers with the word that they go with, as in "room 12", and names that do not just say whose the matter is."""
    for name in (name for name in names(text) if name.certain):
        first, *rest = name.written.split()
        # The capital of "Delete" may have been taken for a part of the name.
        written = " ".join(rest) if fold(first) in FRAMING else name.written
        after = text.partition(written)[2] if written else "'s"
        acts = after[:1] == " " and grammar.is_verb([*after.split(), ""][0], written) and text.startswith(written)
        # "Flight" in "Flight 123" and "PM" in "6 PM" are nothing without their number.
        label = " " not in written and (len(written) < 3 or regex.match(r" \d", after))
        if not (acts or label or after.startswith(("'", "’"))):
            yield written
    for found in (*_AFTER_A_WORD.finditer(text), *_BEFORE_A_WORD.finditer(text)):
        if fold(found[1] or "") not in (FUNCTION_WORDS | FRAMING) - {"am"}:
            yield found[0]


def _having(value: str, statements: Sequence[Statement]) -> list[str]:
    phrase, start = Phrase(value), fold(value).split()[0]
    return [one.id for one in statements if start in fold(one.text) and phrase.occurs_in(one.text)]
