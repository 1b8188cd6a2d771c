"""Which clauses of a message are embedded.

Nine tenths of a real chat is the assistant's long replies. A few clauses say what such a reply is about, and the rest
are found by their keywords. Each is still stored, shown and erased by itself.
"""

from collections.abc import Sequence

from olvido.language.clauses import is_question
from olvido.language.cues import is_stock_phrase

LONG = 600
"""In characters. A reply or a tool's output that is no longer than this is embedded whole."""
SAMPLED = 150
"""About how many characters of a longer one are embedded."""
_LEAST = 30


def embedded(role: str | None, statements: Sequence[str]) -> list[bool]:
    """Whatever a user says is. Of a long reply, its first sentences that say something, and its closing question."""
    if role in (None, "user") or sum(map(len, statements)) <= LONG:
        return [True] * len(statements)
    chosen, room = [], SAMPLED
    for text in statements:
        chosen.append(room > 0 and len(text) >= _LEAST and not is_stock_phrase(text))
        room -= len(text) * chosen[-1]
    chosen[0] |= not any(chosen)
    chosen[-1] |= is_question(statements[-1])
    return chosen
