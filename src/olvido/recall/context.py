"""Recalled records as text for a prompt."""

from collections.abc import Sequence
from datetime import datetime

from olvido.records import Context, Record


def build_context(user_id: str, hits: Sequence[Record], budget: int) -> Context:
    """The best that fit in `budget` characters, one line each. No record is cut short.

    The lines are oldest first: where an update was not recognised, the order is all that tells a model which holds.
    A statement that is in doubt comes straight after the one that may have ended it, and both have their dates.
    """
    doubting = {id for hit in hits for clause in hit.clauses for id in clause.doubted_by}
    lines: list[tuple[datetime, str]] = []
    used: list[Record] = []
    shown: dict[str, datetime] = {}
    room = budget + 1
    for hit in hits:
        later = [shown[id] for clause in hit.clauses for id in clause.doubted_by if id in shown]
        dated = bool(later) or any(clause.id in doubting for clause in hit.clauses)
        notes = [f"{hit.local_at:%Y-%m-%d}"] * dated + ["earlier, and may no longer hold"] * bool(later)
        notes += [] if hit.role in (None, "user") else [str(hit.role)]
        # On one line, so that stored text cannot pose as another record or as the end of the notes.
        line = "- " + (f"({', '.join(notes)}) " if notes else "") + " ".join(hit.text.split())
        if len(line) < room:
            lines.append((max(later, default=hit.at), line))
            shown |= {clause.id: lines[-1][0] for clause in hit.clauses}
            used.append(hit)
            room -= len(line) + 1
    text = "\n".join(line for _, line in sorted(lines, key=lambda dated: dated[0]))
    return Context(user_id, text, tuple(used), tuple(id for hit in used for id in exact_sources(hit)))


def exact_sources(record: Record) -> list[str]:
    """The ids that stand for exactly the text of this record as it was read."""
    if record.kind == "fact" and record.role is not None:
        return [record.id]
    return [clause.id for clause in record.clauses]
