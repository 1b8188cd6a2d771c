"""Things that could cost the square of their size. Each is measured at one size, and at ten times that."""

import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench.speed.phases import Figures, milliseconds
from olvido.language.readers.rules import RuleReader
from olvido.memory import Memory
from olvido.proof import log

Messages = list[dict[str, Any]]


def _middle(calls: Iterable[Callable[[], object]]) -> float:
    return median(milliseconds(calls))


def _fill(memory: Memory, texts: Iterable[str]) -> None:
    memory.add([{"role": "user", "content": text} for text in texts], user_id="u", infer=False)


def _disk_mb(memory: Memory) -> float:
    memory.engine.store.purge()
    return sum(path.stat().st_size for path in Path(memory.engine.store.folder or "").glob("olvido.db*")) / 1e6


def sentences(memory: Memory, size: int, said: Messages) -> Figures:
    def add() -> None:
        with suppress(InputError):
            memory.add("a. " * size, user_id="u")

    return {"ms": _middle([add] * 3), "disk_mb": _disk_mb(memory)}


def name_in_chinese(memory: Memory, size: int, said: Messages) -> Figures:
    draw, common = (
        random.Random(0),
        "我们今天明昨去了在家公司学校医院朋友吃饭工作喜欢电影北京上海觉得很好累想买新的手机",
    )
    _fill(memory, ("".join(draw.choices(common, k=24)) + "。" for _ in range(size)))
    memory.forget(user_id="nobody", about="anything", dry_run=True)
    return {"ms": _middle([partial(memory.forget, user_id="u", about="Anna Keller", dry_run=True)] * 3)}


def dashes(memory: Memory, size: int, said: Messages) -> Figures:
    _fill(memory, ["id1" + "-" * size + "x", *(f"Write to kim{n}@example.org." for n in range(4))])
    return {
        "ms": median(milliseconds(partial(memory.forget, user_id="u", about=f"kim{n}@example.org") for n in range(4)))
    }


def thread(memory: Memory, size: int, said: Messages) -> Figures:
    from langgraph.graph import START, MessagesState, StateGraph

    from olvido.integrations.langgraph import OlvidoSaver

    texts = cycle(message["content"][:170] for message in said)
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("assistant", next(texts))]})
    graph: Any = builder.add_edge(START, "reply").compile(OlvidoSaver(memory, user_id="u"))
    for _ in range(size):
        graph.invoke({"messages": [("user", next(texts))]}, {"configurable": {"thread_id": "t"}})
    _fill(memory, ["I keep bees."])

    def cold() -> None:
        memory.engine.views.clear()
        memory.recall("bees", user_id="u")

    return {"ms": _middle([cold] * 5), "disk_mb": _disk_mb(memory)}


def resent(memory: Memory, size: int, said: Messages) -> Figures:
    from olvido.memory.chats.history import Conversation

    history = [
        {"role": m["role"], "content": f"{m['content'][:300]} {n}"} for n, m in enumerate(islice(cycle(said), size))
    ]
    history[0]["content"] = "I am allergic to penicillin."
    # The trained reader would take minutes over turns that are not timed.
    reader, memory.engine.reader = memory.engine.reader, RuleReader()
    Conversation(memory.engine, "u", "s").take(history)
    memory.engine.reader = reader
    memory.add("I live in a small flat.", user_id="warm")
    memory.forget(user_id="u", about="penicillin", match="literal")

    def turn() -> None:
        history.append({"role": "user", "content": f"And what about number {len(history)}?"})
        Conversation(memory.engine, "u", "s").take(history)

    first, *later = milliseconds([turn] * 10)
    return {"ms": median(later), "first_turn_ms": first}


def job(memory: Memory, size: int, said: Messages) -> Figures:
    """What the server does to find a job."""
    receipts = memory.forget_many([{"user_id": f"u{n}", "everything": True} for n in range(size)], scan=False)
    store = memory.engine.store
    return {"ms": _middle([lambda: (store.jobs(), list(log.receipts(store, None, receipts[size // 2].job_id)))] * 200)}


def keys(memory: Memory, size: int, said: Messages) -> Figures:
    _fill(memory, (f"Note number {n} is filed." for n in range(size)))
    memory.recall("note", user_id="u")
    add = partial(memory.add, user_id="u", infer=False)
    found = {"ms": _middle(partial(add, f"Locker {n % 40} has code {n}.", key=f"k{n % 40}") for n in range(120))}
    found["history_ms"] = _middle([partial(memory.history, key="k1", user_id="u")] * 200)
    id = memory.history(key="k1", user_id="u")[0].id
    return found | {"history_by_id_ms": _middle([partial(memory.history, id, user_id="u")] * 200)}


CASES: dict[str, tuple[Callable[[Memory, int, Messages], Figures], int]] = {
    "one message of so many sentences": (sentences, 33_333),
    "a plan for a Latin name, over Chinese messages": (name_in_chinese, 2000),
    "a forget, beside a run of dashes": (dashes, 32_000),
    "a cold recall, beside a thread of so many turns": (thread, 20),
    "a turn with so many resent messages, after a forget": (resent, 200),
    "polling a job, among receipts": (job, 300),
    "an add with a key, among messages": (keys, 2000),
}
"""Each with its smaller size."""
