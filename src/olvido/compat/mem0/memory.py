"""mem0's calls, with its arguments and the shapes that it returns."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from olvido import inputs
from olvido.compat.mem0.exceptions import MemoryNotFoundError, as_theirs
from olvido.compat.mem0.memories import UPDATES, WHOLE, Version, versions_in
from olvido.compat.mem0.scopes import EXPIRY, IDS, Scope, as_day, as_id
from olvido.errors import InputError, OlvidoWarning
from olvido.lineage.index import vector_of
from olvido.lineage.views import View
from olvido.memory import facade
from olvido.memory.asynchronous import Threaded, threaded
from olvido.reasons import Cause
from olvido.recall.filters import Filter
from olvido.records import Record
from olvido.store.rows import Change

_PROCEDURAL = "procedural_memory"
_CONFIG = " Olvido uses its own local models and one store, OLVIDO_STORE or else olvido-data, whatever the collection."


def _most(top_k: Any, limit: Any) -> int:
    return 0 if (most := top_k if limit is None else limit) == 0 else inputs.count(most, "top_k")


def _scope(filters: Any, arguments: dict[str, Any], show_expired: bool) -> Scope:
    """mem0 1.x took the ids as arguments."""
    ids = {name: arguments.pop(name) for name in IDS if arguments.get(name) is not None}
    return Scope({"AND": [filters or {}, ids]} if ids else filters, show_expired=show_expired)


class Memory:
    """mem0's interface to the store that `OLVIDO_STORE` names, or else to `olvido-data`.

    Args:
        config: mem0's configuration, as a mapping or a `MemoryConfig`. Its settings have no meaning here, and one
            warning names them. Under the key `olvido` it may have arguments for `olvido.Memory`, such as `store`.

    Attributes:
        olvido: The `olvido.Memory` under it, for whatever mem0 has no call for.
    """

    @as_theirs
    def __init__(self, config: Any = None) -> None:
        given = config.model_dump(exclude_unset=True) if hasattr(config, "model_dump") else config or {}
        if not isinstance(given, Mapping):
            raise InputError("config must be a mapping, or mem0's MemoryConfig.")
        self._warned: set[str] = set()
        self._ignore({name: value for name, value in given.items() if name not in ("version", "olvido")}, _CONFIG)
        self.olvido = facade.Memory(**given.get("olvido", {}))

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        """The same as `Memory(config_dict)`.

        Args:
            config_dict: mem0's configuration.
        """
        return cls(config_dict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store."""
        self.olvido.close()

    def _ignore(self, given: Mapping[str, Any], why: str = "") -> None:
        if names := {name for name, value in given.items() if value is not None and value is not False} - self._warned:
            self._warned |= names
            message = f"These have no meaning in Olvido, and are ignored: {', '.join(sorted(names))}.{why}"
            warnings.warn(message, OlvidoWarning, stacklevel=4)

    def _stored(self, user_id: str, filter: Filter | None = None, saying: Iterable[str] | None = None) -> list[Version]:
        with self.olvido.engine.reading(inputs.user(user_id)) as view:
            return list(versions_in(view, filter, saying))

    def _users(self, scope: Scope) -> list[str]:
        return self.olvido.users() if (users := scope.users()) is None else users

    @as_theirs
    def add(
        self,
        /,
        messages: Any,
        *,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        infer: bool = True,
        timestamp: Any = None,
        expiration_date: Any = None,
        memory_type: str | None = None,
        **unsupported: Any,
    ) -> dict[str, Any]:
        """Store messages. Returns the new memories under `results`. Give at least one of the three ids.

        Args:
            messages: A string, or OpenAI-style messages. System messages and images are left out.
            user_id: Whose memory.
            agent_id: The agent that they belong to.
            run_id: The conversation, which Olvido calls a session.
            metadata: JSON values of your own, to filter by.
            infer: Whether each fact is a memory. With False, each whole message is one.
            timestamp: When it was said, if not now.
            expiration_date: The last day on which `search` and `get_all` show it. As in mem0, it is not erased.
            memory_type: With `procedural_memory`, each whole message is a memory.
            unsupported: Any other argument of mem0's, such as `prompt`. It is ignored, with one warning.
        """
        user_id, agent_id, run_id = map(as_id, (user_id, agent_id, run_id))
        if not (user_id or agent_id or run_id):
            raise InputError("add needs at least one of user_id, agent_id and run_id.")
        if memory_type not in (None, _PROCEDURAL):
            raise InputError(f"memory_type must be {_PROCEDURAL}, or None.")
        listed = [messages] if isinstance(messages, Mapping) else messages
        if isinstance(listed, list):
            listed = [{**m, "content": [m["content"]]} if _has_one_part(m) else m for m in listed]
            unsupported["images"] = any("image_url" in str(part) for m in listed for part in _types(m))
        self._ignore(unsupported)
        owner, infer = (
            user_id or (f"agent_id:{agent_id}" if agent_id else f"run_id:{run_id}"),
            infer and not memory_type,
        )
        said = inputs.messages(listed) if listed != [] else []
        if not (turns := [{"role": role, "content": text, "name": n} for role, text, n in said if role != "system"]):
            return {"results": []}
        inputs.metadata(metadata)
        marks = {name: value for name, value in ((WHOLE, not infer), (EXPIRY, as_day(expiration_date))) if value}
        scopes: dict[str, Any] = {"agent_id": agent_id, "session_id": run_id, "at": timestamp}
        added = self.olvido.add(turns, user_id=owner, metadata={**(metadata or {}), **marks}, infer=infer, **scopes)
        if not infer:
            found = [{"id": r.id, "memory": r.text, "event": "ADD", "actor_id": r.name, "role": r.role} for r in added]
            return {"results": found}
        order = {clause.id: n for n, clause in enumerate(clause for record in added for clause in record.clauses)}
        new = [version for version in self._stored(owner, None, order) if version.clauses[0].id in order]
        new.sort(key=lambda version: order[version.clauses[0].id])
        return {"results": [{"id": version.id, "memory": version.record.text, "event": "ADD"} for version in new]}

    @as_theirs
    def search(
        self,
        /,
        query: str,
        *,
        top_k: int = 20,
        filters: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        limit: int | None = None,
        rerank: bool = False,
        explain: bool = False,
        reference_date: Any = None,
        show_expired: bool = False,
        **unsupported: Any,
    ) -> dict[str, Any]:
        """The memories that best match, under `results`, each with a `score`.

        Args:
            query: A question, or any text.
            top_k: How many to return, at most.
            filters: mem0's filters. They must name a `user_id`, an `agent_id` or a `run_id`.
            threshold: The lowest cosine with the query that a memory may have, from 0 to 1. None and 0 set no limit.
            limit: mem0 1.x's name for `top_k`.
            rerank: Have Olvido's own cross-encoder read the best.
            explain: Give each a `score_details`.
            reference_date: The time that "last month" in the query is counted from.
            show_expired: Also those whose `expiration_date` has passed.
            unsupported: The three ids, as mem0 1.x took them. Anything else is ignored, with one warning.
        """
        scope, most = _scope(filters, unsupported, show_expired), _most(top_k, limit)
        self._ignore(unsupported)
        if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
            raise InputError("threshold must be a number from 0 to 1.")
        options = {"rerank": bool(rerank), "explain": bool(explain), "asked_at": reference_date}
        found: dict[str, dict[str, Any]] = {}
        for user_id in self._users(scope) if most else ():
            for version, hit in self._hits(user_id, query, scope.of(user_id), most, threshold or 0, options):
                scored = {"score": min(1.0, max(0.0, hit.score or 0))} | ({"score_details": hit.why} if explain else {})
                found.setdefault(version.id, version.item() | scored)
        return {"results": sorted(found.values(), key=lambda item: -item["score"])[:most]}

    def _hits(
        self, user_id: str, query: str, filters: dict[str, Any], most: int, least: float, options: dict[str, Any]
    ) -> Iterator[tuple[Version, Record]]:
        only = filters | {"OR": [{"kind": "fact"}, {WHOLE: True}]}
        hits = self.olvido.recall(query, user_id=user_id, k=2 * most + 10, filters=only, **options)
        versions = self._stored(user_id, Filter(filters), [hit.clauses[0].id for hit in hits])
        if least and versions:
            [asked], scale = self.olvido.engine.embedding([query]), self.olvido.engine.embedding.scale
            versions = [v for v in versions if scale(np.max([vector_of(c) @ asked for c in v.clauses])) >= least]
        # The same words in two scopes are one hit, and a memory in each.
        by_text: dict[str, list[Version]] = {}
        for version in versions:
            for text in {clause.statement for clause in version.clauses}:
                by_text.setdefault(text, []).append(version)
        by_clause = {clause.id: clause.statement for version in versions for clause in version.clauses}
        for hit in hits:
            yield from ((version, hit) for version in by_text.get(by_clause.get(hit.clauses[0].id, ""), ()))

    @as_theirs
    def get_all(
        self,
        /,
        *,
        filters: Mapping[str, Any] | None = None,
        top_k: int = 20,
        limit: int | None = None,
        show_expired: bool = False,
        **unsupported: Any,
    ) -> dict[str, Any]:
        """The current memories, under `results`.

        Args:
            filters: mem0's filters. They must name a `user_id`, an `agent_id` or a `run_id`.
            top_k: How many to return, at most.
            limit: mem0 1.x's name for `top_k`.
            show_expired: Also those whose `expiration_date` has passed.
            unsupported: The three ids, as mem0 1.x took them. Anything else is ignored, with one warning.
        """
        scope, most = _scope(filters, unsupported, show_expired), _most(top_k, limit)
        self._ignore(unsupported)
        found = (version for user in self._users(scope) for version in self._stored(user, Filter(scope.of(user))))
        return {"results": [version.item() for version in islice(found, most)]}

    def _versions(self, memory_id: str) -> list[Version]:
        first = self.olvido.get(memory_id)
        return [v for v in self._stored(first.user_id) if v.id == memory_id] if first else []

    def _existing(self, memory_id: str) -> list[Version]:
        if not (versions := self._versions(memory_id)):
            raise MemoryNotFoundError("There is no memory with that id: it was not found.")
        return versions

    @as_theirs
    def get(self, memory_id: str) -> dict[str, Any] | None:
        """A memory, or None if it is gone or superseded.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        if not (versions := self._versions(memory_id)):
            return None
        last, record = versions[-1], versions[-1].record
        own = Filter({"agent_id": record.agent_id, "session_id": record.session_id})
        if record.superseded_at and not any(v.nodes == last.nodes for v in self._stored(record.user_id, own)):
            return None
        return last.item() | {"created_at": versions[0].record.at.isoformat()}

    @as_theirs
    def update(
        self,
        /,
        memory_id: str,
        data: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        text: str | None = None,
        expiration_date: Any = ...,
        **unsupported: Any,
    ) -> dict[str, str]:
        """Change a memory. The old text stays as history, until the memory is deleted.

        Args:
            memory_id: The id that `add` or `search` gave.
            data: The new text.
            metadata: Values to add to its metadata, or to replace in it.
            text: Another name for `data`.
            expiration_date: Its new last day, or None for none. The default leaves it as it is.
            unsupported: Any other argument. It is ignored, with one warning.
        """
        self._ignore(unsupported)
        inputs.metadata(metadata)
        last = self._existing(memory_id)[-1]
        old, expiry = last.record, {} if expiration_date is ... else {EXPIRY: as_day(expiration_date)}
        merged = {**old.metadata, **(metadata or {}), **expiry, WHOLE: True, UPDATES: last.id}
        new = next((value for value in (data, text) if value is not None), old.text)
        scopes: dict[str, Any] = {"user_id": old.user_id, "session_id": old.session_id, "agent_id": old.agent_id}
        if last.nodes[0] != last.clauses[0].id:
            self.olvido.supersede(last.nodes[0], new, metadata=merged, infer=False, **scopes)
        else:
            with self.olvido.engine.views.together(old.user_id):
                [made] = self.olvido.add(new, metadata=merged, infer=False, **scopes)
                self.olvido.engine.write(old.user_id, partial(_retire, last.nodes, made.id))
        return {"message": "Memory updated successfully!"}

    @as_theirs
    def history(self, memory_id: str) -> list[dict[str, Any]]:
        """A memory's versions, oldest first. It is empty after a delete, which erases every version.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        records = [version.record for version in self._versions(memory_id)]
        return [
            {
                "id": record.id,
                "memory_id": memory_id,
                "old_memory": before.text if before else None,
                "new_memory": record.text,
                "event": "UPDATE" if before else "ADD",
                "created_at": records[0].at.isoformat(),
                "updated_at": record.at.isoformat() if before else None,
                "is_deleted": False,
                "actor_id": record.name,
                "role": record.role,
            }
            for before, record in zip([None, *records], records, strict=False)
        ]

    @as_theirs
    def delete(self, memory_id: str) -> dict[str, Any]:
        """Erase a memory with its history. Unlike mem0's, the reply has `receipts`.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        versions = self._existing(memory_id)
        ids = [node for version in versions for node in version.nodes]
        receipt = self.olvido.forget(user_id=versions[0].record.user_id, ids=ids)
        return {"message": "Memory deleted successfully!", "receipts": [receipt.to_dict()]}

    @as_theirs
    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> dict[str, Any]:
        """Erase the messages that have all the ids given, and the memories found in them. The reply has `receipts`.

        Args:
            user_id: Whose memory.
            agent_id: The agent that they belong to.
            run_id: The conversation.
        """
        given = dict(zip(("user_id", "agent_id", "session_id"), map(as_id, (user_id, agent_id, run_id)), strict=True))
        if not (scopes := {name: inputs.name(value, name) for name, value in given.items() if value is not None}):
            raise InputError("delete_all needs at least one of user_id, agent_id and run_id. reset() erases everyone.")
        receipts = []
        for owner in [scopes.pop("user_id")] if "user_id" in scopes else self.olvido.users():
            messages = (record for record in self.olvido.export(user_id=owner) if record.kind == "episode")
            ids = [r.id for r in messages if all(getattr(r, name) == value for name, value in scopes.items())]
            if not scopes or ids:
                receipts.append(self.olvido.forget(user_id=owner, ids=ids if scopes else None, everything=not scopes))
        return {"message": "Memories deleted successfully!", "receipts": [receipt.to_dict() for receipt in receipts]}

    @as_theirs
    def reset(self) -> None:
        """Forget every user of the store."""
        for owner in self.olvido.users():
            self.olvido.forget(user_id=owner, everything=True)


def _has_one_part(message: Any) -> bool:
    return isinstance(message, Mapping) and isinstance(message.get("content"), Mapping)


def _types(message: Any) -> Iterable[Any]:
    parts = message.get("content") if isinstance(message, Mapping) else None
    return (part.get("type") for part in parts if isinstance(part, Mapping)) if isinstance(parts, list) else ()


def _retire(clause_ids: list[str], record_id: str, view: View) -> None:
    """One scope's statements of a fact. `supersede` would end those of the other scopes too."""
    lineage, at = view.lineage, view.lineage.records[record_id].at
    current = (clause for clause in map(lineage.clauses.get, clause_ids) if clause and clause.until is None)
    ended = [c._replace(until=at, successor=lineage.counterpart(c, record_id).id, cause=Cause.CALLER) for c in current]
    view.apply(Change(clauses=ended))


class AsyncMemory(Threaded[Memory]):
    """As `Memory`, with calls to be awaited.

    Attributes:
        sync: The ordinary object.
    """

    def __init__(self, config: Any = None) -> None:
        self.sync = Memory(config)

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        """The same as `AsyncMemory(config_dict)`.

        Args:
            config_dict: mem0's configuration.
        """
        return cls(config_dict)

    add = threaded(Memory.add)
    search = threaded(Memory.search)
    get = threaded(Memory.get)
    get_all = threaded(Memory.get_all)
    update = threaded(Memory.update)
    history = threaded(Memory.history)
    delete = threaded(Memory.delete)
    delete_all = threaded(Memory.delete_all)
    reset = threaded(Memory.reset)
