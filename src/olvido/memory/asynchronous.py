"""The same verbs, to be awaited. Each call runs on a worker thread, so the event loop is never held up."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from olvido.memory import Memory

Plain = TypeVar("Plain")
P = ParamSpec("P")
R = TypeVar("R")


class Threaded(Generic[Plain]):
    """`sync` is the ordinary object. A call that is cancelled still runs to its end."""

    sync: Plain

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the ordinary object. Leaving an `async with` block does so too."""
        closable: Any = self.sync
        await asyncio.to_thread(closable.close)


def threaded(method: Callable[Concatenate[Plain, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(method, self.sync, *args, **kwargs)

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


class AsyncMemory(Threaded[Memory]):
    """As `Memory`, with calls to be awaited. `store` may also be a `Memory` that is open.

    Each call runs on a worker thread. One that is cancelled still runs to its end.

    Attributes:
        sync: The ordinary `Memory`.
    """

    def __init__(self, store: Any = None, **options: Any) -> None:
        self.sync = store if isinstance(store, Memory) and not options else Memory(store, **options)

    add = threaded(Memory.add)
    derive = threaded(Memory.derive)
    supersede = threaded(Memory.supersede)
    restore = threaded(Memory.restore)
    doubts = threaded(Memory.doubts)
    confirm = threaded(Memory.confirm)
    reject = threaded(Memory.reject)
    read = threaded(Memory.read)
    get = threaded(Memory.get)
    recall = threaded(Memory.recall)
    context = threaded(Memory.context)
    profile = threaded(Memory.profile)
    history = threaded(Memory.history)
    lineage = threaded(Memory.lineage)
    screen = threaded(Memory.screen)
    transcript = threaded(Memory.transcript)
    export = threaded(Memory.export)
    export_file = threaded(Memory.export_file)
    import_file = threaded(Memory.import_file)
    users = threaded(Memory.users)
    hold = threaded(Memory.hold)
    drop_fingerprints = threaded(Memory.drop_fingerprints)
    consolidate = threaded(Memory.consolidate)
    rewind = threaded(Memory.rewind)
    expire = threaded(Memory.expire)
    forget_many = threaded(Memory.forget_many)
    backup = threaded(Memory.backup)
    resume = threaded(Memory.resume)
    receipts = threaded(Memory.receipts)
    verify = threaded(Memory.verify)
    checkpoint = threaded(Memory.checkpoint)
    prove = threaded(Memory.prove)
    restrict = threaded(Memory.restrict)
    access_export = threaded(Memory.access_export)
    scan = threaded(Memory.scan)

    async def forget(self, **arguments: Any) -> Any:
        """As `Memory.forget`."""
        return await asyncio.to_thread(lambda: self.sync.forget(**arguments))

    async def transaction(self, work: Callable[[Any], R], *, user_id: str) -> R:
        """Run `work(branch)` in a transaction, which commits if it returns and aborts if it raises.

        Args:
            work: A plain function of a `Branch`. What it returns is returned.
            user_id: Whose memory.
        """

        def run() -> R:
            with self.sync.transaction(user_id=user_id) as branch:
                return work(branch)

        return await asyncio.to_thread(run)
