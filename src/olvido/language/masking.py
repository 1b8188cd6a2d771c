"""A clause as the judge sees it: the words that hit are hidden, and people are marked as the fact's subject or not."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from olvido.language import grammar
from olvido.language.people import RECORD_NAMES, ROLES, SELF, name_shape, tokens_of
from olvido.language.rarity import zipf
from olvido.language.terms import FUNCTION_WORDS, fold, stems, words

HIT = "<hit>"
REACH = 24
"""How many tokens are read on each side of a hit. The bound keeps the time linear."""

_USER = frozenset("you your yours yourself i im ive me my mine myself we our us".split())
_OTHERS = frozenset(
    """anyone anybody someone somebody everyone nobody people person others patients those adult man woman men women
    children kids friends colleagues neighbours neighbors relative stepson stepdaughter stepmother stepfather stepdad
    stepmum godson goddaughter godmother godfather youngest eldest twin teammate classmate pupil student teacher tutor
    lecturer professor coach trainer instructor mentor assistant employee intern apprentice lodger tenant guest host
    visitor driver cleaner plumber builder hairdresser barber dentist author writer poet novelist singer actor actress
    artist painter composer player athlete character hero heroine narrator protagonist villain king queen president
    minister senator mayor founder owner speaker presenter captain detective witness""".split()
)
_ENDINGS = ("ing", "ed", "ly", "ss", "s", "er", "ion", "ic", "al", "an", "ist", "y", "e")


class Token(NamedTuple):
    word: str
    traits: tuple[str, ...]
    """All that is known of a word that is hidden or rare: whose it is, its case, ending and frequency."""


def windows(
    sentence: str, hit: Collection[str], user_id: str, is_subject: Callable[[str], bool]
) -> Iterator[list[Token]]:
    """The masked tokens round each hit. Hits that are close together share a window."""
    written = tokens_of(sentence)
    folded = [fold(token) for token in written]
    hits = [root in hit for root in stems(folded)]
    # If the relation is itself the fact, as in "my cat", it is a fact about the user.
    relation = all(word in ROLES for word, found in zip(folded, hits, strict=True) if found)
    is_person = SELF.__eq__ if relation else is_subject
    own = is_person(SELF)
    own_names = {word for word in words(user_id) if word.isalpha()} - grammar.AUXILIARIES - RECORD_NAMES
    tokens = []
    for token, word, found in zip(written, folded, hits, strict=True):
        capital, frequency = token[0].isupper(), zipf(word)
        traits = ["own" if own else "not own"]
        if word in own_names and (capital or frequency < 4.4):
            word, traits = "<user>", [*traits, "subject" if own else "user"]
        elif word in ROLES and any(map(is_person, ROLES[word])):
            word, traits = "<relative>", [*traits, "subject"]
        elif capital and word not in FUNCTION_WORDS and is_person(word):
            word, traits = "<user>", [*traits, "subject"]
        elif word in ROLES and not found:
            word, traits = "<relative>", [*traits, "other"]
        elif word in _USER or word in RECORD_NAMES:
            traits.append("subject" if own else "user")
        elif word in _OTHERS and not found:
            traits.append("other")
        elif word[:1].isalnum():
            traits += _looks(token, word, frequency)
        if found:
            if is_subject(name_shape(fold(token))):
                traits.append("name" if capital else "no longer a name")
            word, traits = HIT, [*traits, "pair" if len(hit) > 1 else "single"]
        tokens.append(Token(word, tuple(traits)))
    read = 0
    for at, found in enumerate(hits):
        if found and at >= read:
            read = at + REACH // 2
            yield [Token("<start>", ()), *tokens[max(0, at - REACH) : at + REACH], Token("<end>", ())]


def _looks(token: str, word: str, frequency: float) -> list[str]:
    case = (
        "digits" if not word.isalpha() else "upper" if token.isupper() else "title" if token[0].isupper() else "lower"
    )
    ending = next((ending for ending in _ENDINGS if word.endswith(ending)), "")
    return [case, f"-{ending}", f"zipf {min(int(frequency / 0.75), 8)}"]
