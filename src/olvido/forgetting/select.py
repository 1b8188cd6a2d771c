"""From a request to the clauses that it names directly."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from olvido.forgetting.request import Request
from olvido.forgetting.shares import Share
from olvido.recall.views import View
from olvido.store.lineage import Lineage
from olvido.store.rows import RecordRow
from olvido.text.identifiers import identifiers
from olvido.text.phrases import Phrase
from olvido.text.terms import fold, terms
from olvido.upkeep import meaning
from olvido.upkeep.facts import is_told


@dataclass(slots=True, repr=False)
class Selection:
    """`clauses` and `near_misses` map clause ids to reasons; `metadata` maps record ids to keys."""

    clauses: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, set[str]] = field(default_factory=dict)
    near_misses: dict[str, str] = field(default_factory=dict)


def select(view: View, request: Request, description: meaning.Description | None, now: int) -> Selection:
    lineage = view.lineage
    if request.replay is not None:
        return _replayed(lineage, request.replay[view.user_id])
    if request.selector == "about":
        selection = _literal(view, request.about)
        if description:
            _add_meaning(view, request, description, selection)
        _widen_to_facts(lineage, selection, list(selection.clauses))
        return selection
    if request.selector == "ids":
        return _by_ids(lineage, request.ids)
    if request.selector == "rewind":
        return Selection({clause.id: "rolled back" for id in request.ids for clause in lineage.wording(id)})
    rows: Iterator[RecordRow]
    if request.selector == "session_id":
        why, rows = "in the session", lineage.session(request.session_id)
    elif request.selector == "expired":
        why, rows = "expired", (r for r in lineage.records.values() if r.expires_at and r.expires_at <= now)
    elif request.selector == "superseded":
        ended = (c for c in lineage.clauses.values() if c.until is not None and c.until <= now)
        # An earlier version of an agent's notes is a source of the present one, and no stale value by being so.
        return Selection({c.id: "superseded" for c in ended if c.successor or lineage.record_of(c).maker != "notes"})
    else:
        why, rows = "belongs to the user", iter(lineage.records.values())
    return Selection({clause.id: why for row in rows for clause in lineage.parts(row.id)})


def _replayed(lineage: Lineage, share: Share) -> Selection:
    selection = Selection({id: "erased since the backup" for id in share.clauses if id in lineage.clauses})
    for id in share.metadata.keys() & lineage.records.keys():
        keys, went = list(metadata_entries(lineage.records[id])), share.metadata[id]
        # If the entries are not the ones that the forget saw, none can be vouched for.
        selection.metadata[id] = set(compress(keys, went) if len(keys) == len(went) else keys)
    return selection


def _add_meaning(view: View, request: Request, description: meaning.Description, selection: Selection) -> None:
    """Replace the literal matches with those by meaning. A key or metadata entry keeps its literal match."""
    lineage = view.lineage
    clauses = list(lineage.clauses.values())
    # Judged apart, so that a reply or a question which fits best cannot shield the user's own statement.
    told = [clause for clause in clauses if is_told(lineage.record_of(clause), clause)]
    first = meaning.find(description, told)
    anywhere = meaning.find(description, clauses) if len(told) < len(clauses) else first
    literal = {
        id: why
        for id, why in selection.clauses.items()
        # A bare name is left to the rules for names: "Frank" does not mean a frank discussion.
        if why != "contains the words" or len(request.about.split()) > 1 or not request.about[0].isupper()
    }
    confirmed = {id: "the LLM judged it a match" for id in request.confirmed or () if id in lineage.clauses}
    selection.clauses = confirmed | anywhere.matches | first.matches | literal
    near = first.near_misses | anywhere.near_misses
    selection.near_misses = {id: why for id, why in near.items() if id not in selection.clauses}
    wanted = [found for found in identifiers(request.about) if not found.weak]
    for row in lineage.records.values() if wanted else ():
        for key, text in metadata_entries(row).items():
            if any(one.is_same(other) for one in wanted for other in identifiers(text)):
                selection.metadata.setdefault(row.id, set()).add(key)


def _by_ids(lineage: Lineage, ids: tuple[str, ...]) -> Selection:
    selection = Selection({clause.id: "named by id" for id in ids for clause in lineage.wording(id)})
    facts = [id for id in ids if id in lineage.records and lineage.records[id].kind == "fact"]
    for fact in facts:
        # A fact with wording of its own is stated by whichever clauses of its sources share its terms.
        wanted = {term for clause in lineage.parts(fact) for term in terms(clause.text)}
        for source in lineage.sources(fact):
            shared = {clause.id: len(wanted & set(terms(clause.statement))) for clause in lineage.wording(source)}
            most = max(shared.values(), default=0)
            for id in (id for id, count in shared.items() if count == most):
                selection.clauses.setdefault(id, "states the fact")
    if facts:
        stated = [id for id, why in selection.clauses.items() if why == "states the fact"]
        _widen_to_facts(lineage, selection, [*stated, *(c.id for fact in facts for c in lineage.wording(fact))])
    return selection


def _widen_to_facts(lineage: Lineage, selection: Selection, clause_ids: list[str]) -> None:
    """A fact goes with every statement of it, and with the values that it replaced."""
    earlier: dict[str, list[str]] = {}
    for clause in lineage.clauses.values():
        if clause.successor and clause.cause != "derived":
            earlier.setdefault(clause.successor, []).append(clause.id)
    seen_facts: set[str] = set()
    while clause_ids:
        id = clause_ids.pop()
        related = dict.fromkeys(earlier.get(id, ()), "an earlier value of a match")
        if (fact := lineage.fact_of(id)) and fact not in seen_facts:
            seen_facts.add(fact)
            related |= dict.fromkeys(lineage.sources(fact), "states the same fact")
        for other, why in related.items():
            if other not in selection.clauses:
                selection.clauses[other] = why
                selection.near_misses.pop(other, None)
                clause_ids.append(other)


def _literal(view: View, about: str) -> Selection:
    lineage, phrase, selection = view.lineage, Phrase(about), Selection()
    for row in lineage.records.values():
        clauses = lineage.parts(row.id)
        # Matched on the whole message, since a phrase can run across clauses.
        pieces = [(fold(clause.lead), fold(clause.text)) for clause in clauses]
        spans = phrase.spans("".join(lead + text for lead, text in pieces))
        keyed = bool(row.key and phrase.occurs_in(row.key))
        end = 0
        for clause, (lead, text) in zip(clauses, pieces, strict=True):
            start, end = end + len(lead), end + len(lead) + len(text)
            if any(a < end and start < b for a, b in spans) or (clause.subject and phrase.occurs_in(clause.statement)):
                selection.clauses[clause.id] = "contains the words"
            elif keyed:
                selection.clauses[clause.id] = "its key contains the words"
        if keys := {key for key, text in metadata_entries(row).items() if phrase.occurs_in(text)}:
            selection.metadata[row.id] = keys
    for clause in view.index.holding(set(terms(about))):
        if clause.id not in selection.clauses:
            selection.near_misses[clause.id] = "has the terms, but not the phrase"
    return selection


def metadata_entries(row: RecordRow) -> dict[str, str]:
    """Each top-level metadata key, with all the text in and under it."""
    entries = json.loads(row.metadata) if row.metadata else {}
    return {key: "\n".join([key, *_leaves(value)]) for key, value in entries.items()}


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
