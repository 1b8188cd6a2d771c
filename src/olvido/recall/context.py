"""Recalled records as text for a prompt."""

from collections.abc import Sequence

from olvido.records import Context, Record


def build_context(user_id: str, hits: Sequence[Record], budget: int) -> Context:
    """One line a record, best first, in at most `budget` characters. No record is cut short."""
    lines: list[str] = []
    used: list[Record] = []
    room = budget + 1
    for hit in hits:
        speaker = "" if hit.role in (None, "user") else f"({hit.role}) "
        # On one line, so that stored text cannot pose as another record or as the end of the notes.
        line = f"- {speaker}{' '.join(hit.text.split())}"
        if len(line) < room:
            lines.append(line)
            used.append(hit)
            room -= len(line) + 1
    return Context(user_id, "\n".join(lines), tuple(used), tuple(id for hit in used for id in exact_sources(hit)))


def exact_sources(record: Record) -> list[str]:
    """The ids that stand for exactly the text of this record as it was read."""
    if record.kind == "fact" and record.role is not None:
        return [record.id]
    return [clause.id for clause in record.clauses]
