"""JSON and JSON Lines, one item at a time, within limits on depth and size."""

from collections.abc import Iterator
from typing import Any, TextIO

import ijson

from olvido.errors import InputError

MAX_DEPTH = 64
MAX_ITEM = 64 * 2**20
"""Characters of one item, such as a conversation, which is held whole."""
_WRAPPED = {"conversations": ("mapping", "chat_messages", "messages", "conversations"), "results": ("memory",)}


class _Lines:
    """Feeds the parser a line at a time, so that the line of an error is known."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = self.unspent = 0
        self._ended = True

    def read(self, size: int) -> bytes:
        line = self._file.readline(size)
        if line:
            self.number += self._ended
            self._ended = line.endswith("\n")
        self.unspent += len(line)
        if self.unspent > MAX_ITEM:
            raise InputError(f"line {self.number}: one item is over the limit of {MAX_ITEM:,} characters. Split it.")
        return line.encode()


def json_items(file: TextIO) -> Iterator[tuple[str, Any]]:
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
