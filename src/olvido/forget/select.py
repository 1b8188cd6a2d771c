"""From a request to the clauses that it names directly."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from olvido import inputs
from olvido.forget.request import Request
from olvido.language.identifiers import identifiers
from olvido.language.phrases import Phrase
from olvido.language.readers.protocol import Description, Reader, bands
from olvido.language.terms import fold, terms
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.proof.annex import Portion
from olvido.reasons import Cause, Reason, Selector
from olvido.store.rows import RecordRow


@dataclass(slots=True, repr=False)
class Selection:
    """`clauses` and `near_misses` map clause ids to reasons; `metadata` maps record ids to keys."""

    clauses: dict[str, Reason] = field(default_factory=dict)
    metadata: dict[str, set[str]] = field(default_factory=dict)
    near_misses: dict[str, Reason] = field(default_factory=dict)


def select(view: View, request: Request, reader: Reader, description: Description | None) -> Selection:
    lineage, now = view.lineage, inputs.now()
    if request.replay is not None:
        return _replayed(lineage, request.replay[view.user_id])
    if request.selector is Selector.ABOUT:
        selection = _literal(view, request.about)
        if description:
            _add_meaning(view, request, reader, description, selection)
        _widen_to_facts(lineage, selection, list(selection.clauses))
        return selection
    if request.selector is Selector.IDS:
        return _by_ids(lineage, request.ids)
    if request.selector is Selector.REWIND:
        return Selection({clause.id: Reason.ROLLED_BACK for id in request.ids for clause in lineage.wording(id)})
    rows: Iterator[RecordRow]
    if request.selector is Selector.SESSION:
        why, rows = Reason.IN_SESSION, lineage.session(request.session_id)
    elif request.selector is Selector.EXPIRED:
        why, rows = Reason.EXPIRED, (r for r in lineage.records.values() if r.expires_at and r.expires_at <= now)
    elif request.selector is Selector.SUPERSEDED:
        ended = (c for c in lineage.clauses.values() if c.until is not None and c.until <= now)
        # An earlier version of an agent's notes is a source of the present one, and no stale value by being so.
        return Selection(
            {c.id: Reason.SUPERSEDED for c in ended if c.successor or lineage.record_of(c).maker != "notes"}
        )
    else:
        why, rows = Reason.OF_USER, iter(lineage.records.values())
    return Selection({clause.id: why for row in rows for clause in lineage.parts(row.id)})


def _replayed(lineage: Lineage, portion: Portion) -> Selection:
    selection = Selection({id: Reason.REPLAYED for id in portion.clauses if id in lineage.clauses})
    for id in portion.metadata.keys() & lineage.records.keys():
        keys, went = list(metadata_entries(lineage.records[id])), portion.metadata[id]
        # If the entries are not the ones that the forget saw, none can be vouched for.
        selection.metadata[id] = set(compress(keys, went) if len(keys) == len(went) else keys)
    return selection


def _add_meaning(view: View, request: Request, reader: Reader, description: Description, selection: Selection) -> None:
    """Replace the literal matches with those by meaning. A key or metadata entry keeps its literal match."""
    lineage = view.lineage
    clauses = list(lineage.clauses.values())
    # Judged apart, so that a reply or a question which fits best cannot shield the user's own statement.
    told = [clause for clause in clauses if lineage.is_told(clause)]
    sure, near = bands(reader.means(description, view.statements(told)))
    if len(told) < len(clauses):
        sure_anywhere, near_anywhere = bands(reader.means(description, view.statements(clauses)))
        sure, near = sure_anywhere | sure, near | near_anywhere
    literal = {
        id: why
        for id, why in selection.clauses.items()
        # A bare name is left to the rules for names: "Frank" does not mean a frank discussion.
        if why is not Reason.WORDS or len(request.about.split()) > 1 or not request.about[0].isupper()
    }
    confirmed = {id: Reason.LLM for id in request.confirmed or () if id in lineage.clauses}
    selection.clauses = confirmed | sure | literal
    selection.near_misses = {id: why for id, why in near.items() if id not in selection.clauses}
    wanted = [found for found in identifiers(request.about) if not found.weak]
    for row in lineage.records.values() if wanted else ():
        for key, text in metadata_entries(row).items():
            if any(one.is_same(other) for one in wanted for other in identifiers(text)):
                selection.metadata.setdefault(row.id, set()).add(key)


def _by_ids(lineage: Lineage, ids: tuple[str, ...]) -> Selection:
    selection = Selection({clause.id: Reason.NAMED_BY_ID for id in ids for clause in lineage.wording(id)})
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
        _widen_to_facts(lineage, selection, [*stated, *(c.id for fact in facts for c in lineage.wording(fact))])
    return selection


def _widen_to_facts(lineage: Lineage, selection: Selection, clause_ids: list[str]) -> None:
    """A fact goes with every statement of it, and with the values that it replaced."""
    earlier: dict[str, list[str]] = {}
    for clause in lineage.clauses.values():
        if clause.successor and clause.cause != Cause.DERIVED:
            earlier.setdefault(clause.successor, []).append(clause.id)
    seen_facts: set[str] = set()
    while clause_ids:
        id = clause_ids.pop()
        related = dict.fromkeys(earlier.get(id, ()), Reason.EARLIER_VALUE)
        if (fact := lineage.fact_of(id)) and fact not in seen_facts:
            seen_facts.add(fact)
            related |= dict.fromkeys(lineage.sources(fact), Reason.SAME_FACT)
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
                selection.clauses[clause.id] = Reason.WORDS
            elif keyed:
                selection.clauses[clause.id] = Reason.KEY_WORDS
        if keys := {key for key, text in metadata_entries(row).items() if phrase.occurs_in(text)}:
            selection.metadata[row.id] = keys
    for clause in view.index.holding(set(terms(about))):
        if clause.id not in selection.clauses:
            selection.near_misses[clause.id] = Reason.SCATTERED_TERMS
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
