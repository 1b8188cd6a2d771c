"""A checkpointer whose checkpoints are nodes of their user's lineage, so that a forget reaches what they quote."""

import asyncio
import builtins
import itertools
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.integrations.langgraph.history import History
from olvido.integrations.langgraph.lists import shortened, whole
from olvido.integrations.langgraph.runs import users_of
from olvido.integrations.langgraph.trees import from_tree, to_tree
from olvido.lineage.threads import states_by_thread
from olvido.lineage.views import View
from olvido.memory import Memory
from olvido.memory.threads import ANOTHERS, Threads, states_of
from olvido.store.rows import Artifact, Change

_INPUT = "__start__"
_BOOKKEEPING = ("source", "step", "parents", "user_id", "thread_id", "run_id")


def _config(thread: str, space: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": space, "checkpoint_id": checkpoint_id}}


def _place(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


class OlvidoSaver(BaseCheckpointSaver[str]):
    """A LangGraph checkpointer. A forget takes what it erases out of every checkpoint, past ones too.

    Args:
        memory: Where the checkpoints are kept.
        user_id: Whom a thread belongs to, if its first run has no `user_id` in its `configurable` or its context.
    """

    def __init__(self, memory: Memory, *, user_id: str | None = None) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The first argument of OlvidoSaver must be a Memory.")
        super().__init__()
        self.memory, self._default_user, self._threads = memory, user_id, Threads(memory.engine)

    def _owner(self, config: RunnableConfig) -> str | None:
        owner, named = self._threads.owner(_place(config)[0]), users_of(config)
        by_default = owner == self._default_user and not config["configurable"].get("user_id")
        if owner is not None and named and owner not in named and not by_default:
            raise InputError(ANOTHERS)
        return owner

    def _pack(self, value: Any) -> dict[str, Any]:
        return to_tree(self.serde.dumps_typed(value))

    def _unpack(self, tree: dict[str, Any]) -> Any:
        return self.serde.loads_typed(from_tree(tree))

    def _save(self, config: RunnableConfig, states: builtins.list[Artifact], said_afresh: Any = None) -> None:
        (thread, space), store = _place(config), self.memory.engine.store
        with self._threads.writing(thread, self._user(config)) as view:
            if not store.blocked([self._threads.id(thread, "checkpoint", space, get_checkpoint_id(config))]):
                return self._threads.keep(view, thread, self._as_additions(view, config, states), said_afresh)
            # Blocked in turn, so that the run's next checkpoint, which follows this one, is refused too.
            store.block([state.id for state in states if state.info["part"] == "checkpoint"])
        raise ForgottenError("This thread was forgotten while it ran, so nothing was saved. Start it afresh.")

    def _as_additions(
        self, view: View, config: RunnableConfig, states: builtins.list[Artifact]
    ) -> builtins.list[Artifact]:
        (thread, space), stored = _place(config), view.lineage.artifacts
        parent = stored.get(self._threads.id(thread, "checkpoint", space, get_checkpoint_id(config)))
        values = {state.info["channel"] for state in states if state.info["part"] == "value"}
        versions = self._unpack(parent.info["frame"])[0]["channel_versions"] if parent and values else {}
        before = {
            name: stored.get(self._threads.id(thread, "value", space, name, versions.get(name))) for name in values
        }
        return [shortened(stored, s, before[s.info["channel"]]) if s.info["part"] == "value" else s for s in states]

    def _user(self, config: RunnableConfig) -> str:
        user_id = self._owner(config) or next(iter(users_of(config)), self._default_user)
        if user_id is None:
            raise InputError(
                "Say whose thread this is: user_id in the run's configurable or context, or OlvidoSaver(user_id=...)."
            )
        return inputs.user(str(user_id))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (thread, space), values = _place(config), checkpoint["channel_values"]
        described = dict(get_serializable_checkpoint_metadata(config, metadata))
        frame = {**checkpoint, "channel_values": {}}, {k: described.pop(k) for k in _BOOKKEEPING if k in described}
        states = [
            self._threads.state(
                thread, "value", space, channel, version, content=self._pack(values[channel]), channel=channel
            )
            for channel, version in new_versions.items()
            if channel in values
        ]
        fields = {
            "space": space,
            "id": checkpoint["id"],
            "parent": get_checkpoint_id(config),
            "frame": self._pack(frame),
        }
        states.append(
            self._threads.state(thread, "checkpoint", space, checkpoint["id"], content=self._pack(described), **fields)
        )
        given = values.get(_INPUT) if metadata.get("source") == "input" and not space else None
        if isinstance(given, dict) and isinstance(given.get("messages"), builtins.list):
            given = given | {"messages": given["messages"][-1:]}
        self._save(config, states, self._pack(given))
        return _config(thread, space, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        (thread, space), states = _place(config), []
        for number, (channel, value) in enumerate(writes):
            at = {
                "space": space,
                "id": get_checkpoint_id(config),
                "task": task_id,
                "index": WRITES_IDX_MAP.get(channel, number),
            }
            states.append(
                self._threads.state(
                    thread, "write", *at.values(), content=self._pack(value), channel=channel, path=task_path, **at
                )
            )
        self._save(config, states)

    def _tuple(self, view: View, info: dict[str, Any]) -> CheckpointTuple:
        thread, space = info["thread"], info["space"]
        checkpoint, bookkeeping = self._unpack(info["frame"])
        for channel, version in checkpoint["channel_versions"].items():
            if value := view.lineage.artifacts.get(self._threads.id(thread, "value", space, channel, version)):
                checkpoint["channel_values"][channel] = self._unpack(whole(view.lineage.artifacts, value))
        writes = [w for w in _parts(view, "write", thread) if (w["space"], w["id"]) == (space, info["id"])]
        writes.sort(key=lambda write: (write["path"], write["task"], write["index"]))
        return CheckpointTuple(
            _config(thread, space, info["id"]),
            checkpoint,
            bookkeeping | self._unpack(info["content"]),
            _config(thread, space, info["parent"]) if info["parent"] else None,
            [(write["task"], write["channel"], self._unpack(write["content"])) for write in writes],
        )

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return next(self.list({"configurable": {"checkpoint_ns": "", **config["configurable"]}}, limit=1), None)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = (config or {}).get("configurable", {})
        thread = _place(config)[0] if config and "thread_id" in wanted else None
        owners = [self._owner(config)] if config and thread is not None else self.memory.users()
        found: builtins.list[CheckpointTuple] = []
        for owner in (owner for owner in owners if owner is not None):
            with self.memory.engine.reading(owner) as view:
                infos = (
                    info
                    for info in sorted(_parts(view, "checkpoint", thread), key=lambda info: info["id"], reverse=True)
                    if wanted.get("checkpoint_ns") in (None, info["space"])
                    and wanted.get("checkpoint_id") in (None, "", info["id"])
                    if before is None or info["id"] < (get_checkpoint_id(before) or "~")
                )
                tuples = (self._tuple(view, info) for info in infos)
                matching = (
                    t for t in tuples if all(t.metadata.get(name) == value for name, value in (filter or {}).items())
                )
                found += itertools.islice(matching, limit)
        return iter(sorted(found, key=lambda t: t.checkpoint["id"], reverse=True)[:limit])

    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread from the store's files. `forget(session_id=thread_id)` does the same, with a receipt.

        Args:
            thread_id: The thread whose checkpoints go.
        """
        self._threads.delete(str(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread, with all its past. The copy is the same user's, and a forget reaches both.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: A new thread.
        """
        source, target = str(source_thread_id), str(target_thread_id)
        if (owner := self._threads.owner(source)) is not None:
            with self._threads.writing(target, owner) as view:
                states = self._history(view, source).copied(target)
                if states_of(view, target) or self.memory.engine.store.blocked([state.id for state in states]):
                    raise InputError("The target thread is in use, or was forgotten. Copy to a new thread_id.")
                view.apply(Change(artifacts=states))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Remove old checkpoints from the store's files, with no receipt.

        Args:
            thread_ids: The threads to prune.
            strategy: `keep_latest` keeps each namespace's last checkpoint, with the ancestors that a `DeltaChannel`
                needs. `delete` removes the threads whole.
        """
        if strategy not in ("keep_latest", "delete"):
            raise InputError('strategy must be "keep_latest" or "delete".')
        for thread in map(str, thread_ids):
            if strategy == "delete":
                self._threads.delete(thread)
            elif (owner := self._threads.owner(thread)) is not None:
                with self._threads.removing(thread, owner) as view:
                    history = self._history(view, thread)
                    view.apply(history.keeping(history.latest()))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Remove the checkpoints of some runs, with no receipt. It looks through every user's threads.

        Args:
            run_ids: The runs, as the checkpoints' metadata names them.
        """
        wanted = set(map(str, run_ids))

        def others(history: History) -> set[str]:
            return {id for id, saved in history.checkpoints.items() if str(saved.metadata.get("run_id")) not in wanted}

        for owner in self.memory.users() if wanted else ():
            with self.memory.engine.reading(owner) as view:
                histories = (self._history(view, thread) for thread in states_by_thread(view.lineage))
                threads = [each.thread for each in histories if len(others(each)) < len(each.checkpoints)]
            for thread in threads:
                with self._threads.removing(thread, owner) as view:
                    history = self._history(view, thread)
                    view.apply(history.keeping(others(history)))

    def _history(self, view: View, thread: str) -> History:
        return History(self._threads, view, thread, self._unpack)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """A channel's next version. It has a random part, so that two branches of a thread never share one.

        Args:
            current: The present version, if there is one.
            channel: LangGraph passes it, and it is not used.
        """
        return f"{int(str(current or 0).partition('.')[0]) + 1:012}.{secrets.token_hex(6)}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(lambda: self.list(config, filter=filter, before=before, limit=limit)):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)


def _parts(view: View, part: str, thread: str | None) -> list[dict[str, Any]]:
    return [state.info for state in states_of(view, thread, part)]
