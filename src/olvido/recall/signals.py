"""The evidence that a message answers a query. Its score is the sum of these signals, each times a fitted weight.

All of it is worked out for each query, from the clauses that are there. No stored vector has any other clause in it.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import regex

from olvido.language import cues, query_times
from olvido.language.clauses import is_small_talk
from olvido.language.terms import terms
from olvido.lineage.exchanges import Numbers
from olvido.lineage.postings import keywords
from olvido.lineage.views import View
from olvido.recall.query import Query, period_in, speakers_in
from olvido.recall.scope import Scope
from olvido.records import Vectors
from olvido.store.rows import ClauseRow

SIGNALS = {
    "meaning": "its closest clause is close to the query in meaning",
    "message meaning": "the whole message is close to the query in meaning",
    "keywords": "it has the query's rarer words",
    "keywords nearby": "the messages around it have the rest",
    "question": "it answers a question that matches",
    "turn before": "it follows someone else's message that matches",
    "own turn before": "it carries on from the speaker's own message that matches",
    "assistant's reply": "the assistant's reply to it matches",
    "reply to a match": "it is the assistant's reply to a message that matches",
    "conversation": "another conversation has a better match than its own",
    "speaker": "the query names who said it",
    "mention": "it speaks of someone whom the query names",
    "period": "it was said in the time that the query names",
    "soon after": "it was said soon after that time",
    "side of event": 'it is on the wrong side of an event, as in "before I moved"',
    "tells when": "the query asks when, and it gives a time",
    "second hand": "it is the assistant's, a tool's or derived",
    "asked of the chat": "it is, but the query asks what was said or discussed",
    "asks": "it is a question",
    "assistant asks": "it is the assistant's question",
    "stock phrase": "it is the assistant's boilerplate",
    "small talk": "it is a greeting, thanks or the like",
    "brief": "it is very short",
    "many clauses": "it is long, so one clause may match by chance",
    "commonplace": "it is like much else in this memory",
}
MOST_TERMS = 48
MOST_ENDED = 20
INHERITED = 0.9
"""The share of a superseded clause's match that what replaced it gets. "I moved" says less than "I live in"."""
UNEMBEDDED = 0.85
"""The share of its message's best cosine that a clause with no vector is taken to have."""
EVENT_MATCH = 0.5
_SAMPLE = 256
_CLOSELY = 40
"""Of a long message, only so many clauses are read closely: those that match best."""


class Shortlist(NamedTuple):
    """`values` has a row for each message and a column for each of `SIGNALS`. `parts` are its rows, best first."""

    messages: Numbers
    values: Vectors
    parts: list[Numbers]


