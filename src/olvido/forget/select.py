"""From a request to the clauses that it names directly."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from olvido import inputs
from olvido.forget.request import Reading, Request
from olvido.language.escapes import readings, unescaped
from olvido.language.identifiers import identifiers
from olvido.language.items import namespace_of
from olvido.language.phrases import Phrase
from olvido.language.rarity import zipf
from olvido.language.readers.protocol import DOUBTFUL, SURE, Score, bands
from olvido.language.terms import fold, terms
from olvido.language.wording import read_wording
from olvido.lineage.graph import Lineage
from olvido.lineage.quotes import quotes_of
from olvido.lineage.versions import Versions
from olvido.lineage.views import View
from olvido.proof.annex import Portion
from olvido.reasons import Reason, Selector
from olvido.store.rows import ClauseRow, RecordRow

COMMON = 3.8
"""By Zipf frequency."""
NAME = "\ud800name"
"""A message's name is found, held and erased as a metadata entry is. No stored key can have half a surrogate pair."""


@dataclass(slots=True, repr=False)
class Selection:
    """`clauses` and `near_misses` map clause ids to reasons; `metadata` maps record ids to keys."""

    clauses: dict[str, Reason] = field(default_factory=dict)
    metadata: dict[str, set[str]] = field(default_factory=dict)
    near_misses: dict[str, Reason] = field(default_factory=dict)
    restricted: dict[str, str] = field(default_factory=dict)  # matches that a hold keeps already, with their records
    quotes: dict[str, Reason] = field(
        default_factory=dict
    )  # the matches in threads, whose near misses are with the rest
    review: list[str] = field(default_factory=list)  # the near misses that a person should look at
    scores: dict[str, float] = field(default_factory=dict)


def select(view: View, request: Request) -> Selection:
    """It is chosen with what is restricted put back, or a repeated request would be told that nothing is kept."""
    found, served = _select(whole := view.whole(), request), view.lineage
    if whole is not view:
        found.restricted = {id: served.restricted[id].record_id for id in found.clauses if id in served.restricted}
        for id, keys in found.metadata.items():
            shown = metadata_entries(served.records[id]).keys() if id in served.records else set()
            found.restricted |= {id: id} if keys - shown else {}
            keys.intersection_update(shown)
        found.clauses = {id: why for id, why in found.clauses.items() if id in served.clauses}
        found.near_misses = {id: why for id, why in found.near_misses.items() if id not in served.restricted}
        found.review = [id for id in found.review if id in found.near_misses]
        found.metadata = {id: keys for id, keys in found.metadata.items() if keys}
    return found


def _select(view: View, request: Request) -> Selection:
    lineage, now = view.lineage, inputs.now()
    if request.replay is not None:
        return _replayed(lineage, request.replay[view.user_id])
    if request.selector is Selector.ABOUT:
        return _described(view, request)
    if request.selector is Selector.IDS:
        return _by_ids(lineage, request.ids)
    if request.selector is Selector.REWIND:
        return Selection({clause.id: Reason.ROLLED_BACK for id in request.ids for clause in lineage.wording(id)})
    if request.selector is Selector.HOLD_LIFTED:
        clauses = {id: Reason.HOLD_LIFTED for id in request.ids if id in lineage.clauses}
        return Selection(clauses, {id: keys for id, keys in (request.metadata or {}).items() if keys and id in lineage})
    if request.selector in (Selector.EXPIRED, Selector.SUPERSEDED):
        found = past_retention(lineage, request.selector, now)
        # A retention rule names what is past it.
        found.clauses |= {id: Reason.EXPIRED for id in request.ids if id in lineage.clauses}
        return found
    if request.selector is Selector.SESSION:
        return Selection(
            {c.id: Reason.IN_SESSION for r in lineage.session(request.session_id) for c in lineage.parts(r.id)}
        )
    return Selection({clause.id: Reason.OF_USER for id in lineage.records for clause in lineage.parts(id)})


def past_retention(lineage: Lineage, selector: Selector, now: int) -> Selection:
    due = {c.id: Reason.SUPERSEDED for c in lineage.clauses.values() if c.due is not None and c.due <= now}
    if selector is Selector.SUPERSEDED:
        return Selection(due | {c.id: Reason.SUPERSEDED for c in lineage.superseded()[0] if (c.until or 0) <= now})
    expired = (row for row in lineage.records.values() if row.expires_at and row.expires_at <= now)
    return Selection(due | {clause.id: Reason.EXPIRED for row in expired for clause in lineage.parts(row.id)})


