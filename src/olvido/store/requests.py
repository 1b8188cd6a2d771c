"""The rows of privacy requests. What is personal in one is in its `details`, which go when it is closed."""

from typing import TYPE_CHECKING, Any, NamedTuple

from olvido.store import log_index

if TYPE_CHECKING:
    from olvido.store.tables import Tables


class RequestRow(NamedTuple):
    """Days are in ISO 8601. `tag` is the user's, or empty for someone who is no user."""

    id: str
    reference: str
    kind: str
    tag: str
    received: str
    due: str
    closed: str | None = None
    resolution: str | None = None


_COLUMNS = ", ".join(RequestRow._fields)


class RequestRows:
    def __init__(self, store: "Tables") -> None:
        self._store, self._run = store, store.database.run

    def _where(self, where: str, *values: Any) -> list[RequestRow]:
        return list(map(RequestRow._make, self._store.read(f"SELECT {_COLUMNS} FROM requests WHERE {where}", *values)))

    def find(self, reference: str) -> RequestRow | None:
        return next(iter(self._where("name = ?", log_index.reference(reference))), None)

    def with_id(self, id: str) -> RequestRow | None:
        return next(iter(self._where("id = ?", id)), None)

    def listed(self, *, closed: bool, tag: str | None = None) -> list[RequestRow]:
        """Open ones by their due day, and closed ones with the latest first."""
        state = "closed IS NOT NULL" if closed else "closed IS NULL"
        order = "closed DESC, id" if closed else "due, received, reference"
        return self._where(f"{state} {'AND tag = ?' * bool(tag)} ORDER BY {order}", *[tag] * bool(tag))

    def open_ids(self) -> set[str]:
        return {id for (id,) in self._store.read("SELECT id FROM requests WHERE closed IS NULL")}

    def add(self, row: RequestRow, details: bytes | None) -> None:
        sql = f"INSERT INTO requests (name, details, {_COLUMNS}) VALUES (?, ?{', ?' * len(row)})"
        self._run(sql, log_index.reference(row.reference), details and self._store.wrapped(row.id, details), *row)

    def details(self, id: str) -> bytes | None:
        """None once it is closed, even in an older dump of a sealed store."""
        found = self._store.read("SELECT details FROM requests WHERE id = ? AND details IS NOT NULL", id)
        return self._store.unwrapped(id, found[0][0]) if found else None

    def set_due(self, id: str, due: str) -> None:
        self._run("UPDATE requests SET due = ? WHERE id = ?", due, id)

    def close(self, id: str, time: str, resolution: str) -> None:
        """A sweep and a purge then make the details unrecoverable."""
        self._run("UPDATE requests SET closed = ?, resolution = ?, details = NULL WHERE id = ?", time, resolution, id)
