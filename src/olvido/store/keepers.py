"""Who keeps LangGraph items that may be someone else's.

An item whose owner was not known went to the first part of its namespace, such as `memories`: its keeper. Each other
part is listed here by the tag that a user of that name would have, so that their forget finds the item.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from olvido.store.tables import Tables

_UNLISTED = ""
"""A row with this part means that the store has records which were never looked through."""
_DEPTH = "namespace_depth"


class Keepers:
    def __init__(self, store: "Tables") -> None:
        self._store, self._run = store, store.database.run

    def of(self, user_id: str | None) -> list[str]:
        tag = user_id and self._store.keys.user_tag(user_id)
        tags = self._store.read("SELECT keeper FROM keepers WHERE part = ? ORDER BY keeper", tag) if tag else ()
        return [user for (tag,) in tags if (user := self._store.user_with_tag(tag)) and user != user_id]

    def add(self, keeper: str, parts: Collection[str]) -> None:
        rows = [tuple(map(self._store.keys.user_tag, (part, keeper))) for part in parts]
        self._store.database.many("INSERT INTO keepers VALUES (?, ?) ON CONFLICT DO NOTHING", rows)

    def remove(self, keeper: str, parts: Collection[str]) -> None:
        rows = [tuple(map(self._store.keys.user_tag, (part, keeper))) for part in parts]
        self._store.database.many("DELETE FROM keepers WHERE part = ? AND keeper = ?", rows)

    def depth(self) -> int:
        """The furthest place in a namespace that an item's owner has had. A shorter prefix can be anyone's."""
        return int(self._store.setting(_DEPTH) or 0)

    def note_depth(self, owner: str, namespaces: Iterable[Sequence[str]]) -> None:
        if (depth := max((parts.index(owner) for parts in namespaces if owner in parts), default=0)) > self.depth():
            with self._store.writing():
                self._store.set_setting(_DEPTH, str(max(depth, self.depth())))

    def unlisted(self) -> list[str] | None:
        """The users who may have items that are not listed, or None if the list is whole."""
        if not self._store.read("SELECT 1 FROM keepers WHERE part = ?", _UNLISTED):
            return None
        having = "owner IN (SELECT slot >> 32 FROM records WHERE key IS NOT NULL OR metadata IS NOT NULL)"
        return list(filter(None, (self._store.user_with_tag(a.tag) for a in self._store.accounts(having))))

    def set_unlisted(self, on: bool) -> None:
        added = "INSERT INTO keepers VALUES (?, '') ON CONFLICT DO NOTHING"
        self._run(added if on else "DELETE FROM keepers WHERE part = ?", _UNLISTED)