def _replayed(lineage: Lineage, portion: Portion) -> Selection:
    selection = Selection(
        {id: Reason.REPLAYED for id in (*portion.clauses, *portion.restricted) if id in lineage.clauses}
    )
    for id in portion.metadata.keys() & lineage.records.keys():
        keys, went = list(metadata_entries(lineage.records[id])), portion.metadata[id]
        # If the entries are not the ones that the forget saw, none can be vouched for.
        selection.metadata[id] = set(compress(keys, went) if len(keys) == len(went) else keys)
    return selection


def _described(view: View, request: Request) -> Selection:
    lineage, selection = view.lineage, _literal(view, request.about)
    reading, quotes = request.readings.get(view.user_id, Reading()), quotes_of(view.lineage)
    if request.match == "meaning":
        _add_meaning(view, request, reading, selection, [*lineage.clauses, *quotes])
    added = {clause.id: Reason.CHOSEN for id in request.add for clause in lineage.wording(id)}
    selection.clauses |= {id: why for id, why in request.given.items() if id in lineage.clauses}
    selection.clauses |= added | {id: Reason.CHOSEN for id in request.add if id in quotes}
    for id in (id for id in request.drop if id in lineage.clauses or id in quotes):
        selection.clauses.pop(id, None)
        selection.near_misses[id] = Reason.DROPPED
    selection.quotes = {id: selection.clauses.pop(id) for id in quotes if id in selection.clauses}
    _widen_to_facts(lineage, selection, list(selection.clauses), reading.fitting)
    taken = selection.clauses.keys() | selection.quotes.keys()
    selection.review = [id for id in selection.review if id not in taken and id not in request.drop]
    selection.near_misses = {id: why for id, why in selection.near_misses.items() if id not in taken}
    return selection


def _add_meaning(view: View, request: Request, reading: Reading, selection: Selection, present: list[str]) -> None:
    """Replace the literal matches with those by meaning. A key or metadata entry keeps its literal match."""
    unread = Score(DOUBTFUL, Reason.UNREAD)
    scores = {id: score for id in present if (score := reading.scores.get(id) if id in reading.seen else unread)}
    # The matches in the order that they were said, and the rest by their scores.
    scores = dict(sorted(scores.items(), key=lambda item: -min(item[1].value, SURE)))
    sure, selection.near_misses = bands(scores)
    selection.scores = {id: score.value for id, score in scores.items() if score is not unread}
    selection.review = [id for id in selection.near_misses if scores[id].value >= DOUBTFUL]
    doubts = {id: scores[id].why or Reason.DOUBTFUL for id in selection.review}
    selection.near_misses |= doubts
    # A name that is also a word is left to the rules for names: "Frank" does not mean a frank discussion.
    bare_name = len(request.about.split()) == 1 and request.about[0].isupper() and zipf(fold(request.about)) > COMMON
    literal = {id: why for id, why in selection.clauses.items() if why is not Reason.WORDS or not bare_name}
    # Nobody has judged what is unread, so even a thorough forget does not guess at it.
    selection.clauses = (
        {id: why for id, why in doubts.items() if request.thorough and id in reading.seen} | sure | literal
    )
    wording = read_wording(request.about)
    wanted, phrases = (
        [found for found in identifiers(wording.wanted) if not found.weak],
        list(map(Phrase, wording.quoted)),
    )
    for row in view.lineage.records.values() if wanted or phrases else ():
        for key, text in metadata_entries(row).items():
            same = (one.is_same(other) for one in wanted for other in identifiers(unescaped(text)))
            if any(same) or any(phrase.occurs_in(text) for phrase in phrases):
                selection.metadata.setdefault(row.id, set()).add(key)


