"""Plain updates in Spanish and French, which the trained reader cannot read.

Two claims conflict if they have the same subject and give different values to something that has one at a time, or if
one denies the other. Anything else may be true together, and stays.
"""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from olvido.language.rarity import zipf
from olvido.language.readers.protocol import Known, Statement
from olvido.language.terms import FUNCTION_WORDS, fold, terms, words

CANDIDATES_A_TERM = 100

_FILLER = regex.compile(
    r"\b(?:ahora|actualmente|maintenant|desormais|actuellement|yo|je|ya|ne)\b|\b[jn]'|^(?:y|pero|et|mais) "
)
_CHANGE = regex.compile(r"\b(?:ahora|maintenant|desormais)\b")
_ADDS = regex.compile(r"\b(?:tambien|ademas|aussi|egalement|si)\b")
_DENIAL = regex.compile(r"\bya no\b|\b(?:ne |n')\w+ (?:plus|pas)\b")
_VERBS = {
    "home": r"(?:vivo|vive) en|(?:me he |se ha |he |ha |me |se )?(?:mudado|mude|mudo) a"
    r"|(?:habite|vis|vit) a|(?:ai |a )?demenage a",
    "employer": r"trabaj[oa] (?:en|para)|travaille (?:chez|pour)",
    "trade": r"trabaj[oa] como|travaille comme",
}
_CUES = {
    "home": terms("vivo vive mudado mude mudo habite vis vit demenage"),
    "employer": terms("trabajo trabaja travaille"),
    "trade": terms("trabajo trabaja travaille"),
}
_IS = regex.compile(r"((?:mis?|sus?|mon|ma|mes|son|sa) .+?) (?:es|est) (.+)")
_COUNTS = regex.compile(r"((?:.* )?)(?:tengo|tiene|ai|gano|gagne) (\d[\d., ]*) (.+)")
_ONE_VALUE = regex.compile(r"\b(?:favorit|preferid|prefere|actual|actuel|principal|colou?r\b|couleur|nombre|nom\b)")
_ONE_OF_MANY = regex.compile(r"\b(?:amig|ami\b|amie|herman|frere|soeur|sœur|hij[oa]|fils|fille|prim[oa]|cousin|voisin)")
_COMMON = 4.9


class Claim(NamedTuple):
    """`slot` names something that has one value at a time, with whose it is. `firm` if the wording shows that."""

    slot: tuple[str, ...] = ()
    value: frozenset[str] = frozenset()
    firm: bool = True
    denies: bool = False
    about: frozenset[str] = frozenset()
    adds: bool = False


def _is_named(value: str, text: str) -> bool:
    """Whether the value is a name or a number. With no capitals to go by, an uncommon word is taken for one."""
    first = [word for word in words(value) if word not in FUNCTION_WORDS][:1]
    capitals = words(" ".join(regex.findall(r"\s\p{Lu}\w*", text)))
    return bool(regex.search(r"[\d@]", value)) or any(
        word in capitals or (text.islower() and zipf(word) < _COMMON) for word in first
    )


def read_claim(text: str) -> Claim:
    folded = fold(text).strip(" .!¡;")
    plain = " ".join(_FILLER.sub(" ", folded).split())
    about = frozenset(terms(plain)) - {"plus"}
    claim = Claim(denies=bool(_DENIAL.search(folded)), about=about, adds=bool(_ADDS.search(folded)))
    if claim.denies:
        return claim
    for name, verb in _VERBS.items():
        if (found := regex.fullmatch(rf"((?:.*? )??)(?:{verb}) ([^,]+).*", plain)) and (
            name == "trade" or _is_named(found[2], text)
        ):
            return claim._replace(slot=(name, *words(found[1])), value=frozenset(terms(found[2])))
    if found := _COUNTS.fullmatch(plain):
        return claim._replace(slot=("count", *words(found[1]), *terms(found[3])), value=frozenset([found[2]]))
    if found := _IS.fullmatch(plain):
        named = _is_named(found[2], text) and not _ONE_OF_MANY.search(found[1])
        firm = named or bool(_ONE_VALUE.search(found[1]) or _CHANGE.search(folded))
        return claim._replace(slot=("is", *words(found[1])), value=frozenset(words(found[2])), firm=firm)
    return claim


def overrides(later: Statement, earlier: Statement) -> bool:
    new, old = later.once(read_claim), earlier.once(read_claim)
    if new.adds:
        return False
    if new.denies != old.denies:
        return bool(new.about) and new.about == old.about
    other_value = not (new.value <= old.value or old.value <= new.value)
    return bool(new.slot) and new.slot == old.slot and new.firm and other_value


def candidates(new: Statement, known: Known) -> Iterable[Statement]:
    """Those that share one of its rarest terms, or have a verb for the same thing."""
    claim = new.once(read_claim)
    if not (claim.slot or claim.denies):
        return ()
    shared = sorted((t for t in claim.about if known.frequency(t) > 1), key=lambda t: (known.frequency(t), t))
    lookups = [*shared[:3], *_CUES.get(claim.slot[0] if claim.slot else "", ())]
    return {other.id: other for term in lookups for other in known.holding({term}, CANDIDATES_A_TERM)}.values()
