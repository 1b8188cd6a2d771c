"""The clauses of a user's saved threads, which a description is matched against as it is against records."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from olvido.language.clauses import split
from olvido.language.escapes import unescaped
from olvido.language.nested import ERASED, spoken_in
from olvido.language.readers.protocol import Embed, Statement
from olvido.lineage.graph import Lineage


class Quote(NamedTuple):
    """`state` is the first of the thread's states that has it."""

    thread: str
    state: str
    role: str | None
    text: str

    def __repr__(self) -> str:
        return "Quote()"


def quotes_of(lineage: Lineage) -> dict[str, Quote]:
    """Each once for its thread, in the order that they were said. Their ids are shown in plans, and never stored."""
    threads: dict[str, dict[str, Quote]] = {}
    seen: set[tuple[str, str]] = set()
    for state in lineage.of_kind("state"):
        # The node that lists what the user told a thread only repeats its messages, out of their order.
        for role, text in () if state.info.get("reusable") else spoken_in(state.info["content"]):
            if (thread := state.info["thread"], text) not in seen and text != ERASED:
                seen.add((thread, text))
                for piece in (piece for piece in split(text) if piece.text):
                    id = hashlib.sha256(f"{state.id} {piece.statement}".encode(errors="replace")).hexdigest()[:32]
                    threads.setdefault(thread, {}).setdefault(id, Quote(thread, state.id, role, piece.statement))
    return {id: quote for quotes in threads.values() for id, quote in quotes.items()}


def as_statements(quotes: Mapping[str, Quote], stored: Sequence[Statement], embed: Embed) -> list[Statement]:
    """A thread keeps no vectors, so those that no record has are made now."""
    texts = {id: unescaped(quote.text) for id, quote in quotes.items()}
    vectors = {one.text: one.vector for one in stored} if quotes else {}
    if missing := [text for text in dict.fromkeys(texts.values()) if text not in vectors]:
        vectors |= zip(missing, embed(missing), strict=True)
    return [
        Statement(id, texts[id], vectors[texts[id]], quote.state, n, quote.role or "user", 0, {}, quote.thread)
        for n, (id, quote) in enumerate(quotes.items())
    ]
