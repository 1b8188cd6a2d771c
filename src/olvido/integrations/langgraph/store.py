"""LangGraph's `BaseStore`. An item is a record: its fields are the metadata, and their values the text."""

import asyncio
import json
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from olvido import inputs
from olvido.errors import InputError, OlvidoWarning
from olvido.memory import Memory
from olvido.recall.present import as_record
from olvido.recall.rank import relevance
from olvido.records import WITHHELD_MARK, Record
from olvido.store.rows import RecordRow

Namespace = tuple[str, ...]
_SESSION = "langgraph:"
_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    f"${name}": getattr(operator, name.replace("te", "e")) for name in ("eq", "ne", "gt", "gte", "lt", "lte")
}


def _session(namespace: Namespace) -> str:
    return _SESSION + json.dumps(list(namespace), ensure_ascii=False)


def _namespace(session: str | None) -> Namespace | None:
    return (
        tuple(json.loads(session.removeprefix(_SESSION))) if session and session.startswith(_SESSION + '["') else None
    )


def _lines(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner, item in value.items() if isinstance(value, Mapping) else ((name, item) for item in value):
            yield from _lines(inner, item)
    elif value is not None and str(value).strip():
        # A bare "Oslo" means more beside the name of its field, and a sentence means enough alone.
        yield value if isinstance(value, str) and len(value.split()) > 2 else f"{name}: {value}"


def _satisfies(found: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(found == (list(wanted) if isinstance(wanted, tuple) else wanted))
    if not any(name.startswith("$") for name in wanted):
        return isinstance(found, Mapping) and all(_satisfies(found.get(name), inner) for name, inner in wanted.items())
    if not wanted.keys() <= _OPERATORS.keys():
        raise InputError(f"A filter's operator must be one of: {', '.join(_OPERATORS)}.")
    try:
        return all(_OPERATORS[name](found, value) for name, value in wanted.items())
    except TypeError:
        return False


def _meets(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(
        wanted in ("*", found) for wanted, found in zip(condition.path, part, strict=True)
    )


class OlvidoStore(BaseStore):
    """LangGraph's `BaseStore`, in a memory. Every field is indexed.

    What restates something forgotten is replaced by `[withheld]`, with a warning, unless the user has told it afresh.
    Overwriting an item supersedes it. Deleting one forgets all its versions, and what quotes them, with a receipt.

    Args:
        memory: Where the items are kept, as records.
        user_of: Gives the user that a namespace belongs to. The default takes its first part.
    """

    supports_ttl = True

    def __init__(self, memory: Memory, *, user_of: Callable[[Namespace], str] | None = None) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The first argument of OlvidoStore must be a Memory.")
        self.memory, self._user_of = memory, user_of

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            key = self._key(op.namespace, op.key)
            return next((item for item, _ in self._items(self._user(op.namespace), lambda row: row.key == key)), None)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            found = {item.namespace for user in self.memory.users() for item, _ in self._items(user, lambda _: True)}
            wanted = {n[: op.max_depth] for n in found if all(_meets(n, c) for c in op.match_conditions or ())}
            return sorted(wanted)[op.offset : op.offset + op.limit]
        self._put(op)
        return None

    def _user(self, namespace: Namespace) -> str:
        if not namespace:
            raise InputError("A namespace needs at least one part, to say whose it is.")
        return inputs.user(self._user_of(namespace) if self._user_of else namespace[0])

    def _key(self, namespace: Namespace, key: str) -> str:
        return f"{self.memory.engine.store.keys.fingerprint('namespace', *namespace).hex()} {key}"

    def _put(self, op: PutOp) -> None:
        user_id, key = self._user(op.namespace), self._key(op.namespace, op.key)
        if op.value is None:
            with self.memory.engine.reading(user_id) as view:
                ids = [row.id for row in view.whole().lineage.records.values() if row.key == key]
            if ids:
                self.memory.forget(user_id=user_id, ids=ids)
            return
        inputs.metadata(op.value)
        value = self._screened(user_id, op.value)
        self.memory.add(
            "\n\n".join(_lines("", value)) or "{}",
            user_id=user_id,
            session_id=_session(op.namespace),
            key=key,
            metadata=value,
            infer=False,
            expires_at=None if op.ttl is None else datetime.now(UTC) + timedelta(minutes=op.ttl),
        )

    def _screened(self, user_id: str, value: Mapping[str, Any]) -> Mapping[str, Any]:
        """A graph's write is a model's, so it has to pass the guard. The item keeps its shape."""
        withheld = 0

        def screened(name: str, value: Any) -> Any:
            nonlocal withheld
            if isinstance(value, Mapping):
                return {key: screened(key, item) for key, item in value.items() if not blocks(key)}
            if isinstance(value, list | tuple):
                return [screened(name, item) for item in value]
            # As `_lines` will have it, since that is the text which is stored.
            line = guard.screen(view, text := next(_lines(name, value), ""), WITHHELD_MARK)
            withheld += line.withheld
            return value if not line.withheld else str(line) if text == value else WITHHELD_MARK

        def blocks(key: str) -> bool:
            nonlocal withheld
            withheld += (found := guard.blocks(view, key))
            return found

        with self.memory.engine.reading(user_id) as view:
            guard = self.memory.engine.guard
            result: Mapping[str, Any] = screened("", value) if view.lineage.fingerprints else value
        if withheld:
            message = f"The guard withheld {withheld} clause(s) of an item, which restated something forgotten."
            warnings.warn(message, OlvidoWarning, stacklevel=1)
        return result

    def _items(self, user_id: str, wanted: Callable[[RecordRow], bool]) -> list[tuple[Item, Record]]:
        """The current ones, newest first."""
        created: dict[str, int] = {}
        found, now = [], inputs.now()
        with self.memory.engine.reading(user_id) as view:
            for row in view.lineage.records.values():
                if row.key and wanted(row) and (namespace := _namespace(row.session_id)):
                    first, record = inputs.moment(created.setdefault(row.key, row.at)), as_record(view, row.id)
                    if not (record.superseded_at or view.lineage.has_expired(row.id, now)):
                        key, value = row.key.partition(" ")[2], dict(record.metadata)
                        found.append(
                            (
                                Item(value=value, key=key, namespace=namespace, created_at=first, updated_at=record.at),
                                record,
                            )
                        )
        return found[::-1]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, found = tuple(op.namespace_prefix), []
        for user_id in [self._user(prefix)] if prefix and not self._user_of else self.memory.users():
            items = self._items(user_id, lambda row: (_namespace(row.session_id) or ())[: len(prefix)] == prefix)
            items = [(item, record) for item, record in items if _satisfies(item.value, op.filter or {})]
            scores = self._scores(user_id, op.query, [record for _, record in items]) if op.query and items else {}
            found += [
                SearchItem(i.namespace, i.key, i.value, i.created_at, i.updated_at, scores.get(r.id)) for i, r in items
            ]
        found.sort(key=lambda item: -(item.score or 0))
        return found[op.offset : op.offset + op.limit]

    def _scores(self, user_id: str, query: str, records: list[Record]) -> dict[str, float]:
        """Each item's is that of its best clause."""
        [vector] = self.memory.engine.embedding([inputs.text(query, "The query")])
        with self.memory.engine.reading(user_id) as view:
            self.memory.engine.embedding.check()
            scores, rows = relevance(view.index, query, vector), view.index.rows
            return {
                r.id: max((float(scores[rows[c.id]]) for c in r.clauses if c.id in rows), default=0.0) for r in records
            }
