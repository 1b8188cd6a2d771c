"""Whom a statement is about, in tokens that can be fingerprinted and asked after one by one."""

import regex

from olvido.language import grammar
from olvido.language.rarity import zipf
from olvido.language.terms import FUNCTION_WORDS, fold, stem, words

SELF = "<self>"

# Each group is one person under several names: who says "mam" is answered with "your mother".
_KIN = """
mother/mum/mom/mam/mama/mummy/mommy/parent/parents/folks father/dad/da/papa/daddy/parent/parents/folks
son/boy/child/kid/baby/toddler/teenager daughter/girl/child/kid/baby/toddler/teenager wife/spouse/partner
husband/hubby/spouse/partner girlfriend/fiancee/partner boyfriend/fiance/partner brother/sibling sister/sibling
grandmother/grandma/gran/granny/nan grandfather/grandpa/grandad grandson/grandchild granddaughter/grandchild
aunt/auntie uncle cousin niece nephew ex friend/mate/buddy colleague/coworker boss/manager neighbour/neighbor
roommate/flatmate/housemate dog/puppy cat/kitten
"""
_GROUPS = [group.split("/") for group in _KIN.split()]
ROLES = {word: [group[0] for group in _GROUPS if word in group] for group in _GROUPS for word in group}
RECORD_NAMES = frozenset("user pt patient client customer caller applicant candidate contact".split())
_TOKEN = regex.compile(r"(?i)(?<=\w)'(?:s|t|m|re|ve|d|ll)\b|[^\W_]+|[,;:?!(=|—–\"#*{\[]|(?<!\S)-(?=\s)|\p{Sc}")
_LABEL = regex.compile(r"(\p{Lu}[\p{L}'’.-]*(?: \p{Lu}[\p{L}'’.-]*){0,2}): ")


def label_of(text: str) -> str:
    """Whom a line of a pasted transcript gives as its speaker, as in "Ines: see you there". Or ""."""
    return found[1] if (found := _LABEL.match(text)) else ""


def tokens_of(text: str) -> list[str]:
    """Words as they are written, endings such as 's, and the punctuation that says what kind of text it is."""
    return _TOKEN.findall(text.replace("’", "'"))


def subjects(told: str, user_id: str) -> frozenset[str]:
    """Whom a statement is about (SELF, a relation such as "son", or a name), and the shapes of its names."""
    written = [token for token in tokens_of(told) if token not in '"#*{[-'][:10]
    tokens, own = [fold(token) for token in written], set(words(user_id))
    found: set[str] = set()
    for at, (token, following) in enumerate(zip(tokens, [*tokens[1:], ""], strict=False)):
        name = written[at][0].isupper() and token not in FUNCTION_WORDS | own | RECORD_NAMES
        if not found and (token in ("i", "im", "ive", "we") or token in own) and following != "'s":
            # "I drive my dad to dialysis" is about both; "I told my dad that I smoke" cannot be told from it.
            found.add(SELF)
        elif token in ROLES and at < 6 and (not at or not {"my", "our", "'s", "a"}.isdisjoint(tokens[:at])):
            found.update(ROLES[token])
        elif name and at and tokens[at - 1] in ROLES and found:
            found.add(token)
        elif name and not at and zipf(token) < 5 and not _opens_note(token):
            is_subject = following == "'s" or grammar.is_verb(following, "it") or "".join(written[1:2]).istitle()
            found |= {token} if is_subject else set()
    # "My boss put me on probation" and "my wife and I" are about the user too.
    involved = "me" in tokens or "i" in tokens[:5]
    named = {name_shape(word) for word in regex.findall(r"(?<=[\p{Ll}\d] )\p{Lu}\p{L}+", told)}
    named -= {name_shape(word) for word in regex.findall(r"\b\p{Ll}+", told) if word not in FUNCTION_WORDS}
    return frozenset(found | named | ({SELF} if involved or not found else set()))


def name_shape(word: str) -> str:
    """Enough to know that "Bath" was a name, and so that "your bath" is not it, but too little to spell it."""
    root = stem(fold(word))
    return f"<name {root[:1]}{len(root)}>"


def _opens_note(word: str) -> bool:
    """A verb whose subject is left out, as in "Takes insulin" and "Diagnosed with lupus"."""
    finite = grammar.is_verb(word, "it") and word not in grammar.AUXILIARIES and word not in grammar.BASE_FORMS
    return finite or word in ("has", "had", "was", "on", "hx", "dx", "rx") or (len(word) > 5 and word.endswith("ed"))
