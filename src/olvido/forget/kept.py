"""What a forget concerns and leaves stored, which its plan lists and its receipt counts first."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import regex

from olvido.forget.place import Loss
from olvido.forget.request import Match
from olvido.forget.select import metadata_entries
from olvido.forget.walk import Reach
from olvido.language.escapes import readings
from olvido.language.identifiers import identifiers
from olvido.language.marks import Mark, by_rarity
from olvido.language.terms import fold, stems, terms
from olvido.language.wording import FRAMING, read_wording
from olvido.lineage.quotes import quotes_of
from olvido.lineage.views import View
from olvido.reasons import Kept, Reason, Selector
from olvido.recall.present import as_record

MENTION = 5.5
"""A word of a request that is less common than this, by Zipf frequency, makes a related mention of what has it."""
RARE = 4.0
"""So does a word of the erased text that is less common than this, in a key or in metadata."""
THREAD_KIND = "checkpoint"
"""What a plan calls a thread's state, in LangGraph's word."""
_FRAMING = frozenset(stems(list(FRAMING)))


def as_matches(view: View, reasons: Mapping[str, Reason], scores: Mapping[str, float]) -> Iterator[Match]:
    quotes = quotes_of(view.lineage) if reasons.keys() - view.lineage.clauses.keys() else {}
    for id, why in reasons.items():
        if clause := view.lineage.clauses.get(id):
            where, text = (clause.record_id, view.lineage.record_of(clause).kind), clause.statement
        else:
            where, text = (quotes[id].state, THREAD_KIND), quotes[id].text
        yield Match(id, *where, why, view.user_id, text, scores.get(id))


def _in_context(view: View, matches: list[Match]) -> Iterator[Match]:
    """Each with who said it and when, and with the clauses on either side."""
    lineage, quotes = view.lineage, quotes_of(view.lineage)
    spoken = ((c, row) for c in lineage.in_conversations() if (row := lineage.record_of(c)).kind == "episode")
    lines = [(c.id, ("session", row.session_id), c.text) for c, row in spoken]
    lines += [(id, ("thread", quote.thread), quote.text) for id, quote in quotes.items()]
    places = {id: n for n, (id, *_) in enumerate(lines)}
    for match in matches:
        if (n := places.get(match.id)) is not None:
            sides = (lines[max(0, n - 1) : n], lines[n + 1 : n + 2])
            before, after = (next((text for _, where, text in side if where == lines[n][1]), None) for side in sides)
            match = replace(match, before=before, after=after)
        if match.id in quotes:
            yield replace(match, speaker=quotes[match.id].role)
        else:
            record = as_record(view, match.id)
            yield replace(match, speaker=record.name or record.role, at=record.local_at.isoformat())


def count_kept(reach: Reach, loss: Loss) -> None:
    view, selection = reach.view, reach.selection
    wanted = mentions(reach)
    related = [c.id for mark in sorted(wanted) for c in view.index.holding(mark) if c.id not in reach.clauses]
    reasons = {id: why for id, why in selection.near_misses.items() if id not in reach.clauses and id in view.lineage}
    reasons |= {id: Reason.MENTIONS for id in related if reasons.get(id, Reason.RELATED) is Reason.RELATED}
    guessed = {id for id, why in reasons.items() if why is Reason.INFERRED_VERSION}
    held = (id for id in (*selection.clauses, *reach.clauses) if view.lineage.clauses[id].record_id in reach.held)
    reasons |= dict.fromkeys(
        (*held, *(id for id in selection.restricted if id in view.lineage.restricted)), Reason.HELD
    )
    entries = list(_entries(reach, wanted))
    loss.near_misses += [*as_matches(view.whole(), reasons, selection.scores), *entries]
    review = leave_for_review(reach, loss, {id: reasons[id] for id in selection.review if id in reasons})
    job, originals = reach.request.finishes, view.lineage.originals.values()
    still_held = (row.id for row in originals if job and any(each.job == job for each in row.restrictions))
    loss.kept[Kept.HOLD] += len({*reach.held, *selection.restricted.values(), *still_held})
    loss.kept[Kept.INFERRED_VERSION] += len(guessed)
    loss.kept[Kept.RELATED] += len(set(related) - guessed - review) + len(entries)


def leave_for_review(reach: Reach, loss: Loss, reasons: Mapping[str, Reason]) -> set[str]:
    if reasons:
        loss.review += _in_context(reach.view, list(as_matches(reach.view, reasons, reach.selection.scores)))
    # An inferred version is listed too, but has a count of its own.
    loss.kept[Kept.REVIEW] += sum(why is not Reason.INFERRED_VERSION for why in reasons.values())
    return set(reasons)


def mentions(reach: Reach) -> set[Mark]:
    """The terms of a description that may give its matter away, in whatever stays."""
    about = reach.request.about if reach.named else ""
    if reach.request.match == "meaning":
        about = read_wording(about).wanted
    if reach.request.match == "literal" or any(not found.weak for found in identifiers(about)):
        return {tuple(terms(about))} - {()}
    # In "Bram's locker code", Bram's other facts are not the matter.
    owners = set(terms(" ".join(regex.findall(r"\b\p{Lu}\w*(?=['’]s\s+\w)", about))))
    return {(term,) for term, zipf in by_rarity(about).items() if zipf < MENTION and term not in owners | _FRAMING}


def _entries(reach: Reach, wanted: set[Mark]) -> Iterator[Match]:
    """The keys and metadata entries that stay and have a mention, or a rare word that nothing else will hold."""
    if reach.request.selector not in (Selector.ABOUT, Selector.IDS):
        return
    rare = {(term,) for claim in reach.claims for term, zipf in by_rarity(claim).items() if zipf < RARE}
    if not (wanted := wanted | (rare & reach.telling)):
        return
    # Stemming keeps a word's start. Looking for that first spares most records from being parsed.
    starts = {mark[0][: max(3, len(mark[0]) - 2)] for mark in wanted}
    for row in reach.view.lineage.records.values():
        if (row.key or row.metadata or row.name) and row.id not in reach.records:
            raw = " ".join(map(fold, readings(f"{row.key} {row.metadata} {row.name}")))
            if any(start in raw for start in starts):
                entries = metadata_entries(row)
                kept = [entries[key] for key in entries if key not in reach.metadata.get(row.id, ())]
                # A record that loses a clause loses its key too, if that echoes it.
                for text in (*kept, *filter(None, [row.key] * (row.id not in reach.touched))):
                    if any(set(mark) <= set(terms(text)) for mark in wanted):
                        yield Match(row.id, row.id, "metadata", Reason.MENTIONS, reach.view.user_id, text)
