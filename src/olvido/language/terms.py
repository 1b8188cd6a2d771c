"""Text to comparable words and terms, in any script."""

import unicodedata
from functools import lru_cache

import regex
import Stemmer

from olvido.language.escapes import readings

# These scripts put no spaces between words, or glue endings on, so they are compared two characters at a time.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(rf"(?V1)([{UNSPACED}]+)|([\w--[_{UNSPACED}]]+)")
_ASCII_WORD = regex.compile(r"[a-z0-9]+")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|\p{Cf}")

_FUNCTION_WORDS = """
a about after again all also am an and any are aren as at be because been before being both but by can cannot
could couldn d did didn do does doesn doing don each for from had hadn has hasn have haven having he her here
hers herself him himself his how i if in into is isn it its itself just ll m me mine more most much must my
myself no nor not now of off on once only or other our ours out over own re s same she should shouldn so some
such t than that the their theirs them then there these they this those through to too under until up us ve
very was wasn we were weren what when where which while who whom whose why will with would wouldn you your
yours yourself
al como con cual de del el ella en es esta este fue ha la las lo los mi mis para pero por que se soy su sus
tengo tiene tu tus un una y ya yo
ai au aux avec c ce cette dans des du elle est et il j je l le les ma mes mon n ne nous pas pour qu qui sa ses
suis sur ta tes une vous
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def fold(text: str) -> str:
    """Without case, accents, invisible characters or typographic variants."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text.replace("’", "'")).casefold())
    return unicodedata.normalize("NFC", bare)


def words(text: str) -> list[str]:
    """In order, seen through escapes. Any that the text has only as it stands come last."""
    plain, *raw = readings(text)
    found = _words(plain)
    return [*found, *sorted(set(_words(raw[0])).difference(found))] if raw else found


def _words(text: str) -> list[str]:
    folded = fold(text)
    if folded.isascii():
        return _ASCII_WORD.findall(folded)
    found: list[str] = []
    for run, word in _WORD.findall(folded):
        found += [word] if word else [run[i : i + 2] for i in range(max(1, len(run) - 1))]
    return found


@lru_cache(maxsize=1)
def _stemmer() -> Stemmer.Stemmer:
    # Its own cache of words is off: it would keep erased ones.
    return Stemmer.Stemmer("english", 0)


def stems(found: list[str]) -> list[str]:
    # Snowball leaves "allergy" and "diagnosis" a letter longer than "allergic" and "diagnosed".
    return [term[:-1] if len(term) > 5 and term[-1] == "i" else term for term in _stemmer().stemWords(found)]


def stem(word: str) -> str:
    return stems([word])[0]


def content_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in FUNCTION_WORDS]


def terms(text: str) -> list[str]:
    """The stems of the content words, in order."""
    return stems(content_words(text))


def canonical(text: str) -> str:
    """Equal for two texts that differ only in case, accents, spacing and closing punctuation."""
    return " ".join(fold(text).split()).rstrip(".!,;。！ ") or text.strip()
