"""JSON and JSON Lines: OpenAI-style messages and LongMemEval, streamed one item at a time."""

from collections.abc import Iterator, Mapping
from typing import Any, TextIO

import ijson

from olvido import inputs
from olvido.errors import InputError
from olvido.importers.dates import parse_date
from olvido.importers.rows import Row, located

MAX_DEPTH = 64
_DATE_KEYS = ("at", "created_at", "timestamp", "date")


class _Lines:
    """Feeds the parser a line at a time, so that the line of an error is known."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = 0
        self._ended = True

    def read(self, size: int) -> bytes:
        line = self._file.readline(size)
        if line:
            self.number += self._ended
            self._ended = line.endswith("\n")
        return line.encode()


def json_items(file: TextIO) -> Iterator[tuple[str, Any]]:
    """Each top-level object, and each element of a top-level list."""
    lines, builder = _Lines(file), ijson.ObjectBuilder()
    depth = count = 0
    where = ""
    try:
        for event, value in ijson.basic_parse(lines, multiple_values=True, use_float=True):
            if depth == 0 and event in ("start_array", "end_array"):
                continue
            if depth == 0:
                count += 1
                where, builder = f"line {lines.number}, item {count}", ijson.ObjectBuilder()
            builder.event(event, value)
            depth += event.startswith("start") - event.startswith("end")
            if depth > MAX_DEPTH:
                raise InputError(f"{where}: it is nested more than {MAX_DEPTH} levels deep.")
            if depth == 0:
                yield where, builder.value
        return
    except ijson.JSONError:
        # The parser's message quotes the file.
        problem = "it is not valid JSON, or it is cut short" if lines.number else "the file is empty"
    raise InputError(f"line {max(1, lines.number)}: {problem}.")


def read_json(file: TextIO) -> Iterator[Row]:
    for where, item in json_items(file):
        if not isinstance(item, dict):
            raise InputError(f"{where}: expected a message, a conversation or a LongMemEval question.")
        if "haystack_sessions" in item:
            yield from _longmemeval(where, item)
        elif isinstance(item.get("messages"), list):
            for number, message in enumerate(item["messages"], 1):
                yield _row(f"{where}, message {number}", message, item)
        else:
            yield _row(where, item, {})


def _row(where: str, message: Any, outer: Mapping[str, Any]) -> Row:
    with located(where):
        role, text = inputs.message(message, "the message")
        fields = {**outer, **{name: value for name, value in message.items() if value is not None}}
        date = next((fields[key] for key in _DATE_KEYS if fields.get(key) is not None), None)
        return Row(where, role, text, _name(fields, "user_id"), _name(fields, "session_id"), parse_date(date))


def _name(fields: Mapping[str, Any], key: str) -> str | None:
    value = fields.get(key)
    return None if value in (None, "") else inputs.name(str(value) if isinstance(value, int) else value, key)


def _longmemeval(where: str, item: dict[str, Any]) -> Iterator[Row]:
    """Each question's history is one user's. Its sessions come in no order, so they are sorted by date."""
    sessions, dates = item["haystack_sessions"], item.get("haystack_dates")
    if not (isinstance(sessions, list) and isinstance(dates, list) and len(sessions) == len(dates)):
        raise InputError(f"{where}: haystack_sessions and haystack_dates must be lists of one length.")
    names = item.get("haystack_session_ids") or [f"{item.get('question_id')}-{i}" for i in range(len(dates))]
    if not isinstance(names, list) or len(names) != len(dates) or not all(isinstance(s, list) for s in sessions):
        raise InputError(f"{where}: each session must be a list of messages, with one id.")
    with located(where):
        times = [parse_date(date) or 0 for date in dates]
    for index in sorted(range(len(times)), key=times.__getitem__):
        outer = {"user_id": item.get("question_id"), "session_id": names[index]}
        for number, message in enumerate(sessions[index], 1):
            row = _row(f"{where}, session {index + 1}, message {number}", message, outer)
            yield row._replace(at=times[index] or None)
