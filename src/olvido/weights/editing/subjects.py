"""What an edit is about: finding the names in its prompt, and finding them again in a message. Needs no torch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from olvido.language.rarity import UNKNOWN, zipf
from olvido.language.terms import FUNCTION_WORDS, fold

STAND_IN = "Sam"
"""Takes the place of a name, so that two questions are compared by what they ask about it."""
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_SENTENCE_END = regex.compile(r"(?:[.!?][\"'’”)]*\s|\n)\s*")
_JOINT = regex.compile(r"[-'’.&+/]| (?:[-&] )?|(?<=\b\p{L}{1,2})\. ")
_PARTICLES = frozenset("of the de del della di da du des la le van von der bin al el s".split())
_AFTER_A_VERB = frozenset("me us my our your the a an this that".split())
_COMMON = 4.0

Name = tuple[str, ...]
"""Its words, folded."""


class Word(NamedTuple):
    """It is `joined` if it could go on a name that the word before is part of."""

    text: str
    folded: str
    start: int
    end: int
    opens: bool
    joined: bool


class Mention(NamedTuple):
    """A message from the sentence that names the subject, with stand-ins. It is `whole` if no name was cut short."""

    text: str
    whole: bool


def words_of(text: str) -> list[Word]:
    found: list[Word] = []
    for match in _WORD.finditer(text):
        before = found[-1].end if found else 0
        joined = bool(found and _JOINT.fullmatch(text, before, match.start()))
        opens = not found or (not joined and bool(_SENTENCE_END.search(text, before, match.start())))
        found.append(Word(match[0], fold(match[0]), match.start(), match.end(), opens, joined))
    return found


def _capital(word: Word) -> bool:
    return word.text != word.text.lower() and word.text != "I"


def _runs(words: Sequence[Word], asks: bool) -> Iterator[list[Word]]:
    """Capitalised words, with the particles between them and the numbers after them."""
    run: list[Word] = []
    for word, following in zip(words, [*words[1:], None], strict=False):
        if run and not (word.joined and (_capital(word) or word.text[0].isdigit() or word.folded in _PARTICLES)):
            yield run
            run = []
        # A sentence's first word has a capital anyway. A question seldom opens with its subject, and an order never.
        plain = zipf(word.folded) >= _COMMON and (asks or bool(following and following.folded in _AFTER_A_VERB))
        if run or (_capital(word) and not (word.opens and (plain or word.folded in FUNCTION_WORDS))):
            run.append(word)
    yield run


def names_in(text: str) -> list[Name]:
    found = []
    for run in _runs(words_of(text), text.rstrip().endswith("?")):
        while run and run[-1].text in _PARTICLES:
            run.pop()
        found += [tuple(word.folded for word in run)] if sum(len(word.text) for word in run) > 1 else []
    return list(dict.fromkeys(found))


def _goes_on(word: Word, *, whole: bool) -> bool:
    """Whether this neighbour of a name makes it another name. Beside a part of one, less is needed."""
    if whole:
        return _capital(word) and not word.opens
    unknown = zipf(word.folded) <= UNKNOWN
    return unknown or word.text[0].isdigit() or (_capital(word) and word.folded not in FUNCTION_WORDS)


def _place(words: Sequence[Word], part: Name, *, whole: bool) -> tuple[int, int] | None:
    for first in reversed(range(len(words) - len(part) + 1)):
        here, end = [word.folded for word in words[first : first + len(part)]], first + len(part)
        # People drop the apostrophe of a possessive.
        if here[:-1] == list(part[:-1]) and here[-1] in (part[-1], f"{part[-1]}s"):
            beside = [words[first - 1]] if words[first].joined else []
            beside += [word for word in words[end : end + 1] if word.joined]
            if not any(_goes_on(word, whole=whole) for word in beside):
                return words[first].start, words[end - 1].end
    return None


def _short_forms(name: Name) -> list[str]:
    """A first name, or a surname that is no everyday word, as "City" and "Island" are."""
    words = [name[0], *([name[-1]] if zipf(name[-1]) < _COMMON else [])] if len(name) > 1 else []
    return [word for word in words if len(word) > 2 and word not in FUNCTION_WORDS and not word.isdigit()]


def mention(text: str, words: Sequence[Word], names: Sequence[Name]) -> Mention | None:
    """Each name must be there, in any letter case: whole, or in short if the text names nobody else."""
    places, whole = [], True
    for name in names:
        place = _place(words, name, whole=True)
        whole &= bool(place)
        for word in _short_forms(name):
            place = place or _place(words, (word,), whole=False)
        if place is None:
            return None
        places.append(place)
    if not whole and not {word for name in names_in(text) for word in name} <= {w for name in names for w in name}:
        return None
    opening = max((word.start for word in words if word.opens and word.start <= min(places)[0]), default=0)
    for start, end in sorted(set(places), reverse=True):
        text = text[:start] + STAND_IN + text[end:]
    return Mention(text[opening:], whole)
