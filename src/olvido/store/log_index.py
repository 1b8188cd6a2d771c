"""The entries of the log by job, user, event, reference, outcome and day. It only saves reading them all."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from olvido.store.backend import Backend
from olvido.store.rows import LogRow

UNLISTED = ""
"""The name under which an entry from before there was an index stands, until it has been read."""


def event(name: str) -> str:
    return f"event {name}"


def reference(text: str) -> str:
    """As a hash, since not every database takes every character."""
    return f"reference {hashlib.sha256(text.encode()).hexdigest()[:32]}"


def outcome(name: str | None) -> str:
    """None is for a receipt that was signed before they had one."""
    return f"outcome {name}"


def day(time: str) -> str:
    """With no punctuation, which some collations pass over."""
    return "on" + time[:10].replace("-", "")


def _names(entry: Mapping[str, Any]) -> Iterator[str | None]:
    yield from (entry.get("job"), *entry.get("users", ()), event(entry["event"]))
    if entry.get("reference"):
        yield reference(entry["reference"])
    if entry["event"] == "receipt":
        yield from (entry["id"], outcome(entry.get("outcome")), day(entry["time"]))


def add(database: Backend, rows: Iterable[LogRow]) -> None:
    names: list[tuple[str, int]] = []
    for row in rows:
        with suppress(ValueError, AttributeError, TypeError, KeyError):
            names += ((name, row.sequence) for name in _names(json.loads(row.entry)) if name)
    database.many("INSERT INTO log_index VALUES (?, ?) ON CONFLICT DO NOTHING", names)
