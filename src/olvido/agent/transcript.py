"""A session's stored messages as the turns of a prompt. Memory is the only transcript there is."""

from collections.abc import Sequence
from typing import NamedTuple

from olvido.records import Message, Record


class Turn(NamedTuple):
    record_id: str
    role: str
    text: str
    clause_ids: tuple[str, ...]


def recent_turns(records: Sequence[Record], limit: int) -> list[Turn]:
    """The last messages, without their superseded clauses.

    The window moves by half its size at a time, so that most turns extend the prompt before them.
    """
    spoken = [record for record in records if record.role in ("user", "assistant")]
    stride = max(1, limit // 4 * 2)
    start = max(0, -((limit - len(spoken)) // stride) * stride)
    turns = []
    for record in spoken[start:]:
        if current := [clause for clause in record.clauses if clause.superseded_at is None]:
            text = record.text if len(current) == len(record.clauses) else " ".join(c.text for c in current)
            turns.append(Turn(record.id, record.role or "user", text, tuple(clause.id for clause in current)))
    return turns


def as_messages(system: str, turns: Sequence[Turn], last: str | None = None) -> list[Message]:
    """The prompt, ending with the user's `last` message if there is one.

    Erasure can leave one role speaking twice, or the assistant first, which some chat templates refuse.
    """
    messages = [{"role": "system", "content": system}]
    for role, text in [*((turn.role, turn.text) for turn in turns), *([("user", last)] if last else [])]:
        if messages[-1]["role"] == role:
            messages[-1]["content"] += f"\n\n{text}"
        elif len(messages) > 1 or role == "user":
            messages.append({"role": role, "content": text})
    return list(messages)
