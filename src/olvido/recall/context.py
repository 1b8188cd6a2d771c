"""Recalled records as text for a prompt."""

from collections.abc import Sequence
from datetime import datetime

from olvido.records import Context, Record


def build_context(user_id: str, hits: Sequence[Record], budget: int) -> Context:
    """The best that fit in `budget` characters, one line each. No record is cut short.

    The lines are oldest first: where an update was not recognised, the order is all that tells a model which holds.
    """
    lines: list[tuple[datetime, str]] = []
    used: list[Record] = []
    room = budget + 1
    for hit in hits:
        speaker = "" if hit.role in (None, "user") else f"({hit.role}) "
        # On one line, so that stored text cannot pose as another record or as the end of the notes.
        line = f"- {speaker}{' '.join(hit.text.split())}"
        if len(line) < room:
            lines.append((hit.at, line))
            used.append(hit)
            room -= len(line) + 1
    text = "\n".join(line for _, line in sorted(lines, key=lambda dated: dated[0]))
    return Context(user_id, text, tuple(used), tuple(id for hit in used for id in exact_sources(hit)))


def exact_sources(record: Record) -> list[str]:
    """The ids that stand for exactly the text of this record as it was read."""
    if record.kind == "fact" and record.role is not None:
        return [record.id]
    return [clause.id for clause in record.clauses]
