"""Which text is not English, and so is beyond the trained models."""

from collections.abc import Sequence

import regex

from olvido.language.rarity import UNKNOWN, english_share, is_english, zipf
from olvido.language.readers.protocol import Statement, follows
from olvido.language.terms import words

_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\p{Greek}]|\p{Greek}{2}")
_ENGLISH_ENDINGS = ("s", "ed", "ing", "ate", "tion", "ly", "al", "ic", "ine")
_ONLY_ENGLISH = regex.compile(
    r"(?i:\b(?:the|and|you|your|my|our|his|it|that|this|with|have|from|are|she|they|what|user)\b)|^im\b"
)
_FULL_NAME = regex.compile(r"(?V1)\b[\p{Lu}&&\p{Latin}][\p{Latin}'’-]++(?: [\p{Lu}&&\p{Latin}][\p{Latin}'’-]++)+")
_ENOUGH = 5
"""With so many words, a clause shows its language by itself."""


def is_foreign(found: list[str]) -> bool:
    """`is_english` knows six languages. Any other shows as another script, or as mostly unknown words."""
    if any(map(_OTHER_SCRIPT.match, found)):
        return True
    unknown = sum(zipf(word) <= UNKNOWN and not word.endswith(_ENGLISH_ENDINGS) for word in found)
    return len(found) > 1 and (not is_english(found) or (unknown > 1 and unknown > 0.6 * len(found)))


def _letters(text: str) -> list[str]:
    return [word for word in words(text) if word.isalpha()]


def is_foreign_request(text: str) -> bool:
    """A few unknown words are more often a drug and a name than another language."""
    found = _letters(text)
    other_script = 2 * sum(bool(_OTHER_SCRIPT.match(word)) for word in found) > len(found)
    return not _ONLY_ENGLISH.search(text) and (other_script or (len(found) > 1 and not is_english(found)))


def is_foreign_description(text: str) -> bool:
    """A full name is in no language, whichever its parts are common in."""
    return is_foreign_request(_FULL_NAME.sub(" ", text))


def foreign_ids(statements: Sequence[Statement]) -> set[str]:
    return {one.id for n, one in enumerate(statements) if not _ONLY_ENGLISH.search(one.text) and _at(statements, n)}


def _at(statements: Sequence[Statement], n: int) -> bool:
    """Headings, code and names look like no language, so a Latin clause is judged with those around it."""
    one, own = statements[n], _letters(statements[n].text)
    latin = [word for word in own if word.isascii() or not _OTHER_SCRIPT.match(word)]
    if 2 * len(latin) < len(own):
        return True
    if len(latin) >= _ENOUGH and not is_english(latin):
        return True
    near = [other.text for other in statements[max(0, n - 2) : n + 3] if other is one or follows(one, other)]
    if not latin or any(map(_ONLY_ENGLISH.search, near)):
        # A short sentence of another language in an English chat.
        return len(latin) > 2 and not is_english(latin)
    around = [word for text in near for word in _letters(text) if not _OTHER_SCRIPT.match(word)]
    return is_foreign(around) or (len(around) > 3 and english_share(around) < 0.45)
