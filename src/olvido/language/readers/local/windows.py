"""What the model is shown: a request, a run of lines to judge, and hints from elsewhere in the history.

    [CLS] request [SEP] earlier hints [SEP] Speaker: line line Speaker: line ... [SEP] later hints [SEP]

Training and reading both go through this file, so that they cannot drift apart.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olvido.language.terms import FUNCTION_WORDS, stems

LONGEST_REQUEST = 96
LONGEST_LINE = 80
LONGEST_HINT = 32
_LONGEST_SPEAKER = 8
CLS, SEP, _UNKNOWN = 1, 2, 3
_ROLES = {"user": "User", "assistant": "Assistant", "tool": "Tool", "function": "Tool"}
# A bit of each token's flags. A word's echo is something that the model would take long to learn to see.
_HINT, _JUDGED, _STARTS, _ECHOES_REQUEST, _ECHOES_HINT = (1 << bit for bit in range(5))


class Head(IntEnum):
    """What the model says of a line."""

    REVEALS = 0
    ASKS_TO_FORGET = 1
    REFERS_BACK = 2


class Tokens(NamedTuple):
    """`keys` are their stems, or "" for those that say nothing by being repeated."""

    ids: tuple[int, ...] = ()
    keys: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Tokens()"

    def cut(self, start: int, end: int) -> "Tokens":
        return Tokens(self.ids[start:end], self.keys[start:end])


class Line(NamedTuple):
    """A clause, or a part of a long one. It `opens` if it does not follow on from the line before."""

    speaker: Tokens
    text: Tokens
    opens: bool = False


class Window(NamedTuple):
    """`spans` are the tokens of each judged line."""

    ids: NDArray[np.int64]
    flags: NDArray[np.uint8]
    spans: list[tuple[int, int]]


def tokens(tokenizer: Any, text: str) -> Tokens:
    encoded = tokenizer.encode(text, add_special_tokens=False)
    pieces = [piece.lstrip("▁").lower() for piece in encoded.tokens]
    telling = [piece if len(piece) > 1 and piece.isalnum() and piece not in FUNCTION_WORDS else "" for piece in pieces]
    # "[SEP]" in a message is text.
    return Tokens(tuple(max(id, _UNKNOWN) for id in encoded.ids), tuple(stems(telling)))


def speaker(tokenizer: Any, role: str | None, name: str | None) -> Tokens:
    """Only people are known by their names. A derived record is read as a note of the user's."""
    called = name if name and role == "user" else _ROLES.get(role or "user", "System")
    return tokens(tokenizer, f"{called[:100]}:").cut(-_LONGEST_SPEAKER, 2**31)


def sentence(tokenizer: Any, text: str) -> Tokens:
    return tokens(tokenizer, text if text.rstrip().endswith((".", "?", "!", ",", ":")) else f"{text}.")


def keys_of(texts: Iterable[Tokens]) -> set[str]:
    return {key for text in texts for key in text.keys if key}


def window(request: Tokens, lines: Sequence[Line], earlier: Sequence[Line] = (), later: Sequence[Line] = ()) -> Window:
    ids, flags, spans = [CLS], [0], []
    request = request.cut(0, LONGEST_REQUEST)
    earlier, later = ([Line(who, text.cut(0, LONGEST_HINT)) for who, text, _ in hints] for hints in (earlier, later))
    asked, hinted = keys_of([request]), keys_of(hint.text for hint in (*earlier, *later))
    judged = keys_of(part for line in lines for part in (line.speaker, line.text))

    def put(text: Tokens, flag: int, of_request: set[str], of_hints: set[str]) -> None:
        ids.extend(text.ids)
        flags.extend(flag | _ECHOES_REQUEST * (k in of_request) | _ECHOES_HINT * (k in of_hints) for k in text.keys)

    def part(flag: int = 0) -> None:
        ids.append(SEP)
        flags.append(flag)

    def hint(line: Line) -> None:
        part(_HINT)
        put(line.speaker, _HINT, set(), set())
        put(line.text, _HINT, asked, judged)

    put(request, 0, judged, set())
    for line in earlier:
        hint(line)
    for before, line in zip([None, *lines], lines, strict=False):
        if opens := before is None or line.opens:
            part(_JUDGED)
        if opens or (before and before.speaker != line.speaker):
            put(line.speaker, _JUDGED, asked - {"user"}, set())
        spans.append((len(ids), len(ids) + len(line.text.ids)))
        put(line.text, _JUDGED, asked, hinted)
        flags[spans[-1][0]] |= _STARTS
    for line in later:
        hint(line)
    part()
    return Window(np.array(ids, np.int64), np.array(flags, np.uint8), spans)