class Signals:
    """`cosines`, `shares` and `matches` are by row of the index: meaning, keywords, and the two together."""

    def __init__(self, view: View, query: Query, scope: Scope) -> None:
        self._view, self._query, self._scope, self._talk = view, query, scope, scope.exchanges
        self.speakers, worded = speakers_in(query.text, self._talk)
        self._vector = query.vector(worded)
        self.wanted = keywords(worded) - {term for name in self.speakers.values() for term in terms(name)}
        # An excluded message is not given, but it still leads to its neighbours.
        self._seen = scope.visible if query.any_time else scope.current
        self.served = self._talk.total(scope.served) > 0
        self.period = period_in(query, self._talk, self.served)
        self._raw = query.scale(view.index.similarity(self._vector)) * view.index.columns["embedded"]
        if not (embedded := view.index.columns["embedded"]).all():
            about = self._talk.best(self._raw * self._seen)[self._talk.of_row]
            self._raw = np.where(embedded, self._raw, np.float32(UNEMBEDDED) * about)
        self.cosines, self.shares = self._raw * self._seen, np.zeros_like(self._raw)
        self._found: dict[str, Any] = {}
        self._of_words()
        self.matches: Vectors = self.cosines + self.shares / 2
        self._of_neighbours()
        self._of_circumstances()

    def _of_words(self) -> None:
        index, talk, scope = self._view.index, self._talk, self._scope
        ended = np.flatnonzero(scope.visible & ~self._seen)
        old, new = scope.heirs(ended[np.argsort(-self._raw[ended])[:MOST_ENDED]])
        np.maximum.at(self.cosines, new, INHERITED * self._raw[old])
        stands_for = np.where(self._seen, np.arange(len(self._raw)), -1)
        stands_for[old] = new
        # A long neighbour has most words somewhere, so it lends few of them.
        lends = np.clip((600 - talk.length) / 300, 0, 1)
        self._back = back = talk.takes_turn * lends[talk.before]
        on = talk.takes_turn[talk.after] * lends[talk.after]
        wanted = sorted(self.wanted, key=lambda term: (index.frequency(term) or math.inf, term))[:MOST_TERMS]
        postings = [np.zeros(0, np.int32), *map(index.having, wanted)]
        rows, whose = (
            stands_for[np.concatenate(postings)],
            np.repeat(np.arange(len(wanted)), list(map(len, postings[1:]))),
        )
        pairs = (whose * len(stands_for) + rows)[rows >= 0]
        # A clause and one that it replaced may both have a term.
        whose, rows = np.divmod(np.unique(pairs) if old else pairs, max(1, len(stands_for)))
        has, size = np.zeros((len(wanted), talk.size), np.float32), np.count_nonzero(self.served) + 20
        has[whose, talk.of_row[rows]] = 1
        having = np.minimum(size, has.sum(axis=1))
        weights = (np.log(1 + (size - having + 0.5) / (having + 0.5)) * np.where(having, 1, 0.7)).astype(np.float32)
        before, after = has.take(talk.before, axis=1) * back, has.take(talk.after, axis=1) * on
        around = np.maximum(0.8 * before, 0.6 * np.maximum(after, before.take(talk.before, axis=1) * back))
        # Between a share of the query's words and their sum, so that matching all of a short query counts for less.
        weights /= math.sqrt(8 * (weights.sum() + 1e-6))
        np.add.at(self.shares, rows, weights[whose])
        for name, shares in (("keywords", has), ("keywords nearby", (1 - has) * around)):
            self._found[name] = np.einsum("t,tm->m", weights, shares)

    def _of_neighbours(self) -> None:
        talk, found, columns = self._talk, self._found, self._view.index.columns
        found["meaning"] = found["message meaning"] = talk.best(self.cosines)
        match = np.maximum(1.5 * found["meaning"] + found["keywords"] / 2 - 0.3, 0)
        leans, back = 1 / (1 + (talk.length / 200) ** 2), self._back
        before, after, conversation = match[talk.before], match[talk.after], talk.best_of_conversation(match)
        found |= {
            "question": talk.best(self.matches * columns["asks"])[talk.before] * leans * back * ~talk.second_hand,
            "turn before": before * leans * back * ~talk.second_hand,
            "own turn before": before * leans * ~talk.takes_turn,
            "assistant's reply": after * talk.second_hand[talk.after],
            "reply to a match": before * talk.second_hand,
            "conversation": conversation - conversation.max(),
        }

    def _of_circumstances(self) -> None:
        talk, text = self._talk, self._query.text
        self._found |= {
            "second hand": talk.second_hand,
            "asked of the chat": talk.second_hand * cues.asks_of_the_chat(text),
            "asks": talk.asking,
            "assistant asks": talk.asking * talk.second_hand,
            "brief": np.maximum(1 - talk.length / 40, 0),
            "many clauses": np.log(np.maximum(talk.clauses / 3, 1)),
        }
        if self.speakers:
            first = next(iter(self.speakers.values()))
            self._found["speaker"] = sum(
                (talk.speaker == s) * (1 if n == first else 0.6) for s, n in self.speakers.items()
            )
        if self.period:
            self._found["period"], self._found["soon after"] = self.period
        elif event := query_times.event_in(text):
            self._of_event(event)

    def _of_event(self, event: query_times.Event) -> None:
        """It is dated by the message that tells of it best. That message's own conversation is on both sides."""
        index, talk = self._view.index, self._talk
        matches = (
            self._query.scale(index.similarity(self._query.vector(event.words)))
            + index.overlap(keywords(event.words)) / 3
        )
        matches *= self._scope.visible & ~index.columns["second_hand"] & ~index.columns["asks"]
        if matches.max(initial=0) >= EVENT_MATCH:
            told = talk.of_row[matches.argmax()]
            wrong = talk.at < talk.at[told] if event.later else talk.at > talk.at[told]
            self._found["side of event"] = wrong & (talk.conversation != talk.conversation[told])

    def shortlist(self, weights: Mapping[str, float], size: int) -> Shortlist:
        """The best messages by the signals that are cheap, with the rest filled in for them."""
        talk, served = self._talk, np.flatnonzero(self.served)
        rough = np.asarray(sum(np.float32(weights[name]) * values for name, values in self._found.items()))[served]
        best = np.argpartition(-rough, size)[:size] if len(served) > size else np.arange(len(served))
        # Of equals, the later first.
        messages = served[best[np.lexsort((-best, -rough[best]))]]
        place = np.full(talk.size, -1)
        place[messages] = np.arange(len(messages))
        rows = np.flatnonzero((place[talk.of_row] >= 0) & self._scope.served)
        rows = rows[np.lexsort((-self.clause_matches(rows), place[talk.of_row[rows]]))]
        starts = np.searchsorted(place[talk.of_row[rows]], np.arange(len(messages) + 1)).tolist()
        parts = [rows[start:end] for start, end in itertools.pairwise(starts)]
        found = {name: values[messages] for name, values in self._found.items()} | (
            self._closely(parts) if parts else {}
        )
        values = np.zeros((len(messages), len(SIGNALS)), np.float32)
        for n, name in enumerate(SIGNALS):
            values[:, n] = found.get(name, 0)
        return Shortlist(messages, values, parts)

    def clause_matches(self, rows: Numbers) -> Vectors:
        """How well each stands for its message. A question is found through its words, and an answer comes first."""
        columns, messages = self._view.index.columns, self._talk.of_row[rows]
        answers = self._found["question"][messages] / (2 + 2 * columns["position"][rows])
        found: Vectors = self.matches[rows] + answers - 0.15 * columns["asks"][rows]
        return found - 0.1 * (columns["length"][rows] < 15)

    def _closely(self, parts: list[Numbers]) -> dict[str, Vectors]:
        index, scale = self._view.index, self._query.scale
        listed, embedded = [rows.tolist() for rows in parts], index.columns["embedded"]
        has_vector = iter(embedded[np.concatenate(parts)].tolist())
        said = [index.clauses(rows[:4]) for rows in listed]
        read = [list(itertools.compress(rows, has_vector))[:_CLOSELY] or rows[:1] for rows in listed]
        rows, starts = np.array(list(itertools.chain(*read))), np.cumsum([0, *map(len, read[:-1])])
        shares = np.sqrt(np.minimum(index.columns["length"][rows], 200), dtype=np.float32) / (
            1 + index.columns["asks"][rows]
        )
        vectors, shares = index.vectors(rows), shares.astype(np.float32)
        means = np.array([shares[a:b].dot(vectors[a:b]) for a, b in itertools.pairwise([*starts.tolist(), len(rows)])])
        means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
        usual = self._usual(seen := np.flatnonzero(self._seen & embedded))
        inherited = (self.cosines - self._raw)[rows[starts]]
        found = {
            "message meaning": scale(np.vecdot(means, self._vector)) + inherited,
            "commonplace": scale(np.vecdot(means, usual)) * len(seen) / (len(seen) + 50),
        }
        found["small talk"] = np.array([all(self._view.once(c, is_small_talk) for c in some) for some in said])
        messages = self._talk.of_row[rows[starts]]
        carries_on = [
            bool(match) and any(not c.position and self._view.once(c, cues.carries_on) for c in some)
            for some, match in zip(said, self._found["own turn before"][messages].tolist(), strict=True)
        ]
        second_hand = zip(said, self._talk.second_hand[messages], strict=True)
        found["stock phrase"] = np.array(
            [its and self._view.once(some[0], cues.is_stock_phrase) for some, its in second_hand]
        )
        # A greeting is no nearer the query for what is said around it, though a "yes" is for the question before it.
        idle = found["small talk"] & (self._talk.asking[self._talk.before[messages]] == 0)
        found |= {name: self._found[name][messages] * ~idle for name in ("keywords nearby", "turn before")}
        found["own turn before"] = self._found["own turn before"][messages] * np.array(carries_on)
        if cues.asks_when(self._query.text):
            found["tells when"] = np.array([any(self._view.once(c, cues.tells_when) for c in some) for some in said])
        if self.speakers:
            found["mention"] = np.array(list(map(self._mentions, said)))
        return found

    def _usual(self, rows: Numbers) -> Vectors:
        """The mean of a sample of these rows. Most queries see the same ones."""
        sample, kept = rows[:: 1 + len(rows) // _SAMPLE], self._view.kept
        if "usual" not in kept or not np.array_equal(kept["usual"][0], sample):
            kept["usual"] = sample, self._view.index.vectors(sample).sum(axis=0) / max(1, len(sample))
        mean: Vectors = kept["usual"][1]
        return mean

    def _mentions(self, clauses: list[ClauseRow]) -> bool:
        """To address someone, as in "Thanks, Ines!", is not to speak of them."""
        text = " ".join(clause.text for clause in clauses)
        names = (regex.escape(name) for name in self.speakers.values() if name.lower() in text.lower())
        return any(
            regex.search(rf"(?i)(?<!, |\b(?:hey|hi|thanks|wow) )\b{name}(?:['’]s\b| \p{{L}})", text) for name in names
        )