def _by_ids(lineage: Lineage, ids: tuple[str, ...]) -> Selection:
    selection = Selection({clause.id: Reason.NAMED_BY_ID for id in ids for clause in lineage.wording(id)})
    # A fact goes even if a hold keeps its wording, and a repeated request must still find that.
    for each in (each for row in lineage.records.values() if row.restriction for each in row.restrictions):
        if not set(each.facts).isdisjoint(id for id in ids if id not in lineage):
            selection.clauses |= {id: Reason.NAMED_BY_ID for id in each.clauses if id in lineage.clauses}
    facts = [id for id in ids if id in lineage.records and lineage.records[id].kind == "fact"]
    for fact in facts:
        # A fact with wording of its own is stated by whichever clauses of its sources share its terms.
        wanted = {term for clause in lineage.parts(fact) for term in terms(clause.text)}
        for source in lineage.sources(fact):
            shared = {clause.id: len(wanted & set(terms(clause.statement))) for clause in lineage.wording(source)}
            most = max(shared.values(), default=0)
            for id in (id for id, count in shared.items() if count == most):
                selection.clauses.setdefault(id, Reason.STATES_FACT)
    if facts:
        stated = [id for id, why in selection.clauses.items() if why is Reason.STATES_FACT]
        _widen_to_facts(lineage, selection, [*stated, *(c.id for fact in facts for c in lineage.wording(fact))], None)
    return selection


def _widen_to_facts(
    lineage: Lineage, selection: Selection, clause_ids: list[str], fitting: Collection[str] | None
) -> None:
    """A fact goes with every statement of it, and with its other versions.

    That an update was inferred is a guess, and a guess erases nothing: such a version goes only if the request is
    `fitting` it too. With None for that, the fact was named by its id, and takes every value that it replaced.
    """
    versions = Versions(lineage)
    seen_facts: set[str] = set()
    while clause_ids:
        id, related = clause_ids.pop(), {}
        for other, why, guessed in (v for v in versions.next_to(id) if v[0] not in selection.clauses):
            if not guessed or (why is Reason.EARLIER_VALUE if fitting is None else other in fitting):
                related[other] = why
            elif selection.near_misses.get(other) is not Reason.DROPPED:
                selection.near_misses[other] = Reason.INFERRED_VERSION
        if (fact := lineage.fact_of(id)) and fact not in seen_facts:
            seen_facts.add(fact)
            related |= dict.fromkeys(lineage.sources(fact), Reason.SAME_FACT)
        for other, why in related.items():
            # The same words at another time, or ones that the caller has dropped, are not taken after all.
            if other not in selection.clauses and selection.near_misses.get(other) not in (
                Reason.DROPPED,
                Reason.OTHER_TIME,
            ):
                selection.clauses[other] = why
                selection.near_misses.pop(other, None)
                clause_ids.append(other)


def _having(phrase: Phrase, clauses: list[ClauseRow]) -> Iterator[str]:
    """Matched on the whole message, since a phrase can run across clauses."""
    texts = [readings(clause.text) for clause in clauses]
    for reading in range(max(map(len, texts), default=0)):
        pieces = [(fold(c.lead), fold(text[-reading])) for c, text in zip(clauses, texts, strict=True)]
        spans, end = phrase.spans("".join(lead + text for lead, text in pieces)), 0
        for clause, (lead, text) in zip(clauses, pieces, strict=True):
            start, end = end + len(lead), end + len(lead) + len(text)
            if any(a < end and start < b for a, b in spans) or (clause.subject and phrase.occurs_in(clause.statement)):
                yield clause.id


def _literal(view: View, about: str) -> Selection:
    lineage, phrase, selection = view.lineage, Phrase(about), Selection()
    for row in lineage.records.values():
        clauses = lineage.parts(row.id)
        having = dict.fromkeys(_having(phrase, clauses), Reason.WORDS)
        # An item has many fields. Its key speaks for them all only if none has the words itself.
        if row.key and phrase.occurs_in(row.key) and not (having and namespace_of(row.session_id)):
            selection.clauses |= {clause.id: Reason.KEY_WORDS for clause in clauses}
        selection.clauses |= having
        if keys := {key for key, text in metadata_entries(row).items() if phrase.occurs_in(text)}:
            selection.metadata[row.id] = keys
    for clause in view.index.holding(set(terms(about))):
        if clause.id not in selection.clauses:
            selection.near_misses[clause.id] = Reason.SCATTERED_TERMS
    return selection


def metadata_entries(row: RecordRow) -> dict[str, str]:
    """Each top-level metadata key, with all the text in and under it. Last comes the speaker's name, under `NAME`."""
    entries = json.loads(row.metadata) if row.metadata else {}
    found = {key: "\n".join([key, *_leaves(value)]) for key, value in entries.items()}
    return found | {NAME: row.name} if row.name else found


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
