"""How a forget reaches a user's LangGraph items that were filed under someone else: see `store/keepers.py`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from olvido.forget.request import Request
from olvido.forget.select import Selection, select
from olvido.language.items import namespace_of
from olvido.lineage.cache import Views
from olvido.lineage.views import View
from olvido.reasons import Reason, Selector
from olvido.store.protocol import Store
from olvido.store.rows import Change, RecordRow

_ASKED = (Selector.EVERYTHING, Selector.ABOUT, Selector.ASKED_IN, Selector.SESSION, Selector.IDS)


def keepers_for(store: Store, request: Request) -> list[str]:
    return store.keepers.of(request.user_id) if request.replay is None and request.selector in _ASKED else []


def other_parts(keeper: str, rows: Iterable[RecordRow]) -> set[str]:
    namespaces = (namespace_of(session) for session in {row.session_id for row in rows})
    return {part for namespace in namespaces if namespace[:1] == (keeper,) for part in namespace} - {keeper}


def list_keepers(views: Views) -> None:
    """Once, for records that an earlier Olvido stored."""
    if (users := views.store.keepers.unlisted()) is None:
        return
    for user in users:
        with views.reading(user, salvage=True) as view:
            parts = other_parts(user, view.whole().lineage.records.values())
        if parts:
            with views.store.writing_for(user):
                views.store.keepers.add(user, parts)
    with views.store.writing():
        views.store.keepers.set_unlisted(False)


def as_far_as_named(view: View, request: Request) -> View:
    """Of a keeper, only the items that have the request's user in their namespace. Only to be read."""
    if request.user_id in (None, view.user_id) or request.replay is not None:
        return view
    whole, theirs = view.whole().lineage, View(view.user_id)
    rows = [row for row in whole.records.values() if request.user_id in other_parts(view.user_id, [row])]
    theirs.absorb(Change(records=rows, clauses=[clause for row in rows for clause in whole.parts(row.id)]))
    return theirs


def selections(keepers: list[View], request: Request) -> Iterator[tuple[View, Selection]]:
    """What is theirs is clear only if one keeper has it, who is no person. Otherwise it is left for review."""
    found = [(view, select(as_far_as_named(view, request), request)) for view in keepers]
    matching = sum(bool(selection.clauses or selection.metadata) for _, selection in found)
    for view, selection in found:
        rows = view.lineage.records.values()
        clear = matching == 1 and all(namespace_of(row.session_id) for row in rows) and not view.lineage.artifacts
        yield view, selection if clear or request.thorough or request.ids else _for_review(view, selection)


def _for_review(view: View, selection: Selection) -> Selection:
    chosen: dict[str, Reason] = {id: why for id, why in selection.clauses.items() if why is Reason.CHOSEN}
    through_metadata = (clause.id for id in selection.metadata for clause in view.lineage.parts(id))
    doubts = {id: Reason.OTHER_OWNER for id in (*selection.clauses, *through_metadata) if id not in chosen}
    review = list(dict.fromkeys([*doubts, *selection.review]))
    return replace(selection, clauses=chosen, metadata={}, near_misses=selection.near_misses | doubts, review=review)
