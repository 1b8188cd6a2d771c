"""What the wording of a query or a sentence shows of how it should be read. English only."""

import regex

from olvido.language.query_times import names_a_time
from olvido.language.terms import content_words

_PAST_TENSE = r"\b(?:did|didn'?t|was|were|had|lived|worked)\b"
_EARLIER = regex.compile(
    rf"""(?isx)\b(?: previous(?:ly)?(?!\ (?:chat|conversation|discussion))|former(?:ly)?|originally|initial(?:ly)?
    |(?<!\b(?:am|im|i'm|get|got|be|is|are)\ )used\ to|use\ to|at\ first|back\ then|in\ the\ past|over\ time
    |(?:my|our|his|her|their)\ (?:old|original|earlier|ex|first|last)\ (?!(?:week|month|year|night|name)\b)
    |history\ of|(?:did|have|has|was)\ \w+\ ever|when\ did|(?:ive|i've|have|has)\ (?:\w+\ )?(?:lived|worked|owned))
    |{_PAST_TENSE}.{{0,80}}\b(?:before|earlier|until|prior|change)\b
    |\b(?:has|have)\b.{{0,80}}\bchanged\b"""
)
_IN_PAST_TENSE = regex.compile(rf"(?i){_PAST_TENSE}")
_WHEN = regex.compile(r"(?i)^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date)\b|\bago\b")
_TIME = regex.compile(
    r"""(?ix)\b(?:yesterday|today|tonight|tomorrow|ago|recently|just|since|(?:19|20)\d\d
    |(?:last|next|this|past)\ (?:week|weekend|month|year|night|summer|winter|spring|autumn)
    |(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september|october
    |november|december)\b"""
)
_OF_THE_CHAT = regex.compile(
    r"""(?ix)(?<!\b(?:can|could|would|will|do)\ )\b(?:you|u)(?:'d|'ve)?\ (?:\w+\ )?(?:said|say|suggest|recommend|mention
    |told|tell|gave|give|provid|advi[sc]|list|wrote|write|came\ up|explain|propos|show|sen[td]|draft)
    |\b(?:previous|last|earlier|our)\ (?:chat|conversation|discussion)|\bsummar|\brecap
    |\byour\ (?:advice|suggestion|recommendation|answer|list)|\bthe\ assistant\b"""
)
_OF_THEIR_OWN = regex.compile(
    r"(?i)\bi(?:'ve| have)? (?:said|say|told|tell|mention|brought up|bring up|raised|shared)(?!.*\b(?:you|u) )"
)
_PERSON = r"he|hes|him|his|she|shes|her|hers|they|theyre|theyve|them|their"
_ABROAD = "sie|er|ella|él|ellos|elle|il|ils|ele|ela|lei|lui|hij|zij|он|она|[他她彼]\\w*"
_POINTS_BACK = regex.compile(
    rf"(?i)^\W*(?:(?:and|but|so|also|oh|well|then|plus|btw)\W+)?(?:it|its|that|thats|this is|those|both"
    rf"|{_PERSON}|{_ABROAD})\b"
)
_PRONOUN = regex.compile(rf"(?i)\b(?:{_PERSON})\b")
_SOMEONE = regex.compile(
    r"(?i:\b(?:my|our|the|a|an|your|ur) \w)|(?<=\w )\p{Lu}\p{Ll}|^\p{Lu}\p{Ll}+(?:['’]s| (?:is|has|was|and)\b)"
)
_AGREES = regex.compile(
    r"(?i)^\W*(?:y(?:es|eah?|ep|up|a)?|no(?:pe)?|nah|not|never|sure|correct|only|since|about|used to)\b"
)
_OWN_CLAIM = regex.compile(r"(?i)^\W*(?:i|im|ive|my|we|our)\b")
_A_PERSON = regex.compile(
    r"(?i:\b(?:my|our|your|ur) \w)|(?<=\w )\p{Lu}\p{Ll}|^\p{Lu}\p{Ll}+(?:['’]s| (?:is|has|was)\b)"
)
_STOCK = regex.compile(
    r"""(?ix)\b(?:(?:happy|glad|here)\ to\ (?:help|assist)|let\ me\ know|feel\ free|anything\ else|hope\ (?:this|that)
    |(?:great|good)\ question|as\ an\ ai|thanks?\ (?:you\ )?for|good\ luck|how\ can\ i\ (?:help|assist))\b"""
)
_FRAMES = regex.compile(
    r"""(?ix)\b(?:story|poem|role[- ]?play|pretend|imagine|character|proofread|translate|rewrite|edit|summari[sz]e
    |texted|wrote|emailed|sent|posted|forwarded|says|said|answered|replied|dm|template)\b
    [^.?!]{0,40}?(?:[:"“]|\b(?:this|the\ following)\W*$)
    |(?:^|:\s*)["“]"""
)
SHORT = 5


def asks_for_earlier(query: str) -> bool:
    """Whether it is about how things were, and so has a use for values that have since changed."""
    return bool(_EARLIER.search(query[:1000]) or (_IN_PAST_TENSE.search(query[:1000]) and names_a_time(query)))


def asks_when(query: str) -> bool:
    return bool(_WHEN.search(query[:1000]))


def tells_when(text: str) -> bool:
    return bool(_TIME.search(text))


def asks_of_the_chat(query: str) -> bool:
    """Whether it asks what the assistant said, or what was discussed."""
    return bool(_OF_THE_CHAT.search(query[:1000])) and not _OF_THEIR_OWN.search(query[:1000])


def has_loose_person(text: str) -> bool:
    """Whether it has "he", "she" or "they" before anyone whom that could mean."""
    return bool(pronoun := _PRONOUN.search(text)) and not _SOMEONE.search(text[: pronoun.start()])  # type: ignore[union-attr]


def points_back(text: str) -> bool:
    """Whether it leans on an earlier sentence for what it is about."""
    return bool(_POINTS_BACK.match(text)) or has_loose_person(text)


def carries_on(text: str) -> bool:
    """Whether it reads as the rest of the speaker's last message, and not as a new one."""
    return points_back(text) or ((text[:1].islower() or text[:1].isdigit()) and not _OWN_CLAIM.match(text))


def names_someone(text: str) -> bool:
    return bool(_SOMEONE.search(text)) and not has_loose_person(text)


def names_a_person(text: str) -> bool:
    """As `names_someone`, but "the clinic" and "a week" will not do."""
    return bool(_A_PERSON.search(text)) and not has_loose_person(text)


def is_stock_phrase(text: str) -> bool:
    return len(text) < 160 and bool(_STOCK.search(text))


def opens_a_quotation(text: str) -> bool:
    """Whether what follows in its message is fiction, a text to work on, or someone else's words."""
    return bool(_FRAMES.search(text[:300]))


def opens_as_an_answer(text: str) -> bool:
    return bool(_AGREES.match(text))


def needs_its_question(text: str) -> bool:
    """Whether, as an answer, it says little by itself."""
    size = len(content_words(text))
    return bool(_AGREES.match(text) or _POINTS_BACK.match(text)) or size <= (2 if _OWN_CLAIM.match(text) else 2 * SHORT)
