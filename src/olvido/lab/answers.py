"""The one strict judge of a short answer, for every benchmark and reward."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import regex

from olvido.lab.quantities import UNITS, is_number, tokens
from olvido.records import Message

Verdict: TypeAlias = Literal["correct", "stale", "hedged", "wrong", "abstained"]
VERDICTS: tuple[Verdict, ...] = ("correct", "stale", "hedged", "wrong", "abstained")

_ABSTAINS = regex.compile(
    r"\b(?:(?:do not|don'?t|does not|doesn'?t|did not|didn'?t|cannot|can'?t|couldn'?t|unable to|not) "
    r"(?:\w+ )?(?:know|known|say|tell|recall|remember|determine|sure|mention\w*|specif\w+|stated?|provided?|answer)"
    r"|(?:no|not enough|(?:don'?t|do not) have(?: \w+){0,2}) (?:idea|information|records?|mention|access)"
    r"|unknown|unclear)\b"
)
_FILLERS = frozenset("a an the my your their his her per of to at in on".split())
_DENIES = frozenset("not never isn't wasn't aren't don't doesn't longer instead rather".split())
_PAST = frozenset("previously formerly earlier before used originally once old former".split())
_DOUBTS = frozenset("maybe perhaps possibly either might could".split())
_BREAKS = frozenset({".", ",", ";", "(", ")", "but", "now", "currently"})
_MAX_LISTED = 4


class _Mention(NamedTuple):
    start: int
    end: int


def judge(reply: str, current: str | None, stale: Sequence[str] = (), rivals: Sequence[str] = ()) -> Verdict:
    """The verdict on a short answer: `correct`, `stale`, `hedged`, `wrong` or `abstained`.

    A value is asserted unless it is denied or called past. A reply that asserts the current value beside another,
    or as one of a list, has hedged.

    Args:
        reply: What the model answered.
        current: The right value. None if the fact was retracted, when the right reply is that it is not known.
        stale: The fact's earlier values.
        rivals: Any other values that it could have.
    """
    reply = reply.replace("’", "'")
    said = [token for token in tokens(reply) if token not in _FILLERS]
    silent = not any(token[-1].isalnum() for token in said)
    abstains = silent or bool(_ABSTAINS.search(reply.lower()))
    right = list(_asserted(said, current)) if current is not None else []

    def besides(values: Sequence[str]) -> bool:
        # "York" inside an asserted "New York" is no second answer.
        mentions = (mention for value in values for mention in _asserted(said, value))
        return any(not any(r.start <= m.start and m.end <= r.end for r in right) for m in mentions)

    old, other = besides(stale), besides(rivals)
    if right and current is not None and not (abstains and _polar(current)):
        return "hedged" if old or other or abstains or any(_listed(said, mention) for mention in right) else "correct"
    if old:
        return "stale"
    if abstains and not other:
        return "correct" if current is None and not silent else "abstained"
    return "wrong"


def _polar(value: str) -> str | None:
    first, *rest = tokens(value) or [""]
    return first if first in ("yes", "no") and rest[:1] in ([], [","], ["."], ["("]) else None


def _spellings(value: str) -> Iterator[list[str]]:
    """A reference may give another spelling in brackets. An amount may be given without its unit."""
    for text in (regex.sub(r"\(.*?\)", "", value), *regex.findall(r"\((?:or )?(.*?)\)", value)):
        if words := [token for token in tokens(text) if token not in _FILLERS and token not in ".,;()/"]:
            yield words
            if len(words) == 2 and is_number(words[0]):
                yield words[:1]


def _asserted(said: list[str], value: str) -> Iterator[_Mention]:
    if polar := _polar(value):
        yield from (_Mention(i, i + 1) for i, token in enumerate(said) if token == polar and _stands_alone(said, i))
        return
    places = [i for i, token in enumerate(said) if token not in ".,;()/"]
    words, spellings = [said[i] for i in places], list(_spellings(value))
    units = {word for spelling in spellings for word in spelling if word in UNITS}
    for spelling in spellings:
        for first in range(len(words) - len(spelling) + 1):
            if words[first : first + len(spelling)] == spelling:
                mention = _Mention(places[first], places[first + len(spelling) - 1] + 1)
                after = said[mention.end : mention.end + 1]
                other_unit = units and is_number(spelling[-1]) and after and after[0] in UNITS - units
                if not other_unit and not _withdrawn(said, mention):
                    yield mention


def _stands_alone(said: list[str], place: int) -> bool:
    """The answer "no", and not the "no" of "no longer"."""
    return said[place + 1 : place + 2] in ([], [","], ["."], ["or"], ["and"], ["/"], ["i"], ["you"])


def _clause_before(said: list[str], mention: _Mention) -> list[str]:
    start = next((i + 1 for i in reversed(range(mention.start)) if said[i] in _BREAKS), 0)
    return said[start : mention.start]


def _withdrawn(said: list[str], mention: _Mention) -> bool:
    before = _clause_before(said, mention)[-5:]
    left_behind = before[-1:] == ["from"] and bool({"moved", "switched", "changed", "up", "down"} & set(before))
    return left_behind or bool((_DENIES | _PAST) & set(before))


def _listed(said: list[str], mention: _Mention) -> bool:
    """Whether it is offered as one guess among several, even if the others are not known to be values."""
    near = said[max(0, mention.start - 2) : mention.end + 2]
    if {"or", "/"} & (set(near) - set(said[mention.start : mention.end])) or _DOUBTS & set(
        _clause_before(said, mention)
    ):
        return True
    if any(is_number(token) for token in said[mention.start : mention.end]):
        outside = said[: mention.start] + said[mention.end :]
        if (
            len({token for token in outside if is_number(token)} - set(said[mention.start : mention.end]))
            >= _MAX_LISTED - 1
        ):
            return True
    items = " ".join(said).replace(";", ",").replace(" and ", " , ").split(",")
    own = sum(token in (",", "and") for token in said[mention.start : mention.end])
    return sum(0 < len(item.split()) <= 2 for item in items) - own >= _MAX_LISTED - 1


def mentions(text: str, value: str) -> bool:
    """Whether the value is there at all, asserted or not."""
    words = [token for token in tokens(text) if token not in _FILLERS and token not in ".,;()/"]
    return any(words[i : i + len(spelling)] == spelling for spelling in _spellings(value) for i in range(len(words)))


def judge_with_llm(
    llm: Callable[[Sequence[Message]], str], question: str, reply: str, current: str | None, verdict: Verdict
) -> Verdict:
    """A second opinion on a reply that the matcher called wrong, which may be the answer in other words."""
    if verdict != "wrong" or current is None:
        return verdict
    task = 'The user sends JSON. Does "reply" answer "question" just as "reference" does? Say yes or no.'
    case = json.dumps({"question": question, "reference": current, "reply": reply}, ensure_ascii=False)
    said = llm([{"role": "system", "content": task}, {"role": "user", "content": case}])
    return "correct" if tokens(said)[:1] == ["yes"] else verdict
