"""mem0's ids and filters, in Olvido's terms."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from typing import Any

from olvido.errors import InputError
from olvido.recall.filters import DEEPEST, Candidate, Filter
from olvido.store.rows import RecordRow

IDS = ("user_id", "agent_id", "run_id")
EXPIRY = "expiration_date"
NOBODY = ("agent_id:", "run_id:")
"""How the owner of a memory with no user begins."""
_OURS = {"run_id": "session_id", "actor_id": "name", "created_at": "at"}
_JOINTS = ("AND", "OR", "NOT")


def as_id(value: Any) -> Any:
    return value if value is None or isinstance(value, str | Mapping | list) else str(value)


def as_day(value: Any) -> str | None:
    try:
        day = date.fromisoformat(value) if isinstance(value, str) else value
        return None if day is None else day.isoformat()[:10]
    except (ValueError, AttributeError):
        raise InputError("expiration_date must be a date, such as 2026-03-01.") from None


class Scope:
    """A call's filters. They must name a user, an agent or a run."""

    def __init__(self, filters: Mapping[str, Any] | None, *, show_expired: bool = False) -> None:
        if not isinstance(filters, Mapping) or not any(name in IDS for name, _ in _conditions(filters, _JOINTS)):
            raise InputError("filters must name at least one of user_id, agent_id and run_id.")
        self._given, self._show_expired = filters, show_expired
        Filter(self.of(""))

    def users(self) -> list[str] | None:
        """None if anyone's memories may pass."""
        for wanted in (wanted for name, wanted in _conditions(self._given, ("AND",)) if name == "user_id"):
            listed = wanted.get("in", wanted.get("eq")) if isinstance(wanted, Mapping) else wanted
            if listed not in (None, "*"):
                return list(map(as_id, listed if isinstance(listed, list | tuple) else [listed]))
        return None

    def of(self, owner: str) -> dict[str, Any]:
        """Olvido's filters for one user's records."""
        expired = {EXPIRY: {"lt": datetime.now(UTC).date().isoformat()}}
        return {"AND": [_translated(self._given, owner)], "NOT": [expired] * (not self._show_expired)}


def _conditions(filters: Mapping[str, Any], joints: tuple[str, ...], depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > DEEPEST // 2:
        raise InputError(f"filters are nested more than {DEEPEST // 2} deep.")
    for name, wanted in filters.items():
        if name in joints and isinstance(wanted, list):
            inner = (each for each in wanted if isinstance(each, Mapping))
            yield from (found for each in inner for found in _conditions(each, joints, depth + 1))
        elif wanted not in (None, ""):
            yield name, wanted


def _translated(filters: Any, owner: str) -> dict[str, Any]:
    if not isinstance(filters, Mapping):
        raise InputError("AND, OR and NOT each take a list of filters.")
    parts: list[dict[str, Any]] = []
    for name, given in (pair for pair in filters.items() if pair[1] is not None):
        wanted = {"exists": True} if given == "*" else as_id(given) if name in IDS else given
        if name in _JOINTS:
            parts.append({name: [_translated(each, owner) for each in (given if isinstance(given, list) else [given])]})
        elif name == "user_id":
            row = RecordRow("", "episode", 0, key=None if owner.startswith(NOBODY) else owner)
            parts.append({"AND" if Filter({"key": wanted}).passes(Candidate(row)) else "OR": []})
        else:
            parts.append({_OURS.get(name) or name: wanted})
    return {"AND": parts}
