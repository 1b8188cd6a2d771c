"""Checks on what callers pass in, and the limits that they enforce."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, TypeAlias

from olvido.errors import InputError
from olvido.records import Message

MAX_TEXT = 1_000_000
MAX_NAME = 512
MAX_METADATA = 65_536
ROLES = ("user", "assistant", "system", "developer", "tool", "function")

When: TypeAlias = datetime | date | str | int | float
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def text(value: object, what: str, limit: int = MAX_TEXT) -> str:
    """A string that is not blank, fits the limit and can be stored."""
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {limit:,}. Shorten or split it.")
    if not value.strip():
        raise InputError(f"{what} is blank. Give it a value.")
    if not _encodable(value):
        raise InputError(f"{what} holds half of a surrogate pair. Decode it as valid Unicode first.")
    return value


def _encodable(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def name(value: object, what: str) -> str:
    return text(value, what, MAX_NAME)


def user(value: object) -> str:
    if value is None:
        raise InputError("user_id is needed: every memory belongs to a user.")
    return name(value, "user_id")


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else name(value, what)


def count(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"{what} must be a whole number of at least 1.")
    return value


def names_user(reference: str | None, user_id: str | None) -> bool:
    """A short or numeric id turns up in a ticket's number by chance."""
    if not (reference and user_id) or len(user_id) < 3 or user_id.isdigit():
        return False
    return bool(re.search(rf"(?<![^\W_]){re.escape(user_id)}(?![^\W_])", reference, re.IGNORECASE))


def choice(value: object, what: str, choices: Sequence[str]) -> str:
    """In any letter case."""
    if not isinstance(value, str) or (given := value.strip().lower()) not in choices:
        raise InputError(f"{what} must be one of: {', '.join(choices)}.")
    return given


def day(value: object, what: str) -> date:
    """Of a time, the day on its own clock."""
    if not isinstance(value, str | date) or (parsed := _parse_time(value)) is None:
        raise InputError(f"{what} is not a day. Write it as 2026-03-01.")
    return parsed.date()


def now() -> int:
    return time.time_ns() // 1000


def micros(value: When | None, what: str = "at") -> int:
    """Microseconds since 1970. None is now, a number is seconds, and a time with no zone is UTC."""
    if value is None:
        return now()
    moment = _parse_time(value)
    if moment is None:
        raise InputError(f"{what} is not a time. Pass a datetime, or ISO 8601 such as 2026-03-01T09:30Z.")
    return (moment - _EPOCH) // timedelta(microseconds=1)


def utc_offset(value: When | None) -> int | None:
    """How many seconds a time's clock is ahead of UTC. None if it does not say, or is UTC itself."""
    offset = parsed.utcoffset() if (parsed := _parse_time(value)) else None
    return int(offset.total_seconds()) if offset else None


def _parse_time(value: object) -> datetime | None:
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        if isinstance(value, datetime):
            # One that has no date in UTC is refused here.
            return value.astimezone(UTC).astimezone(value.tzinfo) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return _EPOCH + timedelta(seconds=value)
    except (ValueError, OverflowError):
        pass
    return None


def moment(microseconds: int, offset: int | None = None) -> datetime:
    """In UTC, or on a clock that is `offset` seconds ahead of it."""
    found = _EPOCH + timedelta(microseconds=microseconds)
    return found.astimezone(timezone(timedelta(seconds=offset))) if offset else found


def metadata(value: object) -> str | None:
    """Metadata as the JSON text that is stored."""
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError("metadata must be a mapping with string keys.")
    try:
        encoded = json.dumps(dict(value), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise InputError("metadata must hold only JSON values: text, numbers, lists and mappings.") from None
    return text(encoded, "metadata", MAX_METADATA) if value else None


def message(value: object, what: str) -> tuple[str, str]:
    """The role and text of an OpenAI-style message. The text is empty if it has none, as in a tool call."""
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping with a role and content, not {type(value).__name__}.")
    role = value.get("role")
    if not isinstance(role, str) or role.strip().lower() not in ROLES:
        raise InputError(f"{what} needs a role, one of: {', '.join(ROLES)}.")
    if "content" not in value and not {"tool_calls", "function_call", "refusal"} & value.keys():
        raise InputError(f"{what} has no content field.")
    content = value.get("content")
    if isinstance(content, list):
        content = "\n".join(filter(None, (_part_text(part, what) for part in content)))
    if content is None or (isinstance(content, str) and not content.strip()):
        return role.strip().lower(), ""
    return role.strip().lower(), text(content, f"The content of {what}")


def _part_text(part: Any, what: str) -> str:
    found = (part.get("text") or "") if isinstance(part, Mapping) else part
    if not isinstance(found, str):
        raise InputError(f"{what} has a content part that is neither text nor a typed part.")
    return found


def speaker(value: Any, what: str) -> str | None:
    """The `name` of a message. A table or a program may give a number."""
    given = "" if value.get("name") is None else str(value["name"]).strip()
    return text(given, f"The name of {what}") if given else None


def messages(value: str | Message | Sequence[Message]) -> list[tuple[str, str, str | None]]:
    """The roles, texts and names of whatever `add` accepts. Messages with no text are left out."""
    if isinstance(value, str):
        return [("user", text(value, "The text"), None)]
    if isinstance(value, Mapping):
        value = [value]
    if not isinstance(value, Sequence) or isinstance(value, bytes) or not value:
        raise InputError("Pass a string, or a non-empty list of messages with a role and content.")
    read = [(*message(item, f"message {n}"), speaker(item, f"message {n}")) for n, item in enumerate(value, 1)]
    return [(role, content, name) for role, content, name in read if content]


def ids(value: object, what: str) -> tuple[str, ...]:
    """One id or several, with none repeated."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    listed = [*value] if several and isinstance(value, Iterable) else [value]
    if not listed:
        raise InputError(f"{what} is empty. Name at least one record.")
    return tuple(dict.fromkeys(name(item, f"Each of {what}") for item in listed))
