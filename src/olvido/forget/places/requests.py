"""Open privacy requests. They keep the person's id and words until they are closed, and a receipt says so."""

from olvido.forget.place import WholePlace
from olvido.places import Erasure, Finding
from olvido.store.protocol import Store


class RequestsPlace(WholePlace):
    name = "privacy_requests"

    def __init__(self, store: Store) -> None:
        self._store = store

    def check(self, erasure: Erasure) -> Finding | None:
        rows, tags = self._store.requests, map(self._store.keys.user_tag, erasure.user_ids)
        theirs = (row for tag in tags for row in rows.listed(closed=False, tag=tag))
        joined = rows.find(erasure.reference) if erasure.reference else None
        if count := len({row.id for row in (*theirs, joined) if row and not row.closed}):
            detail = "An open request keeps its own wording and the user's id. Closing it erases them."
            return Finding("retained", detail, {"requests": count})
        return None
