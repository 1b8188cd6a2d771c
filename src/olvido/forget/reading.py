"""Finding what a description means, before any transaction begins. The result is a score for each clause."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.guard import Guard
from olvido.forget.kept_items import as_far_as_named
from olvido.forget.request import Reading, Request
from olvido.language.foreign import foreign_ids
from olvido.language.marks import by_rarity
from olvido.language.names import names
from olvido.language.periods import days_of, hours_of
from olvido.language.phrases import Phrase
from olvido.language.readers.llm import LlmReader
from olvido.language.readers.local.reader import LocalReader
from olvido.language.readers.protocol import SURE, Description, Reader, Score, Statement, in_doubt
from olvido.language.terms import terms
from olvido.language.wording import Wording, read_wording
from olvido.lineage.cache import Views
from olvido.lineage.quotes import as_statements, quotes_of
from olvido.lineage.versions import Versions
from olvido.lineage.views import View
from olvido.reasons import Reason
from olvido.recall.embedding import Embedding

VALUE = 4.5
"""A word less common than this, by Zipf frequency, can be the value of a fact."""
LINKED = 0.3
ATTEMPTS = 3
"""How often a user who keeps talking is read. What they say after that is left for review."""
FILLED_IN = 300
_EXACT = (Reason.IDENTIFIER, Reason.NAME, Reason.WORDS, Reason.VALUE, Reason.IN_PERIOD)
_WITHOUT_MODEL = (
    "The reader's model could not be fetched, so the embedder chose. It misses most of what only implies the matter."
)
_UNREADABLE = "{} clause(s) are not in English. Only their words were matched: pass llm= to have them read."
_LLM_FAILED = "The LLM gave no valid answer for {} of {} part(s) of the history. There the local result stands."


@dataclass(frozen=True, slots=True, repr=False)
class Readers:
    views: Views
    embedding: Embedding
    guard: Guard
    first: Reader
    second: LlmReader | None

    def read(self, request: Request, users: Sequence[str]) -> Request:
        """The request with a reading for each user. A plan has its own already, and only what is new is added to it."""
        wording = read_wording(request.about)
        description = request.description or self.first.describe(
            wording.text or request.about, self.embedding, request.user_id
        )
        self.embedding.check()
        readings, own = dict(request.readings), {id for id, why in request.given.items() if why is Reason.ASKS}
        # One user at a time, so that no window or prompt holds two users' text.
        for user_id in users:
            for _ in range(ATTEMPTS):
                with self.views.reading(user_id, salvage=True) as stored:
                    old, view = readings.get(user_id, Reading()), as_far_as_named(stored, request)
                    if old.seen >= {*view.whole().lineage.clauses, *quotes_of(view.lineage)}:
                        break
                    served = view.copy()
                    before = self.guard.asked_before(view, wording)
                readings[user_id] = old.extended(self._reading(served, wording, description, before, old, own))
        return replace(request, description=description, readings=readings)

    def account(self, request: Request) -> dict[str, Any]:
        """How the text was chosen, for a receipt. Unlike what then became of it, this can be wrong."""
        if request.description is None:
            return {"reader": None}
        unreadable, windows, failed = (
            sum(getattr(reading, name) for reading in request.readings.values())
            for name in ("unreadable", "windows", "failed")
        )
        without_model = isinstance(self.first, LocalReader) and request.description.by_embedder
        readers = ["embedder" if without_model else type(self.first).__name__, *["LlmReader"] * (windows > failed)]
        notes = [
            _WITHOUT_MODEL * without_model,
            _UNREADABLE.format(unreadable) * bool(unreadable),
            _LLM_FAILED.format(failed, windows) * bool(failed),
        ]
        chosen = {"thorough": request.thorough, "added": len(request.add), "dropped": len(request.drop)}
        return {"reader": " and ".join(readers), **chosen, "notes": list(filter(None, notes))}

    def _reading(
        self,
        served: View,
        wording: Wording,
        description: Description,
        before: Mapping[str, bool],
        old: Reading,
        own: set[str],
    ) -> Reading:
        """What is restricted is read too, or a repeated request would be told that nothing is kept."""
        view, quotes = served.whole(), quotes_of(served.lineage)
        statements = view.statements(clause for clause in view.lineage.in_conversations() if clause.id not in own)
        statements = _filled_in(statements, description, self.embedding)
        statements += as_statements(quotes, statements, self.embedding)
        scores, windows, failed = dict[str, Score](), 0, 0
        if wording.matter or not wording.when:
            scores |= self.first.means(description, statements)
            if self.second:
                chosen, windows, failed = self.second.read(description, statements, scores, skip=old.seen)
                scores |= {id: Score(1, Reason.LLM) for id in chosen if scores.get(id, Score(0)).value < SURE}
        for phrase in map(Phrase, wording.quoted):
            scores |= {one.id: Score(1, Reason.WORDS) for one in statements if phrase.occurs_in(one.text)}
        if wording.when:
            scores = _in_period(view, wording, statements, scores)
        for one in (one for one in statements if one.id in scores and one.record_id in before):
            if scores[one.id].why not in _EXACT and one.id not in served.lineage.restricted:
                # With the matter gone, whatever is closest to it can look like a match.
                scores[one.id] = Score(0) if before[one.record_id] else in_doubt(scores[one.id], Reason.LEFT_BEFORE)
        unreadable = 0 if description.multilingual or (windows and not failed) else len(foreign_ids(statements))
        fitting = frozenset() if wording.counterpart or wording.spared else self._fitting(view, description, scores)
        return Reading(frozenset({*own, *(one.id for one in statements)}), scores, fitting, unreadable, windows, failed)

    def _fitting(self, view: View, description: Description, scores: Mapping[str, Score]) -> frozenset[str]:
        """The inferred versions of the matches that the description means too."""
        versions, fitting = Versions(view.lineage), set[str]()
        seen = {id for id, score in scores.items() if score.value >= SURE and id in view.lineage.clauses}
        waiting = list(seen)
        while waiting:
            for other, _, guessed in versions.next_to(match := waiting.pop()):
                pair = view.statements(view.lineage.clauses[id] for id in (other, match))
                if other not in seen and (not guessed or self._fits(description, scores, *pair)):
                    seen.add(other)
                    waiting.append(other)
                    fitting.add(other)
        return frozenset(fitting)

    def _fits(
        self, description: Description, scores: Mapping[str, Score], version: Statement, match: Statement
    ) -> bool:
        """Whether a description means another version of a match. "Where I live" does, and "Oslo" names one value."""
        named = {term for name in names(match.text) for term in terms(name.written)}
        value = {term for term, frequency in by_rarity(match.text).items() if frequency < VALUE or term in named}
        if value.difference(terms(version.text)).intersection(terms(description.text)):
            return False
        if not description.by_embedder:
            # The link and a strong doubt are enough together.
            return (score := scores.get(version.id, Score(0))).value >= LINKED and score.why is None
        # The embedder takes only the closest, so the version is put to it alone.
        return self.first.means(description, [version]).get(version.id, Score(0)).value >= SURE


def _filled_in(statements: list[Statement], description: Description, embed: Embedding) -> list[Statement]:
    """With vectors for the clauses that have none, in the replies that are nearest the request or follow what is."""
    if not (missing := [n for n, one in enumerate(statements) if not one.vector.any()]):
        return statements
    best: dict[str, float] = {}
    for one, cosine in zip(
        statements, np.vecdot([one.vector for one in statements], description.vector).tolist(), strict=True
    ):
        best[one.record_id] = max(cosine, best.get(one.record_id, 0))
    near = {id: max(best[id], best[before]) for before, id in pairwise([next(iter(best)), *best])}
    chosen = sorted(missing, key=lambda n: -near[statements[n].record_id])[:FILLED_IN]
    vectors = dict(zip(chosen, embed([statements[n].text for n in chosen]), strict=True))
    return [one._replace(vector=vectors[n]) if n in vectors else one for n, one in enumerate(statements)]


def _in_period(
    view: View, wording: Wording, statements: Sequence[Statement], scores: Mapping[str, Score]
) -> dict[str, Score]:
    """Days are the speaker's own, and today is reckoned by the clock of their latest message."""
    rows = [row for row in view.lineage.records.values() if row.kind == "episode"]
    latest = max((row for row in rows if row.utc_offset), key=lambda row: row.at, default=None)
    usual = latest.utc_offset or 0 if latest else 0
    if not (days := days_of(wording.when, (inputs.moment(inputs.now()) + timedelta(seconds=usual)).date())):
        raise InputError("The request names a day that does not exist, or has not come yet. Check its date.")
    first, last = (
        inputs.micros(day) // 10**6 + hour * 3600 for day, hour in zip(days, hours_of(wording.when), strict=True)
    )
    offsets = ((row, usual if row.utc_offset is None else row.utc_offset) for row in rows)
    then = {row.id for row, offset in offsets if first <= row.at // 10**6 + offset < last}
    if not wording.matter:
        return {one.id: Score(1, Reason.IN_PERIOD) for one in statements if one.record_id in then}
    others = {one.id for one in statements if one.record_id not in then}
    return {id: in_doubt(score, Reason.OTHER_TIME) if id in others else score for id, score in scores.items()}
