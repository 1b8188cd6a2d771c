"""JSON and JSON Lines, one item at a time, within limits on depth and size."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

import ijson
import regex

from olvido.errors import InputError

MAX_DEPTH = 64
MAX_ITEM = 64 * 2**20
"""Characters of one item, such as a conversation, which is held whole."""
_WRAPPED = {"conversations": ("mapping", "chat_messages", "messages", "conversations"), "results": ("memory",)}
_STRING = r'"(?:[^"\\]++|\\.)*+"?(*SKIP)(*FAIL)'
_LAX = regex.compile(_STRING + r"|(?P<number>NaN|-?Infinity)|,(?=\s*[\]}])", regex.DOTALL)
_MAYBE_LAX = re.compile(r"NaN|Infinity|,\s*[\]}]")
_UNFINISHED = regex.compile(r"(?r)(?:,\s{0,999}|[-A-Za-z]{1,9})\Z")


class _Lines:
    """Feeds the parser a line at a time, so that the line of an error is known.

    It mends what people and programs commonly leave in JSON: lines of comment or Markdown fence, a comma before a
    closing bracket, and NaN or Infinity, which become null.
    """

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = self.unspent = 0
        self._ended, self._in_string, self._held = True, False, ""

    def read(self, size: int) -> bytes:
        while size and (line := self._file.readline(size)):
            begins, self._ended = self._ended, line.endswith("\n")
            self.number += begins
            self.unspent += len(line)
            if self.unspent > MAX_ITEM:
                raise InputError(
                    f"line {self.number}: one item is over the limit of {MAX_ITEM:,} characters. Split it."
                )
            if not (begins and line.lstrip().startswith(("//", "#", "```"))) and (text := self._mended(line)):
                return text.encode()
        held, self._held = self._held, ""
        return held.encode()

    def _mended(self, line: str) -> str:
        """Less an ending whose meaning depends on what comes next, which is held until then."""
        opening = '"' * self._in_string
        text = opening + self._held + line
        bare = text.replace("\\\\", "").replace('\\"', "")
        self._in_string = bare.count('"') % 2 == 1
        ending = None if self._in_string else _UNFINISHED.match(text)
        self._held = ending[0] if ending else "\\" * bare.endswith("\\")
        text = text.removesuffix(self._held)
        if _MAYBE_LAX.search(text):
            text = _LAX.sub(lambda found: "null" if found["number"] else "", text)
        return text[len(opening) :]


def looks_like_json(sample: str) -> bool:
    """Whether it opens with an object, or a list of them, after any comment or fence."""
    return bool(regex.match(r'(?:\s*+(?://|```)[^\n]*+)*+\s*(?:\{\s*"|\[\s*\{)', sample))


def json_items(file: TextIO, *, unique_keys: bool = False) -> Iterator[tuple[str, Any]]:
    """Each top-level object, and each element of a top-level list.

    So too each element of a list of conversations or results that one object wraps, for that can be gigabytes.
    """
    lines, builder = _Lines(file), ijson.ObjectBuilder()
    depth = lists = count = unwrapped = 0
    where = key = ""
    try:
        for event, value in ijson.basic_parse(lines, multiple_values=True, use_float=True):
            if depth == 0 and event in ("start_array", "end_array"):
                lists += 1 if event == "start_array" else -1
            elif depth == 0:
                count, unwrapped, key = count + 1, 0, ""
                where, builder = f"line {lines.number}, item {count}", ijson.ObjectBuilder()
            if depth + lists > MAX_DEPTH:
                raise InputError(f"line {lines.number}: it is nested more than the limit of {MAX_DEPTH} levels.")
            if depth == 0 and event in ("start_array", "end_array"):
                continue
            builder.event(event, value)
            if event in ("start_map", "start_array"):
                depth += 1
            elif event in ("end_map", "end_array"):
                depth -= 1
            elif depth == 1 and event == "map_key":
                if unique_keys and value in builder.value:
                    raise InputError(f"{where}: it has the same key twice. Keep one, with one object for each item.")
                key = value
            if depth == 2 and event == "end_map" and key in _WRAPPED and isinstance(held := builder.value[key], list):
                if any(name in held[-1] for name in _WRAPPED[key]):
                    unwrapped, lines.unspent = unwrapped + 1, 0
                    yield f"line {lines.number}, item {unwrapped}", held.pop()
            elif depth == 0:
                lines.unspent = 0
                if not unwrapped:
                    yield where, builder.value
                elif any(builder.value.get(name) for name in _WRAPPED):
                    raise InputError(f"{where}: its list mixes items of different kinds.")
        return
    except ijson.JSONError:
        # The parser's message quotes the file.
        problem = "it is not valid JSON, or it is cut short" if lines.number else "the file is empty"
    raise InputError(f"line {max(1, lines.number)}: {problem}.")
