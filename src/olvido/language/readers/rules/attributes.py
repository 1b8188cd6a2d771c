"""Attributes of a person that have one value at a time, with the ways of stating and of naming each."""

from typing import NamedTuple

import regex

from olvido.language.terms import terms


class Attribute(NamedTuple):
    """`stated` matches what follows the subject in a claim about the present, and captures the value.

    `cues` are terms of which every such claim has one; `called` are the terms that people describe it by.
    """

    name: str
    stated: regex.Pattern[str]
    cues: frozenset[str]
    called: frozenset[str]


def _attribute(name: str, stated: str, cues: str, called: str) -> Attribute:
    source = stated.replace("NAME", _NAME).replace("BE ", _BE).replace("TRADE", "(?:" + "|".join(_TRADES.split()) + ")")
    pattern = regex.compile(source, regex.IGNORECASE)
    return Attribute(name, pattern, frozenset(terms(cues)), frozenset(terms(called)))


_NAME = r"(?:the )?(?P<value>(?-i:\p{Lu})[\w&'’-]*(?: (?-i:\p{Lu})[\w&'’-]*)*)"
_BE = r"(?:am|is|are|become|became|went|gone|turned|got) "
_TRADES = """accountant analyst architect chef consultant dentist designer developer doctor electrician engineer
journalist lawyer manager mechanic nurse pharmacist pilot plumber professor programmer researcher scientist teacher"""

ATTRIBUTES = (
    _attribute(
        "residence",
        r"(?:(?:lives?|living|resides?|residing|based|settled|have lived|has lived) in"
        r"|(?:moved|relocated|emigrated)(?: back| house| home)?(?: from [\w -]{2,30}?)? to"
        r"|vivo en|vive en|(?:he |ha )?(?:mudado|mude|mudé|mudó) a"
        r"|habite [aà]|(?:vis|vit) [aà]|(?:ai |a )?d[eé]m[eé]nag[eé] [aà]) NAME",
        "live reside based settled moved relocated emigrated vivo vive mudado mude mudo habite vis vit demenage",
        "live residence reside home city town address location vivo vive ciudad habite ville",
    ),
    _attribute(
        "employer",
        r"(?:(?:works?|working)(?: as [\w -]{2,40}?)? (?:at|for)|employed (?:at|by)|hired (?:at|by)"
        r"|(?:started|took|got|accepted|have|has) (?:a |my )?(?:new )?(?:job|position|role) (?:at|with)"
        r"|started at|BE an? (?:\w+ ){0,2}TRADE (?:at|for)|joined(?= [\w &]+ as an? (?:\w+ ){0,2}TRADE)"
        r"|trabaj[oa] (?:en|para)|travaille (?:chez|pour)) NAME",
        f"work employed hired job position role started joined trabajo trabaja travaille {_TRADES}",
        "work job employer employment company workplace career trabajo empresa travail employeur",
    ),
    _attribute(
        "occupation",
        r"(?:(?:works?|working)(?: (?:at|for) [\w -]{2,30}?)? as|promoted to|retrained as"
        r"|trabaj[oa] como|travaille comme)"
        r" (?:an? |the )?(?P<value>[\w -]+?)(?= (?:at|for|in|now|last|this)\b|[.,;!]|$)"
        r"|BE an? (?P<value>(?:\w+ ){0,2}TRADE)(?= (?:at|for|in|and|with)\b|[.,;!]|$)",
        f"work promoted retrained trabajo trabaja travaille {_TRADES}",
        "work job occupation profession role title position career",
    ),
    _attribute(
        "marital status",
        r"(?:BE )?(?P<value>single|married|divorced|engaged|widowed|separated)\b(?! (?:in|with|from)\b|-)",
        "single married divorced engaged widowed separated",
        "marital marriage relationship",
    ),
    _attribute(
        "diet",
        r"(?:BE |(?:follows?|eats?|switched to) )(?:an? )?(?:strict )?"
        r"(?P<value>vegan|vegetarian|pescatarian|omnivore)\b",
        "vegan vegetarian pescatarian omnivore",
        "diet dietary food",
    ),
    _attribute(
        "school",
        r"(?:stud(?:y|ies|ying) at|enrolled at|transferred to) NAME",
        "study enrolled transferred",
        "school university college",
    ),
    _attribute("car", r"(?:drives?|driving) an? NAME", "drive", "car vehicle drive"),
    _attribute("age", r"(?:BE (?P<value>\d+) years? old|turned (?P<value>\d+)\b(?! \w+s\b))", "old turned", "age"),
)
