"""Memories as text for a reader who knows nothing else: dated, attributed, in order, and within a budget."""

import math
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeAlias

import regex

from olvido.errors import InputError
from olvido.language.clauses import is_question
from olvido.language.cues import tells_when
from olvido.lineage import doubts
from olvido.lineage.views import View
from olvido.recall.floor import above_floor
from olvido.recall.lines import Item, Page
from olvido.recall.present import as_hit
from olvido.recall.profile import lasting_facts
from olvido.recall.query import Query
from olvido.recall.rank import Search
from olvido.recall.scope import Scope
from olvido.records import Context, Record
from olvido.store.rows import ClauseRow

PROFILE_SIZE = 500
PROFILE_SHARE = 0.4
"""The most of a context's budget that its profile takes, if hits wait for the rest."""
AHEAD = 2
"""The hits that are placed before the profile: a statement and its update are often the best two."""
RELATED = 0.2
"""The other clauses of a hit's message are shown with it if they match within this of it."""
MOST_REPEATS = 6
Unit: TypeAlias = str | Callable[[str], int | Sized]
_TOKEN = regex.compile(r"[A-Za-z]{1,5}|[^ ]")


def estimated_tokens(text: str) -> int:
    """On the high side: a token for up to five letters, for a digit or a sign, and for two bytes of other scripts."""
    return sum(1 if piece.isascii() else math.ceil(len(piece.encode()) / 2) for piece in _TOKEN.findall(text))


def _counted(tokenize: Callable[[str], int | Sized], text: str) -> int:
    if not isinstance(found := tokenize(text), Sized | Integral):
        raise InputError("unit must return the tokens of a text, or their number.")
    return len(found) if isinstance(found, Sized) else int(found)


class Budget(NamedTuple):
    most: int
    size: Callable[[str], int]

    @classmethod
    def of(cls, most: int, unit: Unit) -> "Budget":
        if callable(unit):
            return cls(most, partial(_counted, unit))
        if unit not in ("characters", "tokens"):
            raise InputError(
                'unit must be "characters", "tokens", or a function from a text to its tokens or their number.'
            )
        return cls(most, len if unit == "characters" else estimated_tokens)


def _fill(page: Page, items: Iterable[Sequence[Item]], fits: Callable[[str], bool]) -> list[Item]:
    """Each memory comes as its forms, the fullest first. Gives the forms that found room. No clause is cut short."""
    placed = []
    for forms in items:
        if item := next((form for form in forms if fits(page.text(form))), None):
            page.add(item)
            placed.append(item)
    return placed


def _profile(view: View, query: Query, scope: Scope, fits: Callable[[str], bool]) -> tuple[Page, list[Record]]:
    page = Page(view, scope, brief=True)
    facts = (clause for clause in lasting_facts(view, scope.current, query.scale) if scope.serves(clause))
    items = ([item] for clause in facts if (item := page.item(clause)) and not item.withheld)
    return page, [as_hit(view, scope.as_seen(item.clause)) for item in _fill(page, items, fits)]


def profile_of(view: View, query: Query, size: int) -> Context:
    page, records = _profile(view, query, Scope(view, query), lambda text: len(text) <= size)
    return Context(view.user_id, page.text(), tuple(records), page.sources(records), tuple(records))


def build_context(search: Search, budget: Budget, *, profile: int, floor: bool) -> Context:
    """The best hits are placed first, then the profile, then the other hits."""
    view, scope, page = search.view, search.scope, Page(search.view, search.scope)
    hits = search.best()
    relevant = {hit.clause.id for hit in (above_floor(search, hits) if floor else hits)}
    rivals = {
        c.id
        for hit in hits
        if hit.clause.id in relevant
        for pair in doubts.about(view.lineage, hit.clause)
        for c in pair[:2]
    }
    kept = [hit for hit in hits if hit.clause.id in relevant | rivals]
    forms = [_forms(search, page, hit.clause, best=hit is search.ranked[0]) for hit in kept]
    placed = _fill(page, forms[:1], lambda text: budget.size(text) <= budget.most)
    if forms and not placed:
        # A budget with no room for a date still gets the best hit.
        page.bare = True
        placed = _fill(page, forms[:1], lambda text: budget.size(text) <= budget.most)
        page.bare = bool(placed)
    placed += _fill(page, forms[1:AHEAD], lambda text: budget.size(text) <= budget.most)

    def whole(lead: str, text: str) -> str:
        return f"Profile:\n{lead}" + f"\nMemories:\n{text}" * bool(text) if lead else text

    def has_room(lead: str) -> bool:
        small = len(lead) <= profile and (len(forms) <= AHEAD or budget.size(lead) <= PROFILE_SHARE * budget.most)
        return small and budget.size(whole(lead, page.text())) <= budget.most

    # A range of time says what to search. An allergy that was told of before it still holds.
    whenever = Scope(view, replace(search.query, said=None)) if search.query.said else scope
    lead, lasting = _profile(view, search.query, whenever, has_room) if profile else (Page(view, scope), [])
    leading = lead.text()
    placed += _fill(page, forms[AHEAD:], lambda text: budget.size(whole(leading, text)) <= budget.most)
    by_clause = {item.clause.id: item for item in placed}
    records = [
        _as_shown(search.record(hit._replace(clause=item.clause)), item)
        for hit, each in zip(kept, forms, strict=True)
        if each and (item := by_clause.pop(each[0].clause.id, None))
    ]
    sources = tuple(dict.fromkeys((*page.sources(records), *lead.sources(lasting))))
    return Context(
        view.user_id, whole(leading, page.text()), tuple(records), sources, tuple(lasting), len(page.withheld)
    )


def _forms(search: Search, page: Page, clause: ClauseRow, *, best: bool) -> list[Item]:
    """With what else in its message bears on the query, and without. A question stands for its answer."""
    view, rows, matches = search.view, search.view.index.rows, search.signals.matches
    if view.index.columns["second_hand"][rows[clause.id]] and view.once(clause, is_question):
        if not (answer := search.background.answer_to(clause)) or not search.scope.serves(answer):
            return []
        clause = answer
    least = max(matches[rows[clause.id]] - RELATED, RELATED)
    others = (
        c for c in view.lineage.parts(clause.record_id) if search.scope.serves(c) and matches[rows[c.id]] >= least
    )
    related = sorted((c for c in others if not view.once(c, is_question)), key=lambda c: -matches[rows[c.id]])[:3]
    if (fact := view.lineage.fact_of(clause.id)) and view.once(clause, tells_when):
        # "Ran 5k today" is another event each day that it is said.
        related += [c for c in view.lineage.wording(fact) if c != clause and search.scope.serves(c)][-MOST_REPEATS:]
    fullest = page.item(clause, [*search.background.sequel(clause), *related], search.query.text, best=best)
    return list(filter(None, [fullest, page.item(clause, (), search.query.text, best=best)]))


def _as_shown(record: Record, item: Item) -> Record:
    """A context's records have no more in them than its text."""
    record = replace(record, background=tuple(r for r in record.background if item.texts.get(r.id) == r.text))
    if item.clause.id not in item.withheld:
        return record
    text = item.texts[item.clause.id]
    return replace(record, text=text, clauses=(replace(record.clauses[0], text=text, start=0, end=len(text)),))
