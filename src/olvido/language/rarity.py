"""How common a word is in ordinary language, from the wordfreq tables."""

import math
from functools import cache

_LANGUAGES = ("en", "es", "fr", "de", "pt", "it")
UNKNOWN = 2.5


@cache
def _tables() -> list[dict[str, float]]:
    """They are read directly: wordfreq's own look-up caches every word that it is asked about."""
    import wordfreq

    return [wordfreq.get_frequency_dict(language, "small") for language in _LANGUAGES]


def zipf(word: str) -> float:
    """log10 of occurrences per billion words: 7 for "the", 5 for "doctor", 3 for "penicillin"."""
    if word.isdigit():
        is_year = len(word) == 4 and word[:2] in ("19", "20")
        return 4.8 if is_year else max(UNKNOWN, 6.5 - len(word))
    frequency = max([table.get(word, 0.0) for table in _tables()])
    return math.log10(frequency) + 9 if frequency else UNKNOWN


def is_english(found: list[str]) -> bool:
    """Whether these words are at least as much at home in English as in any other language in the tables."""
    fits = [sum(math.log10(table.get(word, 1e-7)) for word in found) for table in _tables()]
    return fits[_LANGUAGES.index("en")] >= max(fits) - 0.5 * len(found)


def english_share(found: list[str]) -> float:
    """How many of these words are everyday English ones. It tells English from languages that have no table here."""
    return sum(_tables()[0].get(word, 0) > 3e-6 for word in found) / len(found)


def is_identifier(word: str) -> bool:
    """A code, account number or the like, which gives a fact away all by itself."""
    return len(word) >= 4 and any(c.isdigit() for c in word) and zipf(word) <= UNKNOWN
