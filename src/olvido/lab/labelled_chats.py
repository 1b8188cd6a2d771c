"""The text format of the erasure reader's training data: chats with each sentence labelled by what it gives away.

`data/README.md` describes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import regex

from olvido.errors import InputError

ABSENT = frozenset("XYZ")
"""The letters of requests whose matter is nowhere in the chat."""
_REQUEST = regex.compile(r"([A-FX-Z]): (\S.*)")
_SENTENCE = regex.compile(r"(-|[A-Z]+) ([uat]|\p{Lu}[\w'’-]*) \| (\S.*)")


@dataclass(frozen=True, slots=True)
class Sentence:
    """`speaker` is `u` (user), `a` (assistant), `t` (tool) or a name. `reveals` has the letters of requests."""

    speaker: str
    text: str
    reveals: frozenset[str]


@dataclass(frozen=True, slots=True)
class LabelledChat:
    """One person's conversations. `requests` has the wordings of each request, by its letter."""

    requests: Mapping[str, tuple[str, ...]]
    conversations: tuple[tuple[Sentence, ...], ...]


def read_chats(path: Path) -> list[LabelledChat]:
    try:
        lines = enumerate((line.rstrip() for line in path.read_text("utf-8").split("\n")), 1)
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or is not UTF-8 text.") from None
    return [_chat(path, list(block)) for filled, block in groupby(lines, lambda line: bool(line[1])) if filled]


def _chat(path: Path, lines: Sequence[tuple[int, str]]) -> LabelledChat:
    def fault(number: int, what: str) -> InputError:
        return InputError(f"{path}, line {number}: {what}.")

    requests: dict[str, tuple[str, ...]] = {}
    conversations: list[list[Sentence]] = [[]]
    for number, line in lines:
        if request := _REQUEST.fullmatch(line):
            if request[1] in requests or conversations[0]:
                raise fault(number, "declare each request once, before the chat's first sentence")
            requests[request[1]] = tuple(request[2].split(" || "))
        elif sentence := _SENTENCE.fullmatch(line):
            reveals = frozenset(sentence[1]) - {"-"}
            if wrong := reveals - (requests.keys() - ABSENT):
                raise fault(number, f"{min(wrong)} labels a sentence, so it must be a declared request from A to F")
            conversations[-1].append(Sentence(sentence[2], sentence[3], reveals))
        elif line == "=":
            conversations.append([])
        else:
            raise fault(number, "expected `LETTER: request`, `LETTERS SPEAKER | sentence` or `=`")
    if not requests or not all(conversations):
        raise fault(lines[0][0], "this chat needs a request, and a sentence in each conversation")
    revealed = {letter for sentences in conversations for one in sentences for letter in one.reveals}
    if unused := requests.keys() - ABSENT - revealed:
        raise fault(lines[0][0], f"{min(unused)} labels no sentence of this chat. An absent matter is X, Y or Z")
    return LabelledChat(requests, tuple(map(tuple, conversations)))
