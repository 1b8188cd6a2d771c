"""Which entries of the log are about a job or a user. It only saves reading them all: no check relies on it."""

import json
from collections.abc import Iterable
from contextlib import suppress

from olvido.store.backend import Backend
from olvido.store.rows import LogRow

UNLISTED = ""
"""The name under which an entry from before there was an index stands, until it has been read."""


def add(database: Backend, rows: Iterable[LogRow]) -> None:
    names: list[tuple[str, int]] = []
    for row in rows:
        with suppress(ValueError, AttributeError, TypeError):
            entry = json.loads(row.entry)
            names += ((name, row.sequence) for name in (entry.get("job"), *entry.get("users", ())) if name)
    database.many("INSERT INTO log_index VALUES (?, ?) ON CONFLICT DO NOTHING", names)
