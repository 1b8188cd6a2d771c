"""A query, and what has to be worked out from a user's memory to read it: whom it names, and what time it means."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime

import numpy as np
import regex

from olvido import inputs
from olvido.language import query_times
from olvido.language.readers.protocol import Reader
from olvido.language.terms import FUNCTION_WORDS, words
from olvido.lineage.exchanges import Exchanges, Mask
from olvido.recall.embedding import Scale
from olvido.recall.filters import Filter
from olvido.records import Vectors

AFTERWARDS = 7
"""People tell of a thing in the days after it. This is how many days it takes for that to fade by a factor of e."""
_DAY = 86_400 * 10**6
_EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True, slots=True, repr=False)
class Query:
    """`vectors` has an embedding for `text`, and for each rewording of it that has been asked for with `Unembedded`."""

    text: str
    vectors: Mapping[str, Vectors]
    k: int
    now: int
    reader: Reader
    scale: Scale
    as_of: int | None = None
    asked_at: datetime | None = None
    filter: Filter | None = None
    said: Filter | None = None  # the range that `since` and `until` give
    exclude: frozenset[str] = frozenset()  # records whose clauses are left out
    any_time: bool = False
    reranked: Mapping[str, float] = field(default_factory=dict)  # the cross-encoder's score, by the message's id

    def vector(self, text: str) -> Vectors:
        if text not in self.vectors:
            raise Unembedded(text)
        return self.vectors[text]


class Unembedded(Exception):
    """The search needs a vector for this text. No embedder runs under a lock, so it is to be started again with one."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


def speakers_in(text: str, exchanges: Exchanges) -> tuple[dict[int, str], str]:
    """The speakers whom a query names, in order and as it writes them, and the query as the first would have put it."""
    said, found = set(words(text)) - FUNCTION_WORDS if exchanges.speakers else set(), []
    for speaker, name in exchanges.speakers.items():
        parts = [regex.escape(part) for part in regex.findall(r"[^\W_]{2,}", name) if said.issuperset(words(part))]
        if parts and (match := regex.search(rf"(?i)\b(?:{'|'.join(parts)})(?: (?:{'|'.join(parts)}))*\b", text)):
            found.append((match.start(), -len(match[0]), speaker, match[0]))
    # Of two who share a first name, the one whose whole name is there.
    named = {
        speaker: written
        for start, size, speaker, written in sorted(found)
        if size == min(f[1] for f in found if f[0] == start)
    }
    if not named:
        return {}, text
    first = regex.escape(next(iter(named.values())))
    own = regex.sub(rf"(?i)\b{first}(['’]s)?\b", lambda match: "my" if match[1] else "I", text)
    return named, regex.sub(r"\b(?:his|her)\b", "my", regex.sub(r"\b(?:he|she)\b", "I", own))


def today_of(query: Query, exchanges: Exchanges) -> date:
    """On the clock of whoever spoke last, unless the query says when it is asked."""
    if query.asked_at:
        return query.asked_at.date()
    last = int(np.argmax(exchanges.at * ~exchanges.second_hand))
    ahead = int(exchanges.local_at[last] - exchanges.at[last]) // 10**6
    return inputs.moment(query.now if query.as_of is None else query.as_of, ahead).date()


def period_in(query: Query, exchanges: Exchanges, served: Mask) -> tuple[Mask, Vectors] | None:
    """Which messages are of the time that the query names, and how soon after it each other one is, from 1 to 0."""
    for first, last in query_times.periods_in(query.text, today_of(query, exchanges)):
        days = exchanges.local_at // _DAY + _EPOCH
        within, later = served & (days >= first.toordinal()) & (days <= last.toordinal()), days - last.toordinal()
        after = (np.exp(-np.maximum(later, 0) / AFTERWARDS) * (served & (later > 0))).astype(np.float32)
        if within.any() or after.max() > 0.1:
            return within, after
    return None
