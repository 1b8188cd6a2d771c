"""LangGraph's `BaseStore`. An item is a record: its fields are the metadata, and their values the text."""

import asyncio
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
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
from olvido.integrations.langgraph.runs import present_run, users_of
from olvido.language.items import Namespace, lines_of, namespace_of, session_of
from olvido.lineage.views import View
from olvido.memory import Memory
from olvido.reasons import Cause
from olvido.recall.present import as_record
from olvido.recall.rank import relevance
from olvido.records import WITHHELD_MARK, Record
from olvido.store.rows import Change, RecordRow

_GUESSED = (
    "An item's owner is not known, so the first part of its namespace is taken for the user. Put user_id in the run's "
    "configurable or context, or say which part it is: OlvidoStore(memory, user_of=lambda namespace: namespace[1])."
)
_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    f"${name}": getattr(operator, name.replace("te", "e")) for name in ("eq", "ne", "gt", "gte", "lt", "lte")
}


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
        user_of: Gives the user that a namespace belongs to. The default takes the run's user, if that is one of
            its parts. Otherwise it takes the first part, and warns once.
    """

    supports_ttl = True

    def __init__(self, memory: Memory, *, user_of: Callable[[Namespace], str] | None = None) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The first argument of OlvidoStore must be a Memory.")
        self.memory, self._user_of, self._warned = memory, user_of, False

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            key = self._key(op.namespace, op.key)
            held = (self._items(user, lambda _: True, key) for user in self._holders(op.namespace))
            return next((item for items in held for item, _ in items), None)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            found = {item.namespace for user in self.memory.users() for item, _ in self._items(user, lambda _: True)}
            wanted = {n[: op.max_depth] for n in found if all(_meets(n, c) for c in op.match_conditions or ())}
            return sorted(wanted)[op.offset : op.offset + op.limit]
        self._put(op)
        return None

    def _owner(self, namespace: Namespace) -> str | None:
        """None if it can only be guessed."""
        if not namespace:
            raise InputError("A namespace needs at least one part, to say whose it is.")
        if self._user_of:
            return inputs.user(self._user_of(namespace))
        return next((user for user in users_of(present_run()) if user in namespace), None)

    def _holders(self, namespace: Namespace) -> list[str]:
        """Whoever may have its items: a part may have been some run's user, or the first may have been guessed."""
        parts = (part for part in namespace if part.strip() and len(part) <= inputs.MAX_NAME)
        return list(dict.fromkeys(filter(None, (self._owner(namespace), *parts))))

    def _key(self, namespace: Namespace, key: str) -> str:
        return f"{self.memory.engine.store.keys.fingerprint('namespace', *namespace).hex()} {key}"

    def _put(self, op: PutOp) -> None:
        key, holders = self._key(op.namespace, op.key), self._holders(op.namespace)
        stored = {user: ids for user in holders if (ids := self._versions(user, key))}
        if op.value is None:
            for user_id, ids in stored.items():
                self.memory.forget(user_id=user_id, ids=ids)
            return
        inputs.metadata(value := op.value)
        known = self._owner(op.namespace) or next((user for user in stored if user != op.namespace[0]), None)
        for user_id in [known] if known else holders:
            value = self._screened(user_id, value)
        self._note(op.namespace, known)
        self.memory.add(
            "\n\n".join(lines_of("", value)) or "{}",
            user_id=known or op.namespace[0],
            session_id=session_of(op.namespace),
            key=key,
            metadata=value,
            infer=False,
            expires_at=None if op.ttl is None else datetime.now(UTC) + timedelta(minutes=op.ttl),
        )
        if not known:
            # Again, since a forget may have taken the namespace's last item meanwhile.
            self._note(op.namespace, known)
        for user_id in stored.keys() - {known or op.namespace[0]}:
            self.memory.engine.write(user_id, partial(_retire, key))

    def _versions(self, user_id: str, key: str) -> list[str]:
        with self.memory.engine.reading(user_id) as view:
            return [row.id for row in view.whole().lineage.with_key(key)]

    def _note(self, namespace: Namespace, owner: str | None) -> None:
        """Leave what a search and a forget need to find the item."""
        store = self.memory.engine.store
        if owner is None:
            if not self._warned:
                self._warned = True
                warnings.warn(_GUESSED, OlvidoWarning, stacklevel=1)
            with store.writing_for(inputs.user(namespace[0])):
                store.keepers.add(namespace[0], set(namespace[1:]) - {namespace[0]})
        else:
            store.keepers.note_depth(owner, [namespace])

    def _screened(self, user_id: str, value: Mapping[str, Any]) -> Mapping[str, Any]:
        """A graph's write is a model's, so it has to pass the guard. The item keeps its shape."""
        withheld = 0

        def screened(name: str, value: Any) -> Any:
            nonlocal withheld
            if isinstance(value, Mapping):
                return {key: screened(key, item) for key, item in value.items() if not blocks(key)}
            if isinstance(value, list | tuple):
                return [screened(name, item) for item in value]
            # As `lines_of` will have it, since that is the text which is stored.
            line = guard.screen(view, text := next(lines_of(name, value), ""), WITHHELD_MARK)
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

    def _items(
        self, user_id: str, wanted: Callable[[RecordRow], bool], key: str | None = None
    ) -> list[tuple[Item, Record]]:
        """The current ones, newest first."""
        created: dict[str, int] = {}
        found, now = [], inputs.now()
        with self.memory.engine.reading(user_id) as view:
            for row in view.lineage.records.values() if key is None else view.lineage.with_key(key):
                if row.key and wanted(row) and (namespace := namespace_of(row.session_id)):
                    first, record = inputs.moment(created.setdefault(row.key, row.at)), as_record(view, row.id)
                    if not (record.superseded_at or view.lineage.has_expired(row.id, now)):
                        name, value = row.key.partition(" ")[2], dict(record.metadata)
                        found.append(
                            (
                                Item(
                                    value=value, key=name, namespace=namespace, created_at=first, updated_at=record.at
                                ),
                                record,
                            )
                        )
        return found[::-1]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, found, seen = tuple(op.namespace_prefix), [], set[str | None]()
        # A prefix that stops short of the owner, such as ("memories",), can be anyone's.
        named = len(prefix) > self.memory.engine.store.keepers.depth() and not self._user_of
        for user_id in self._holders(prefix) if named else self.memory.users():
            items = self._items(user_id, lambda row: namespace_of(row.session_id)[: len(prefix)] == prefix)
            items = [(i, r) for i, r in items if r.key not in seen and _satisfies(i.value, op.filter or {})]
            seen.update(record.key for _, record in items)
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


def _retire(key: str, view: View) -> None:
    """For an item whose new value has gone to its true owner. The old one stays as history."""
    current = [c for row in view.lineage.with_key(key) for c in view.lineage.parts(row.id) if c.until is None]
    if current:
        view.apply(Change(clauses=[clause._replace(until=inputs.now(), cause=Cause.KEY) for clause in current]))
