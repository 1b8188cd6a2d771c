"""mem0 2.x's `Memory`. Change `from mem0 import Memory` to `from olvido.compat.mem0 import Memory`.

A memory is a fact, or with `infer=False` a whole message. It is kept in the user's own words, and no LLM is called.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.expiry import as_if_expired
from olvido.memory import facade
from olvido.memory.asynchronous import Threaded, threaded
from olvido.recall.present import as_record
from olvido.records import Record

# In metadata: that a message is one memory, and the id of the memory that it is an update of.
_WHOLE, _UPDATES = "_whole", "_updates"
_SCOPES = {"agent_id": "agent_id", "run_id": "session_id"}


def _refuse(call: str, arguments: Mapping[str, Any]) -> None:
    if given := sorted(name for name, value in arguments.items() if value is not None and value is not False):
        hint = " Pass ids in filters={...}." if {"user_id", *_SCOPES} & set(given) else ""
        raise InputError(f"Olvido's mem0 interface does not support {', '.join(given)} in {call}.{hint}")


def _id(record: Record) -> str:
    return str(record.metadata.get(_UPDATES) or record.id)


def _item(record: Record) -> dict[str, Any]:
    scopes = {theirs: value for theirs, ours in _SCOPES.items() if (value := getattr(record, ours))}
    return {
        "id": _id(record),
        "memory": record.text,
        "hash": None,
        "metadata": {name: value for name, value in record.metadata.items() if name not in (_WHOLE, _UPDATES)} or None,
        "created_at": record.at.isoformat(),
        "updated_at": record.at.isoformat() if record.metadata.get(_UPDATES) else None,
        **({} if record.user_id.startswith(("agent_id:", "run_id:")) else {"user_id": record.user_id}),
        **scopes,
    }


def _meets(record: Record, conditions: Mapping[str, list[Any]]) -> bool:
    fields = {**record.metadata, **_item(record)}
    return all(fields.get(name) in wanted for name, wanted in conditions.items())


def _conditions(filters: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """The values that each field may have."""
    if not isinstance(filters, Mapping) or not any(filters.get(name) for name in ("user_id", *_SCOPES)):
        raise InputError("filters must name at least one of user_id, agent_id and run_id.")
    found = {}
    for name, wanted in filters.items():
        if isinstance(wanted, Mapping) and wanted.keys() in ({"eq"}, {"in"}):
            wanted = [wanted["eq"]] if "eq" in wanted else list(wanted["in"])
        if name in ("AND", "OR", "NOT") or isinstance(wanted, Mapping) or wanted == "*":
            raise InputError("Olvido's mem0 interface supports filters by equality, eq and in, and no other operator.")
        if wanted is not None:
            found[name] = wanted if isinstance(wanted, list) else [wanted]
    return found


class Memory:
    """mem0's interface to the store that `OLVIDO_STORE` names, or else to `olvido-data`.

    Args:
        config: It must be None: a mem0 config raises `InputError`.

    Attributes:
        olvido: The `olvido.Memory` under it, for whatever mem0 has no call for.
    """

    def __init__(self, config: Any = None) -> None:
        _refuse("Memory()", {"config": config})
        self.olvido = facade.Memory()

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        """The same as `Memory()`.

        Args:
            config_dict: It may have a `version`. Any other setting raises `InputError`.
        """
        _refuse("from_config", {name: value for name, value in config_dict.items() if name != "version"})
        return cls()

    def close(self) -> None:
        """Close the store."""
        self.olvido.close()

    def _memories(self, user_id: str) -> list[Record]:
        """Superseded ones too."""
        with self.olvido.engine.reading(inputs.user(user_id)) as stored:
            view, now = as_if_expired(stored), inputs.now()
            records = [as_record(view, id) for id in view.lineage.records if not view.lineage.has_expired(id, now)]
        return [record for record in records if record.kind == "fact" or _WHOLE in record.metadata]

    def _users(self, conditions: Mapping[str, list[Any]]) -> list[str]:
        return conditions.get("user_id") or self.olvido.users()

    def _matching(self, conditions: Mapping[str, list[Any]]) -> Iterator[Record]:
        for user_id in self._users(conditions):
            for record in self._memories(user_id):
                if _meets(record, conditions) and not (record.superseded_at and self._is_stale(record, conditions)):
                    yield record

    def _is_stale(self, record: Record, conditions: Mapping[str, list[Any]]) -> bool:
        """What the conditions cannot see does not supersede within them."""
        with self.olvido.engine.reading(record.user_id) as view:
            clauses = filter(None, (view.lineage.clauses.get(clause.id) for clause in record.clauses))
            ends = (
                view.lineage.end_within(c, lambda new: _meets(as_record(view, new.id), conditions)) for c in clauses
            )
            return None not in ends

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
        **unsupported: Any,
    ) -> dict[str, Any]:
        """Store messages. Returns the new memories under `results`. Give at least one of the three ids.

        Args:
            messages: A string, or OpenAI-style messages. System messages are left out.
            user_id: Whose memory.
            agent_id: The agent that they belong to.
            run_id: The conversation, which Olvido calls a session.
            metadata: JSON values of your own, to filter by.
            infer: Whether each fact is a memory. With False, each whole message is one.
            unsupported: Any other argument of mem0's. Setting one raises `InputError`.
        """
        _refuse("add", unsupported)
        if not (user_id or agent_id or run_id):
            raise InputError("add needs at least one of user_id, agent_id and run_id.")
        owner = user_id or (f"agent_id:{agent_id}" if agent_id else f"run_id:{run_id}")
        turns = [{"role": r, "content": text, "name": n} for r, text, n in inputs.messages(messages) if r != "system"]
        if not turns:
            return {"results": []}
        marked = metadata if infer else {**(metadata or {}), _WHOLE: True}
        added: list[Record] = self.olvido.add(
            turns, user_id=owner, agent_id=agent_id, session_id=run_id, metadata=marked, infer=infer
        )
        if infer:
            made = (fact for record in added for _, fact in self.olvido.lineage(record, user_id=owner).derived)
            added = [fact for fact in made if fact.kind == "fact" and len(fact.sources) == 1]
        return {"results": [{"id": record.id, "memory": record.text, "event": "ADD"} for record in added]}

    def search(
        self,
        /,
        query: str,
        *,
        top_k: int = 20,
        filters: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        **unsupported: Any,
    ) -> dict[str, Any]:
        """The memories that best match, under `results`, each with a `score`.

        Args:
            query: A question, or any text.
            top_k: How many to return, at most.
            filters: The values that fields must have. It must name a `user_id`, an `agent_id` or a `run_id`.
            threshold: The lowest score to return.
            unsupported: Any other argument of mem0's. Setting one raises `InputError`.
        """
        _refuse("search", unsupported)
        conditions, top_k = _conditions(filters), inputs.count(top_k, "top_k")
        ours = {_SCOPES.get(name, name): wanted for name, wanted in conditions.items() if name != "user_id"}
        best: dict[str, dict[str, Any]] = {}
        for user_id in self._users(conditions):
            for only in ({"kind": "fact"}, {_WHOLE: True}):
                for hit in self.olvido.recall(query, user_id=user_id, k=top_k, filters=ours | only):
                    whole = (
                        self.olvido.get(hit.sources[0], user_id=user_id) if hit.kind != "fact" and hit.sources else hit
                    )
                    if whole and (hit.score or 0) >= (-1 if threshold is None else threshold):
                        best.setdefault(_id(whole), _item(whole) | {"score": min(1.0, hit.score or 0)})
        return {"results": sorted(best.values(), key=lambda item: -item["score"])[:top_k]}

    def get_all(
        self, /, *, filters: Mapping[str, Any] | None = None, top_k: int = 20, **unsupported: Any
    ) -> dict[str, Any]:
        """The current memories, under `results`.

        Args:
            filters: The values that fields must have. It must name a `user_id`, an `agent_id` or a `run_id`.
            top_k: How many to return, at most.
            unsupported: Any other argument of mem0's. Setting one raises `InputError`.
        """
        _refuse("get_all", unsupported)
        return {"results": list(map(_item, self._matching(_conditions(filters))))[: inputs.count(top_k, "top_k")]}

    def _versions(self, memory_id: str) -> list[Record]:
        first = self.olvido.get(memory_id)
        later = [r for r in self._memories(first.user_id) if r.metadata.get(_UPDATES) == memory_id] if first else []
        return [first, *later] if first else []

    def _current(self, memory_id: str) -> Record:
        if not (versions := self._versions(memory_id)):
            raise InputError("There is no memory with that id.")
        return versions[-1]

    def get(self, memory_id: str) -> dict[str, Any] | None:
        """A memory, or None if it is gone or superseded.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        versions = self._versions(memory_id)
        if not versions or versions[-1].superseded_at:
            return None
        return _item(versions[-1]) | {"created_at": versions[0].at.isoformat()}

    def update(
        self,
        /,
        memory_id: str,
        data: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        text: str | None = None,
        **unsupported: Any,
    ) -> dict[str, str]:
        """Change a memory. The old text stays as history, until the memory is deleted.

        Args:
            memory_id: The id that `add` or `search` gave.
            data: The new text.
            metadata: Values to add to its metadata, or to replace in it.
            text: Another name for `data`.
            unsupported: Any other argument of mem0's. Setting one raises `InputError`.
        """
        _refuse("update", unsupported)
        old = self._current(memory_id)
        merged = {**old.metadata, **(metadata or {}), _WHOLE: True, _UPDATES: memory_id}
        new = next((value for value in (data, text) if value is not None), old.text)
        self.olvido.supersede(
            old,
            new,
            user_id=old.user_id,
            session_id=old.session_id,
            agent_id=old.agent_id,
            metadata=merged,
            infer=False,
        )
        return {"message": "Memory updated successfully!"}

    def history(self, memory_id: str) -> list[dict[str, Any]]:
        """A memory's versions, oldest first. It is empty after a delete, which erases every version.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        versions = self._versions(memory_id)
        return [
            {
                "id": record.id,
                "memory_id": memory_id,
                "old_memory": before.text if before else None,
                "new_memory": record.text,
                "event": "UPDATE" if before else "ADD",
                "created_at": versions[0].at.isoformat(),
                "updated_at": record.at.isoformat() if before else None,
                "is_deleted": False,
            }
            for before, record in zip([None, *versions], versions, strict=False)
        ]

    def delete(self, memory_id: str) -> dict[str, Any]:
        """Erase a memory with its history. Unlike mem0's, the reply has `receipts`.

        Args:
            memory_id: The id that `add` or `search` gave.
        """
        owner = self._current(memory_id).user_id
        receipt = self.olvido.forget(user_id=owner, ids=[record.id for record in self._versions(memory_id)])
        return {"message": "Memory deleted successfully!", "receipts": [receipt.to_dict()]}

    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> dict[str, Any]:
        """Erase the messages that have all the ids given, and the memories found in them. The reply has `receipts`.

        Args:
            user_id: Whose memory.
            agent_id: The agent that they belong to.
            run_id: The conversation.
        """
        conditions = _conditions({"user_id": user_id, "agent_id": agent_id, "run_id": run_id})
        scopes = {ours: conditions[theirs][0] for theirs, ours in _SCOPES.items() if theirs in conditions}
        receipts = []
        for owner in self._users(conditions):
            messages = (record for record in self.olvido.export(user_id=owner) if record.kind == "episode")
            ids = [r.id for r in messages if all(getattr(r, name) == value for name, value in scopes.items())]
            if not scopes or ids:
                receipts.append(self.olvido.forget(user_id=owner, ids=ids if scopes else None, everything=not scopes))
        return {"message": "Memories deleted successfully!", "receipts": [receipt.to_dict() for receipt in receipts]}

    def reset(self) -> None:
        """Forget every user of the store."""
        for owner in self.olvido.users():
            self.olvido.forget(user_id=owner, everything=True)


class AsyncMemory(Threaded[Memory]):
    """As `Memory`, with calls to be awaited.

    Attributes:
        sync: The ordinary object.
    """

    def __init__(self, config: Any = None) -> None:
        self.sync = Memory(config)

    add = threaded(Memory.add)
    search = threaded(Memory.search)
    get = threaded(Memory.get)
    get_all = threaded(Memory.get_all)
    update = threaded(Memory.update)
    history = threaded(Memory.history)
    delete = threaded(Memory.delete)
    delete_all = threaded(Memory.delete_all)
    reset = threaded(Memory.reset)
