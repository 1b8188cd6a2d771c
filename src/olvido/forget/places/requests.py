"""Open privacy requests. They keep the person's id and words until they are closed, and a receipt says so."""

from olvido.forget.place import WholePlace
from olvido.places import Erasure, Finding
from olvido.store.protocol import Store


class RequestsPlace(WholePlace):
    name = "privacy_requests"

    def __init__(self, store: Store) -> None:
        self._store = store

    def check(self, erasure: Erasure) -> Finding | None:
        rows, tags = self._store.requests, set(map(self._store.keys.user_tag, erasure.user_ids))
        if count := sum(row.tag in tags or row.reference == erasure.reference for row in rows.listed(closed=False)):
            detail = "An open request keeps its own wording and the user's id. Closing it erases them."
            return Finding("retained", detail, {"requests": count})
        return None
