"""Reading a clause for its subject, and for what it affirms, denies or replaces."""

from dataclasses import dataclass

import regex

from olvido.language import grammar
from olvido.language.rarity import zipf
from olvido.language.readers.rules.attributes import ATTRIBUTES
from olvido.language.terms import terms, words


def caseless(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.IGNORECASE)


_OPENER = caseless(
    r"^(?:(?:oh|and|but|so|well|by the way|btw|fyi|actually|update|correction|sorry|also|anyway|now|ahora"
    r"|maintenant|these days|nowadays|since then|(?:last|this) \w+|yesterday|today|recently|scratch that)\b[,:!]?\s+)+"
)
_FILLER = caseless(r"\b(?:now|currently|just|recently|actually|finally|still|really|since|ahora|maintenant) ")
_NOT_THE_PRESENT = caseless(
    r"\b(?:used to|would|might|may|could|should|will|if|maybe|perhaps|wish|hop(?:e|es|ing)|want(?:s|ed)?"
    r"|plan(?:s|ning)?|thinking|considering|going to|years ago|as a (?:child|kid|student)|when i was"
    r"|formerly|previously|once)\b|'(?:ll|d)\b"
)
_ADDS = caseless(r"\b(?:also|too|as well|another|second|part[- ]time|sometimes|también|aussi)\b")
_CHANGE = caseless(r"\b(?:now|instead|these days|nowadays|changed|new|ahora|maintenant)\b")
_DENIAL = caseless(
    r"\b(?:no longer|not|never|stopped|quit|gave up|given up|sold|cancell?ed|ya no|no|pas|plus|hates?|dislikes?"
    r"|detests?|odio|d[eé]teste)\b|n't\b|^left\b"
)
_ENDING = caseless(r"\b(?:stopped|quit|gave up|given up|sold|cancell?ed|left)\b")
LIKING = frozenset(
    terms("love like enjoy adore hate dislike detest stand fan encanta encantan gusta gustan odio aime deteste")
)
_DENIAL_TERMS = frozenset(
    terms("longer never stopped quit gave given sold cancelled canceled left anymore actually plus")
)
_REPLACED = caseless(
    r"(?:(?:switched|changed|migrated|upgraded) from|replaced|instead of|traded in) "
    r"(.+?)(?= (?:to|with|by|for)\b|[.,;!]|$)"
)
_ANNOUNCEMENTS = (
    (caseless(r"^(my|our|the|\w+'s) (?:new|updated) "), r"\1 "),
    (caseless(r"^(?:I|we) (?:have )?(?:changed|updated|moved|switched) ((?:my|our|the) [\w -]{1,30}?) to "), r"\1 is "),
    (
        caseless(
            r"^((?:my|our|the) [\w -]{1,30}?) (?:has |have |was |is |got )?(?:been )?(?:changed|rescheduled|postponed"
            r"|moved(?= to (?:\d|\w+day\b))|(?:gone|went) (?:up|down)|rose|increased|dropped|raised|reduced) to "
        ),
        r"\1 is ",
    ),
)
_HOME = caseless(r"^(?:my|our) home is in ")


@dataclass(frozen=True, slots=True)
class Claim:
    subject: tuple[str, ...]
    tokens: tuple[str, ...]  # as written, less fillers
    values: dict[str, frozenset[str]]  # by attribute
    denies: bool
    ends: bool  # with a verb of its own, as in "I quit Norrow"
    points_back: bool  # to something unnamed, as in "I never tried it"
    about: frozenset[str]  # the terms of what it affirms or denies
    replaced: frozenset[str]
    present: bool
    adds: bool
    changes: bool


def _in_plain_form(text: str) -> tuple[str, bool]:
    """An announcement of a change as the statement that it amounts to, and whether it was one."""
    if text.islower():
        # With no capitals to go by, an uncommon word in this place is taken for a name.
        text = regex.sub(r"(?<=\b(?:in|to|at|for) )\p{L}+", lambda m: m[0].title() if zipf(m[0]) < 4.9 else m[0], text)
    before = text
    for pattern, plain in _ANNOUNCEMENTS:
        text = pattern.sub(plain, text, count=1)
    return _HOME.sub("I live in ", text), text != before


def read_claim(statement: str) -> Claim:
    text = _OPENER.sub("", statement.replace("’", "'").strip()).rstrip(".!;")
    plain = regex.sub(r"\b(I|[Ww]e)'(m|re|ve)\b", lambda m: f"{m[1]} {'have' if m[2] == 've' else 'a' + m[2]}", text)
    plain = regex.sub(r"\b[Jj]'", "je ", plain)
    plain = regex.sub(r" (?:now|these days|instead|anymore|any more|after all)$", "", _FILLER.sub("", plain))
    plain, reworded = _in_plain_form(plain)
    subject = grammar.subject_of(plain)
    rest = plain.partition(subject)[2].strip(" '") if subject else plain
    core = regex.sub(
        r"(?i)^(?:(?:have|has|am|is|are|was|been|me|also|started) )+(?=\w+(?:ed|ing|ado|gone)\b|become|got|mud)",
        "",
        rest,
    )
    denies = bool(_DENIAL.search(" ".join(rest.split()[:4])))
    values = {
        attribute.name: frozenset(words(found["value"]))
        for attribute in ATTRIBUTES
        if not denies and (found := attribute.stated.match(core) or attribute.stated.match(rest))
    }
    who = tuple(word for word in words(subject or "") if word not in ("the", "user", "i", "we", "je", "yo"))
    unknown = subject is None or set(who) & {"he", "she", "it", "they", "you", "there", "this", "that"}
    replaced = _REPLACED.search(text)
    return Claim(
        subject=("?", statement) if unknown else who,
        # "is on Monday" and "is Tuesday" have one frame.
        tokens=tuple(regex.sub(r"(?i)\b(is|are) (?:on|at) (?=\d|\w+day\b)", r"\1 ", plain).split()),
        values=values,
        denies=denies,
        ends=bool(_ENDING.search(rest)),
        points_back=bool({"it", "them", "that", "one", "this"} & set(words(rest))),
        about=frozenset("like" if term in LIKING else term for term in terms(rest)) - _DENIAL_TERMS,
        replaced=frozenset(terms(replaced[1])) - {"old"} if replaced else frozenset(),
        present=not _NOT_THE_PRESENT.search(regex.sub(r"\bMay\b|(?<=\w )Will\b", "", text)),
        adds=bool(_ADDS.search(statement)),
        changes=reworded or bool(_CHANGE.search(statement)),
    )
