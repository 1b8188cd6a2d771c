"""Cutting a message into clauses, each a slice of it that makes one claim.

A cut that is wrong costs more than one that is missed, so a sentence is left whole when in doubt.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import regex

from olvido.language import grammar
from olvido.language.terms import content_words, words
from olvido.records import Screened

LONGEST = 1000

_SENTENCE_GAP = regex.compile(
    r"""(?<=[.!?…;؟।]["'”’)\]*]{0,3})\s+ | (?<=[。！？；]["」』）]?)(?!["」』）。！？])\s* | (?<=\S)[ \t\r]*\n\s*""",
    regex.VERBOSE,
)
_STOP = regex.compile(r"[.!?…;؟।。！？；\n].", regex.DOTALL)
_NO_END = regex.compile(
    r"(?:(?i:\b(?:mr|mrs|ms|dr|dra|prof|sr|sra|jr|st|mt|vs|approx|dept|apt|fig|mme|e\.g|i\.e|a\.k\.a))"
    r"|(?<![\w'’@.-])\p{Lu}|\b\p{L}\.\p{L}|(?:^|\n)\W*\d{1,3})\.$"
)
_NO_END_UNLESS_CAPITAL = regex.compile(
    r"(?i)(?:\b(?:etc|inc|ltd|co|corp|no|ave|rd|tel|ext|jan|feb|aug|sept?|oct|nov|dec)|\.\.)\.$"
)
_JOINT = regex.compile(r",? (?:and|but|while|whereas|y|pero|et|mais) |, ")
# After one of these, what follows "and" may be a condition or hearsay and not a claim of its own.
_SUBORDINATE = frozenset(
    """if unless when whenever whether that because who which said says until between both si que""".split()
)
_QUESTION_OPENERS = frozenset("""what where when who whom whose why how which""".split())
_REQUEST_OPENERS = frozenset(
    """please tell give show write explain list help describe suggest recommend make create generate translate
    summarize summarise find provide remind repeat let continue rewrite""".split()
)
_SMALL_TALK = frozenset(
    """hi hello hey hiya howdy greetings morning afternoon evening night day good great nice fine well cool
    awesome perfect wonderful lovely excellent amazing thanks thank thx cheers welcome ok okay alright
    right sure yes yeah yep yup nope bye goodbye see later soon talk tomorrow today lol haha hmm oh ah
    wow sorry please got noted understood sounds makes sense lot appreciate help helpful really hope
    going meet take care problem worries glad hear interesting idea tips advice suggestions information
    info back everyone weekend one things hola gracias buenos buenas dias tardes noches adios vale bien
    agree agreed disagree exactly absolutely totally definitely true indeed
    si muchas bonjour salut merci bonsoir revoir oui non accord beaucoup""".split()
)


class Piece(NamedTuple):
    lead: str
    text: str
    subject: str = ""

    @property
    def statement(self) -> str:
        return f"{self.subject} {self.text}" if self.subject else self.text


def split(text: str, most: int | None = None) -> list[Piece]:
    """Joining each piece's lead and text gives back the message, less white space at its end. It stops at `most`."""
    cut = ((_claims if len(said) <= LONGEST else _chunks)(lead, said) for lead, said in sentences(text.rstrip()))
    return list(islice(chain.from_iterable(cut), most))


def sentences(text: str) -> Iterator[tuple[str, str]]:
    start = len(text) - len(text.lstrip())
    lead = text[:start]
    # Looking behind every character is slow, and most messages are one sentence.
    for gap in _SENTENCE_GAP.finditer(text, start) if _STOP.search(text) else ():
        before, following = text[max(start, gap.start() - 12) : gap.start()], text[gap.end() : gap.end() + 1]
        if not following or not before:
            continue
        if "\n" in gap[0]:
            # A line that breaks off in mid-sentence was only wrapped.
            if (
                gap[0].count("\n") == 1
                and following.islower()
                and regex.search(r"[\w,]$", before)
                and gap.start() - start > 40
            ):
                continue
        elif _NO_END.search(before) or (_NO_END_UNLESS_CAPITAL.search(before) and not following.isupper()):
            continue
        yield lead, text[start : gap.start()]
        lead, start = gap[0], gap.end()
    yield lead, text[start:]


def _chunks(lead: str, sentence: str) -> Iterator[Piece]:
    """An embedder reads only so far, so a run-on text is cut at spaces."""
    for match in regex.finditer(rf"(\s*)(\S.{{0,{LONGEST}}}(?<=\S)(?=\s|$)|\S+)", sentence, regex.DOTALL):
        yield Piece(lead + match[1], match[2])
        lead = ""


def _claims(lead: str, sentence: str) -> Iterator[Piece]:
    start, carried = 0, ""
    for joint in () if is_question(sentence) else _JOINT.finditer(sentence):
        left, right = sentence[start : joint.start()], sentence[joint.end() :]
        subject = carried or grammar.subject_of(left)
        if subject is None and len(left.split()) > grammar.LONGEST_SUBJECT + 1:
            break
        if subject is None or not _can_end(left):
            continue
        next_subject = _continuation(subject, right, after_comma=joint[0] == ", ")
        if next_subject is not None:
            yield Piece(lead, left, carried)
            lead, start, carried = joint[0], joint.end(), next_subject
    yield Piece(lead, sentence[start:], carried)


def _can_end(left: str) -> bool:
    balanced = left.count("(") == left.count(")") and left.count('"') % 2 == 0 and left.count("“") == left.count("”")
    # "I buy and sell cars": the first verb has no object yet.
    finished = grammar.bare(left.split()[-1]) not in grammar.BASE_FORMS and not grammar.is_verb(left.split()[-1], "it")
    return balanced and (finished or len(left.split()) > 3) and not _SUBORDINATE & set(words(left))


def _continuation(subject: str, right: str, *, after_comma: bool) -> str | None:
    """If `right` begins a claim, the subject to carry into it: "" when it has its own."""
    tokens = _JOINT.split(right, maxsplit=1)[0].split()
    rest = tokens
    while rest and grammar.bare(rest[0]) in grammar.ADVERBS:
        rest = rest[1:]
    # "... and has no plans to learn it" is part of the claim before.
    if len(rest) < 2 or (len(rest) < 9 and grammar.bare(rest[-1]) in ("it", "one", "them")):
        return None
    first = grammar.bare(rest[0])
    if rest[0][0].islower() and grammar.is_verb(rest[0], subject or "it"):
        # After a bare comma, a past form is usually a participle: "Oslo, founded in 1040".
        participle = after_comma and first in grammar.PAST_FORMS
        return None if participle or grammar.bare(rest[1]) == "of" else subject
    own = grammar.subject_of(" ".join(rest), longest=4)
    opens_a_subject = first.split("'")[0] in grammar.PRONOUNS or first in grammar.DETERMINERS or rest[0][0].isupper()
    if not own or not opens_a_subject or _SUBORDINATE & set(words(own)):
        return None
    # A pronoun would lose its meaning if the clause before it were erased, but so would one in a new sentence.
    return "" if not after_comma or first.split("'")[0] in grammar.PRONOUNS or first in grammar.DETERMINERS else None


def is_question(text: str) -> bool:
    if text.rstrip(" \"'”’)*!").endswith(("?", "？", "؟")) or text.startswith("¿"):
        return True
    opening = words(text[:40])[:2]
    if len(opening) < 2 or text.endswith((".", "!")):
        return False
    inverted = opening[0] in grammar.AUXILIARIES and opening[1] in grammar.PRONOUNS
    return inverted or (opening[0] in _QUESTION_OPENERS and (opening[1] in grammar.AUXILIARIES or opening[1] == "s"))


def is_claim(text: str) -> bool:
    """Whether a user's clause states something: it is not a question, a request or small talk."""
    opening = words(text[:40])[:2]
    request = bool(opening) and opening[0] in _REQUEST_OPENERS and opening[-1] not in ("remember", "note")
    return not is_question(text) and not request and not is_small_talk(text)


def is_small_talk(text: str) -> bool:
    return set(content_words(text)) <= _SMALL_TALK


def without_clauses(text: str, goes: Callable[[str], bool], mark: str = "") -> Screened:
    """The text less the clauses whose claim `goes`, with `mark` for each run of them. It is unchanged if none does."""
    pieces = split(text)
    going = [goes(piece.statement) for piece in pieces]
    parts = []
    for piece, gone, after_gap in zip(pieces, going, [False, *going], strict=False):
        gap = "\n" if "\n" in piece.lead else " "
        if not gone:
            parts.append(gap + piece.statement if after_gap else piece.lead + piece.text)
        elif mark and not after_gap:
            parts.append(gap + mark)
    screened = Screened("".join(parts).strip() if any(going) else text)
    screened.withheld = sum(going)
    return screened
