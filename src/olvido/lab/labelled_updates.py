"""The text formats of the training data on updates and on claims. `data/README.md` describes them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex

from olvido.errors import InputError

VERDICTS = ("ends", "implies", "same", "maybe")
_ROLES = {"A": "assistant", "U": "user"}


class Turn(NamedTuple):
    role: str
    text: str


class Said(NamedTuple):
    text: str
    before: tuple[Turn, ...] = ()


class Later(NamedTuple):
    """`verdicts` are by the letters of earlier statements. All the others hold."""

    said: Said
    claims: bool
    verdicts: Mapping[str, str]

    @property
    def ended(self) -> list[str]:
        return [letter for letter, verdict in self.verdicts.items() if verdict in ("ends", "implies")]


class Block(NamedTuple):
    """What one person said earlier, and several messages that might each come next."""

    earlier: Mapping[str, Said]
    later: Sequence[Later]


class Message(NamedTuple):
    """Each sentence, with whether it states a fact."""

    before: tuple[Turn, ...]
    sentences: Sequence[tuple[str, bool]]


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each with where it is."""
    try:
        lines = path.read_text("utf-8").split("\n")
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or is not UTF-8 text.") from None
    return ((f"{path}, line {number}", line.rstrip()) for number, line in enumerate(lines, 1))


def _said(where: str, written: str, earlier: Mapping[str, Said]) -> Said:
    *context, text = written.split(" >> ")
    before = []
    for part in context:
        if found := regex.fullmatch(r"([AU]): (\S.*)", part):
            before.append(Turn(_ROLES[found[1]], found[2]))
        elif part[:1] == "@" and part[1:] in earlier:
            before.append(Turn("user", earlier[part[1:]].text))
        else:
            raise InputError(f"{where}: context must be `A: text`, `U: text`, or `@` and an earlier letter.")
    if not text.strip():
        raise InputError(f"{where}: expected `LABEL | text`.")
    return Said(text, tuple(before))


def _block(lines: Sequence[tuple[str, str]]) -> Block:
    earlier: dict[str, Said] = {}
    later = []
    for where, line in lines:
        label, _, written = line.partition(" | ")
        said = _said(where, written, earlier)
        if regex.fullmatch("[a-z]", label) and label not in earlier:
            earlier[label] = said
            continue
        parts = [] if label in ("holds", "none") else [part.split(" ") for part in label.split(", ")]
        if not earlier or any(one not in VERDICTS or not rest or set(rest) - earlier.keys() for one, *rest in parts):
            raise InputError(f"{where}: the label must be a new letter, holds, none, or a verdict and earlier letters.")
        later.append(Later(said, label != "none", {letter: one for one, *letters in parts for letter in letters}))
    return Block(earlier, later)


def read_blocks(path: Path) -> list[Block]:
    return [
        _block(list(lines)) for filled, lines in groupby(numbered_lines(path), lambda line: bool(line[1])) if filled
    ]


def read_messages(path: Path) -> list[Message]:
    found = []
    for where, line in (each for each in numbered_lines(path) if each[1]):
        text, before = _said(where, line, {})
        if not all(regex.match(r"[+-] \S", sentence) for sentence in text.split(" || ")):
            raise InputError(f"{where}: each sentence must start with `+ ` or `- `.")
        found.append(Message(before, [(sentence[2:], sentence[0] == "+") for sentence in text.split(" || ")]))
    return found
