"""Which sentences give a password, a PIN, a key or a card number, and which messages ask for one.

These are patterns. A secret with none of the usual words or shapes around it is not recognised.
"""

import regex

from olvido.language.terms import terms

_LOCKS = "door|gate|alarm|safe|lock|padlock|lockbox|locker|garage|shed|phone"
_KINDS = {
    "password": r"pas{1,3} ?(?:word|wrod|phrase|code|key)s?|pass?wr?ds?|pwd?|p/w|(?:wi-?fi|wpa2?) (?:pass|key|code)"
    r"|contrase[ñn]a|mot de passe|passwort|kennwort|senha|wachtwoord|пароль|hasło|şifre\w*",
    "login": r"log-?ins?|credentials?",
    "code": rf"pins?(?: ?code| number)?|(?:code|combo|combination) (?:to|for|on) (?:the|my|our) (?:\w+ )?(?:{_LOCKS})"
    rf"|(?:{_LOCKS}|access|entry|security|backup|recovery|2fa|unlock|keypad|secret) (?:code|combo|combination)s?"
    r"|unlocks? with|key ?safe|lockbox|alarm is(?=.{0,30}arm\b)|code (?:de carte|secret)|geheimzahl",
    "key": r"(?:api|secret|access|private|ssh|licen[cs]e|recovery|auth|bearer|aws|github)[ _-]?(?:key|token)s?"
    r"|client secret|(?:seed|recovery) phrase|wallet seed|security (?:answer|question)|memorable word"
    r"|tokens?(?= ?(?:is|[:=]))",
    "card": r"(?:card|visa|mastercard|amex) (?:number|no|num|details)|cv[vc]2?|ssn|social security number",
}
_NOT_ONE = r"(?! (?:managers?|pages?|screen|form|field|reset|polic\w+|rules?|expir\w+|limits?|hash\w*)\b)"
_NAMED = regex.compile(
    "|".join(rf"(?i:(?<![^\W_])(?P<{kind}>{words})\b{_NOT_ONE})" for kind, words in _KINDS.items())
    + "|(?P<password>密码|密碼|パスワード|暗証番号|비밀번호)"
)
_SECRET = regex.compile(
    r"(?<![\w.,£$€-])(?:(?=[^\s,;]*\d)(?=[^\s,;]*\p{L})(?!\d+\p{L}{1,4}\b)[\w!@#$%^&*+=-]{6,}"
    r"|(?<!\b(?:in|from|since|of|until|by) (?=(?:19|20)\d\d\b))\d{4,}\b)"
)
_NO_VALUE = r"(?:not|too|so|very|weak|strong|wrong|the same|expir\w+|broken|required|stored|saved|a|an|in|on|being)\b"
_SPELT_OUT = regex.compile(
    rf"""(?ix) ^.{{0,60}}? (?: ["']?\s*[:=：]\s*\S | [是は]
    | (?:\b(?:is|was|are|es|est|ist|it'?s|now)|['’]s)\s+(?!{_NO_VALUE})\S )
    | ^\s+(?:to\s+)?\S+\W*$(?<!\b(?:again|today|yesterday|please|pls|too|now|lol|tho|btw)\W*)"""
)
_SHORT_CODE = regex.compile(r"^\W*(?:is\W+)?\d{3}\b")
_VALUE_BEFORE = regex.compile(r"(?i)\S (?:is|as|was) (?:my|the|our|his|her) (?:\w+ ){0,2}$")
_KEY = regex.compile(
    r"\b(?:sk|pk|rk|ghp|gho|github_pat|glpat|xox[abp]|hf)[-_][\w-]{12,}|\bAKIA\w{12,}|\beyJ[\w-]{10,}\.[\w-]{10,}"
    r"|BEGIN [A-Z ]{0,20}PRIVATE KEY|\w://[^\s/:@]{1,100}:[^\s/@]{1,100}@"
)
_CARD = regex.compile(r"(?<![\d+])[2-6]\d{3}(?:[ -]?\d){11,12}(?!\d)")
_JOINT = regex.compile(r"(?r)[,;(]| - | (?:and|but|btw|also|with) ")
_BARE = regex.compile(r"(?i)^(?:\W*(?:it'?s|it is|it was|that'?s|now|the|is|sure|ok|yes)\b){0,4}\W*\S+(?: \d+)*\W*$")
_FILLER = regex.compile(r"(?i)\b(?:what'?s|wh?ats|remind|tell|give|forgot|need|pls|please|remember|set|use)\b")
_GETTING_IN = regex.compile(
    r"(?i)\b(?:(?:log|sign|get) ?(?:in|on)(?:to)?|unlock|connect(?: to|ion string)|code|combination|token|secrets?"
    r"|key|pass)\b"
)
_NOT_WANTED = regex.compile(
    r"(?i)\b(?:don'?t|do not|never|without) (?:show|tell|say|giv|includ)|\bhow\b.*\b(?:change|reset|choose)"
)
_ONE_THING = [
    set(terms(words)) for words in ("wifi wi fi router internet broadband network", "email mail gmail outlook")
]


def names_one(text: str) -> bool:
    return bool(_NAMED.search(text))


def secrets_in(text: str) -> list[str]:
    """The words that look as if they could be one: letters with digits, or four digits that are no year."""
    return _SECRET.findall(text[:2000])


def start_of_one(text: str, before: str = "") -> int | None:
    """Where the part that gives a credential starts, or None. `before` is the sentence that it follows."""
    text = text[:2000]
    found = [match.start() for pattern in (_KEY, _CARD) if (match := pattern.search(text))]
    for match in _NAMED.finditer(text):
        after, in_words = text[match.end() : match.end() + 100], match.lastgroup in ("password", "key")
        if _VALUE_BEFORE.search(text[: match.start()][-60:]) and (in_words or secrets_in(text)):
            return 0
        if secrets_in(after) or _SHORT_CODE.match(after) or (in_words and _SPELT_OUT.search(after)):
            found.append(match.start())
    if found:
        return joint.start() if (joint := _JOINT.search(text[: min(found)])) else 0
    awaited = names_one(before) and (before.rstrip().endswith(("?", ":")) or start_of_one(before) is None)
    return 0 if awaited and (secrets_in(text) or (_BARE.match(text[:200]) and terms(text))) else None


def asked_for(query: str, text: str, *, best: bool) -> bool:
    """Whether the query asks for the credential in this text. `best` says that nothing matches it better."""
    query = query[:2000]
    named = {match.lastgroup for match in _NAMED.finditer(query)}
    if not (named or _GETTING_IN.search(query)) or _NOT_WANTED.search(query):
        return False
    kinds = {match.lastgroup for match in _NAMED.finditer(text)} or {"card" if _CARD.search(text) else "key"}
    whose, said = set(terms(_FILLER.sub(" ", _GETTING_IN.sub(" ", _NAMED.sub(" ", query))))), set(terms(text))
    fits = not whose or any(whose & same and said & same for same in (said, *_ONE_THING))
    if kinds.isdisjoint(named):
        return best and fits
    # "My password is ..." does not say what it is for.
    return fits or (best and len(terms(_NAMED.sub(" ", text))) <= 1)
