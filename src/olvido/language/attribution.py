"""Whether a sentence that has an erased fact's words says that fact about the person whom it was about.

Identifiers and other languages are settled by rule. The rest goes, masked, to a learned judge that never sees the
erased text.
"""

from collections.abc import Callable, Collection

import regex

from olvido.language import judge
from olvido.language.foreign import is_foreign
from olvido.language.masking import windows
from olvido.language.people import SELF, subjects, tokens_of
from olvido.language.rarity import is_identifier
from olvido.language.terms import fold, stems, words

__all__ = ["SELF", "attributes", "is_settled", "subjects"]

# "401k", "500mg", "1500" and "covid19" have digits, but many people share them.
_SHARED = regex.compile(r"\d{1,4}[a-z]{1,4}|\d{1,3}00+|\d+x\d+|[a-z]{1,6}\d{1,2}[a-z]?")


def attributes(sentence: str, hit: Collection[str], user_id: str, is_subject: Callable[[str], bool]) -> bool:
    """Whether the sentence says, or takes for granted, that the stems in `hit` apply to the erased fact's subject."""
    if not hit:
        return False
    return is_settled(sentence, hit) or any(map(judge.trained().withholds, windows(sentence, hit, user_id, is_subject)))


def is_settled(sentence: str, hit: Collection[str]) -> bool:
    """Whether the hit is withheld whatever the sentence says of it."""
    folded = [fold(token) for token in tokens_of(sentence)]
    hits = [root in hit for root in stems(folded)]
    rest = [word for word, found in zip(folded, hits, strict=True) if not found and word.isalpha()]
    # A hit that is not among these tokens is in a script without spaces.
    return not any(hits) or is_foreign(rest) or _has_identifier(sentence, frozenset(hit))


def _has_identifier(sentence: str, hit: frozenset[str]) -> bool:
    """A code that is not a price, or a phone number or e-mail address, which come as several stems."""
    prices = set(regex.findall(r"\p{Sc} ?(\d+)", sentence))
    codes = [term for term in hit - prices if is_identifier(term) and not _SHARED.fullmatch(term)]
    digits = sum(len(term) for term in hit if term.isdigit() and not regex.fullmatch(r"(19|20)\d\d", term))
    mailboxes = (stems(words(chunk.rpartition("@")[0])) for chunk in sentence.split() if "@" in chunk)
    return bool(codes) or digits >= 7 or any(box and hit.issuperset(box) for box in mailboxes)
