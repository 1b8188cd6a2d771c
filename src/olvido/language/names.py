"""Names in text, and whether two are the same name in another spelling or script."""

from itertools import accumulate
from typing import NamedTuple

import regex
from anyascii import anyascii

from olvido.language.rarity import zipf
from olvido.language.terms import FUNCTION_WORDS, UNSPACED, fold

_CAPITALISED = r"\p{Lu}[\p{L}\p{M}\d]*(?:[-'’]\p{Lu}[\p{L}\p{M}]*)*"
_CASELESS = r"\p{Lo}[\p{Lo}\p{M}ー]*"
_NAME = regex.compile(
    rf"(?<![\p{{Latin}}\d@._/])(?:{_CAPITALISED}(?:(?:(?<=\b\p{{Lu}})\.)? {_CAPITALISED})*(?![\w@])"
    rf"|{_CASELESS}(?: {_CASELESS})*)"
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_LATIN = regex.compile(r"\p{Latin}")
_OPTIONAL = regex.compile(r"(?<=[aou])e(?=[a-z]{2})|['-]")
TITLES = frozenset(
    """mr mrs ms miss dr doctor prof professor sir user customer client patient employee colleague friend student
    vendor contractor subscriber engineer manager nurse""".split()
)
_SOUNDS = (
    ("ph", "f"),
    ("[ck]h|[cqg]", "k"),
    ("z", "s"),
    ("w", "v"),
    ("b", "p"),
    ("[^a-z]|[aeiouyh]", ""),
    (r"(.)\1+", r"\1"),
)
_COMPILED = tuple((regex.compile(pattern), sound) for pattern, sound in _SOUNDS)


class Name(NamedTuple):
    """`parts` are its folded words. It is not `certain` if its capital may only be that of a sentence's start."""

    written: str
    parts: tuple[str, ...]
    certain: bool

    @property
    def latin(self) -> bool:
        return bool(_LATIN.match(self.written))


def names(text: str) -> list[Name]:
    found = []
    for match in _NAME.finditer(text):
        tokens = match[0].replace(".", "").split()
        opens = not text[: match.start()].strip(" \"'“¿¡-*") or text[: match.start()].rstrip().endswith(
            (".", ":", "\n")
        )
        while tokens and (
            fold(tokens[0]) in TITLES or tokens[0] == "I" or (opens and fold(tokens[0]) in FUNCTION_WORDS)
        ):
            tokens, opens = tokens[1:], False
        if tokens and tokens[-1] == "I":
            tokens.pop()
        if tokens:
            parts = tuple(_spelling(token) for token in tokens)
            certain = not opens or len(parts) > 1 or zipf(fold(tokens[0])) < 4.0 or not tokens[0][0].isupper()
            found.append(Name(" ".join(tokens), parts, certain))
    return found


def _spelling(word: str) -> str:
    """Müller, Mueller and Muller are one name, and so are Søren and Soren."""
    folded = fold(word)
    if not _LATIN.match(folded):
        return folded
    return _OPTIONAL.sub("", anyascii(folded).lower())


def name_of(words: str) -> Name:
    """Words taken as a name whatever their case, as when someone types "maeve doyle"."""
    return Name(words, tuple(map(_spelling, words.split())), certain=False)


def _skeleton(text: str) -> str:
    """The consonants, roughly by sound: what survives transliteration."""
    sounds = anyascii(text).lower()
    for pattern, sound in _COMPILED:
        sounds = pattern.sub(sound, sounds)
    return sounds


def holds(mention: Name, wanted: Name) -> bool:
    """Whether a mention has all of the wanted name: in any order, with an initial, or in another script."""
    if mention.latin != wanted.latin:
        return _transliterates(mention, wanted)
    if _UNSPACED.match(wanted.written):
        return "".join(wanted.parts) in "".join(mention.parts)
    missing = [part for part in wanted.parts if part not in mention.parts]
    initial = len(missing) == 1 < len(wanted.parts) and missing[0] == wanted.parts[0] and missing[0][0] in mention.parts
    return not missing or initial


def _transliterates(mention: Name, wanted: Name) -> bool:
    unspaced = _UNSPACED.match(mention.written)
    units = [anyascii(u) for u in (mention.written.replace(" ", "") if unspaced else mention.written.split())]
    target, spelt, whole = _skeleton(wanted.written), _letters(wanted.written), "".join(units)
    # A short skeleton fits too many words. A p at its end may make an f with the next unit's h.
    by_sound = len(target) >= 4 and target.removesuffix("p") in _skeleton(whole)
    by_letter = len(spelt) >= 4 and spelt in _letters(whole)
    for start in range(len(units) if by_sound or by_letter else 0):
        for window in accumulate(units[start : start + (8 if unspaced else 3)]):
            if (by_letter and _letters(window) == spelt) or (by_sound and _skeleton(window) == target):
                return True
    return False


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, anyascii(text).lower()))


def resembles(mention: Name, wanted: Name) -> bool:
    """Close enough to show in a dry run: a word in common, or the same sound."""
    if set(mention.parts) & set(wanted.parts):
        return True
    comparable = mention.latin != wanted.latin or mention.parts[0][:1] == wanted.parts[0][:1]
    return comparable and _skeleton(mention.written) == _skeleton(wanted.written)
