"""Conversations in JSON, whichever program wrote them."""

from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.files.formats.dates import parse_date, parse_local_date
from olvido.memory.files.formats.json_stream import json_items
from olvido.memory.files.formats.rows import Exported, Item, Notice, Row, Skipped, located
from olvido.memory.files.formats.tables import role_named
from olvido.memory.files.formats.vendors import read_chatgpt, read_claude
from olvido.reasons import Skip

MEM0_PAGE = 20
_DATE_KEYS = ("at", "created_at", "timestamp", "date", "sent_at")
_OF_A_CONVERSATION = {"title", "conversation_id", "current_node", "uuid", "messages", "conversations"}
_NO_MESSAGES = Skipped("a conversation with no messages")


def read_json(file: TextIO) -> Iterator[Item]:
    memories = 0
    for where, item in json_items(file):
        if item is None:
            yield Skipped(Skip.EMPTY)
            continue
        if not isinstance(item, dict):
            raise InputError(f"{where}: expected a message, a memory or a conversation.")
        if "olvido" in item:
            yield Exported(where, item)
        elif "haystack_sessions" in item:
            yield from _longmemeval(where, item)
        elif "mapping" in item:
            yield from _unless_odd(read_chatgpt(where, item))
        elif "chat_messages" in item:
            yield from _unless_odd(read_claude(where, item))
        elif "memory" in item:
            memories += 1
            yield _mem0(where, item)
        elif isinstance(messages := item.get("messages", item.get("conversations", item.get("results"))), list):
            outer = item | {"session_id": item.get("session_id", item.get("id"))} if "conversations" in item else item
            rows = (
                Skipped(Skip.EMPTY) if message is None else _row(f"{where}, message {number}", message, outer)
                for number, message in enumerate(messages, 1)
            )
            yield from _unless_odd(rows) if "conversations" in item or not messages else rows
        elif item.keys() & _OF_A_CONVERSATION and not item.keys() & {"role", "from", "content"}:
            yield _NO_MESSAGES
        else:
            yield _row(where, item, {})
    if memories == MEM0_PAGE:
        yield Notice(
            f"It has exactly {MEM0_PAGE} memories, where mem0's get_all stops by default. Pass it a larger top_k."
        )


def _unless_odd(conversation: Iterator[Item]) -> list[Item]:
    """Nobody can mend another program's export, so one conversation that cannot be read does not refuse it."""
    try:
        items = list(conversation)
    except InputError as error:
        return [Skipped("a conversation that cannot be read"), Notice(f"Left out: {error}")]
    return items if any(not isinstance(item, Skipped) or item.number for item in items) else [_NO_MESSAGES]


def _mem0(where: str, item: dict[str, Any]) -> Row:
    """A memory that was updated holds its new value, and so has the date of that."""
    message = {"role": item.get("role") or "user", "content": item["memory"], "at": item.get("updated_at")}
    row = _row(where, message, item | {"session_id": item.get("run_id")})
    with located(where):
        inputs.metadata(item.get("metadata"))
        return row._replace(agent_id=_name(item, "agent_id"), metadata=item.get("metadata"))


def _row(where: str, message: Any, outer: Mapping[str, Any]) -> Row:
    if isinstance(message, Mapping) and "from" in message and "role" not in message:
        # ShareGPT
        message = {**message, "role": message["from"], "content": message.get("value")}
    if isinstance(message, Mapping) and isinstance(message.get("role"), str) and message["role"].strip():
        message = {**message, "role": role_named(message["role"])}
    with located(where):
        role, text = inputs.message(message, "the message")
        fields = {**outer, **{name: value for name, value in message.items() if value is not None}}
        date = next((fields[key] for key in _DATE_KEYS if fields.get(key) is not None), None)
        (at, offset), name = parse_local_date(date), inputs.speaker(message, "the message")
        row = Row(where, role, text, _name(fields, "user_id"), _name(fields, "session_id"), at)
        return row._replace(name=name, utc_offset=offset)


def _name(fields: Mapping[str, Any], key: str) -> str | None:
    value = fields.get(key)
    return None if value in (None, "") else inputs.name(str(value) if isinstance(value, int) else value, key).strip()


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
