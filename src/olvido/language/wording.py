"""The parts of a request to forget: what is to go, what is to stay, when it was said, and what it quotes.

These serve the exact rules, which must not take the name in "not Oonagh's" for one to erase. The reader is shown the
request as it was typed, less the time.
"""

from typing import NamedTuple

import regex

from olvido.language.names import names
from olvido.language.periods import PERIOD
from olvido.language.terms import content_words

FRAMING = frozenset(
    """everything anything whatever information info details detail data record records facts fact mention mentions
    mentioned related regarding concerning memories memory know said say told tell talked discussed wrote typed shared
    sent messages conversation chat stuff things thing forget delete deleted erase erased remove removed wipe purge
    scrub rid get take gone keep keeping store stored save saved remember file please pls plz kindly thanks ok okay
    sorry actually want like need dont u ur ive im id user todo sobre tout concernant""".split()
)
"""Words that ask, and say nothing of the matter."""
_SAYING = (
    r"(?:i|we|you|u)(?:['’]?ve| have| just)* (?:said|told|mentioned|talked about|discussed|wrote|written|typed|shared)"
    r"|(?:chats?|conversations?|messages?)(?: from| of)?"
)
# "What I said about my interview last Tuesday" may date the saying or the interview. That is left to the reader.
_TIMES = (
    regex.compile(rf"(?i)\b(?:{_SAYING})(?: (?:to|with|you|u|me|back))* (?P<when>{PERIOD})\b"),
    regex.compile(rf"(?i)\b(?P<when>(?:{PERIOD})['’]?s) (?:chats?|conversations?|messages?)\b"),
    regex.compile(rf"(?i)\b(?:everything|anything) (?:from|of) (?P<when>{PERIOD})\b"),
)
_EXCEPTION = regex.compile(
    r"""(?ix)(?: [,;(–—-]\s*(?:but\ |just\ |and\ )?not | \ but\ not | \b(?:except(?:\ for)?|apart\ from|other\ than)
    | (?:[,;.!(–—]\s*|\ but\ |\ and\ )(?:(?:but|just|do|please|pls|you\ can|u\ can)\ )*(?:keep|leave|retain)(?!\ out)
    )\ (?:[^.;!)]|\.(?=\S))++
    | (?<=[,;.!])\ (?:[^,;.!]|\.(?=\S)){1,120}?\ (?:(?:can|should|must|has\ to)\ (?:stay|remain)|(?:is|are)\ fine)\b
    | (?<=[;.!])\ [^,;.!]{1,60}?\ (?:may|can)\ still\ (?:say|use|keep|mention|refer|call)\ (?:[^,;.!]|\.(?=\S))++"""
)
_JOINT = regex.compile(
    r"(?i)^\W*(?:(?:but|just|and|do|please|pls|you|u|can|not|except|for|apart|from|other|than|keep|leave|retain) )*"
    r"| (?:alone|(?:can|should|must|has to) (?:stay|remain)|(?:is|are) fine)$"
)
_OLD, _NEW = regex.compile(r"(?i)\b(?:old|previous|former|earlier)\b"), regex.compile(r"(?i)\b(?:new|current|latest)\b")
_FIRST_PERSON = regex.compile(r"(?i)\b(?:i|im|my|me|we|our)\b")
_THIRD_PERSON = regex.compile(r"(?i)\b(?:(?P<owns>his|her|their)(?= (?!please|pls|from|out|and)\w)|s?he\b(?!['’]))")
_QUOTED = regex.compile(r"""(?<!\w)(?:"[^"]{2,200}"|“[^”]{2,200}”|['‘][^'’]{2,200}['’]|`[^`]{2,200}`)(?!\w)""")


class Wording(NamedTuple):
    """`text` is the request without its time, and `wanted` is that without its exceptions."""

    text: str
    wanted: str
    spared: str
    when: str

    def __repr__(self) -> str:
        return "Wording()"

    @property
    def matter(self) -> list[str]:
        return [word for word in content_words(self.wanted) if word not in FRAMING]

    @property
    def excepted(self) -> list[str]:
        """What is to stay, each as a description."""
        return [
            text for found in _EXCEPTION.findall(self.text) if self.spared and (text := _JOINT.sub("", found).strip())
        ]

    @property
    def counterpart(self) -> str | None:
        """For "my old address" it is "my new address", and the other way round."""
        old, new = (pattern.search(self.wanted) for pattern in (_OLD, _NEW))
        return (
            None if bool(old) == bool(new) else (_OLD.sub("new", self.wanted) if old else _NEW.sub("old", self.wanted))
        )

    @property
    def quoted(self) -> list[str]:
        return [value[1:-1] for value in _QUOTED.findall(self.wanted) if content_words(value)]

    @property
    def unquoted(self) -> str:
        """`wanted` without its quotation marks, which can look like apostrophes."""
        return _QUOTED.sub(lambda found: found[0][1:-1], self.wanted)


def as_their_own(request: str) -> str:
    """Whoever asks for "her health" for a user, with nobody else named, means what she would call "my health"."""
    if _FIRST_PERSON.search(request) or any(name.certain for name in names(request)):
        return request
    return _THIRD_PERSON.sub(lambda found: "my" if found["owns"] else "I", request)


def read_wording(request: str) -> Wording:
    text, when = request, ""
    if found := next(filter(None, (pattern.search(request) for pattern in _TIMES)), None):
        text, when = f"{request[: found.start('when')]}{request[found.end('when') :].lstrip()}".strip(), found["when"]
    wanted, spared = _EXCEPTION.sub(" ", text).strip(), " ".join(_EXCEPTION.findall(text))
    # In "hi, not sure how to ask, but forget my debts" nothing is left of the request if that is an exception.
    if spared and not Wording(text, wanted, spared, when).matter:
        wanted, spared = text, ""
    return Wording(text, wanted, spared, when)
