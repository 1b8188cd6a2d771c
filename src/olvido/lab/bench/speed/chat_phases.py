"""What is timed on real conversation. Each function is a process of its own, which reads its call as JSON."""

import importlib
import json
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

from olvido.lab.bench.speed import growth
from olvido.lab.bench.speed.arms import ARMS, MODULES, K
from olvido.lab.bench.speed.corpus import ReadyVectors
from olvido.lab.bench.speed.phases import Figures, milliseconds, peak_mb, percentiles
from olvido.memory import Memory
from olvido.recall.embedders import MiniLM

MATTERS = ("my job", "my trips abroad", "my family", "my health", "what I spent money on")


def messages(file: str) -> list[dict[str, Any]]:
    return list(map(json.loads, Path(file).read_text(encoding="utf-8").splitlines()))


def _loaded() -> MiniLM:
    (embed := MiniLM())(["Loaded before anything is timed."])
    return embed


def embedder(file: str, questions: list[str]) -> Figures:
    """The limit for a store that embeds each message whole."""
    embed = _loaded()
    cpu = time.process_time()
    adds = milliseconds(partial(embed, [message["content"]]) for message in messages(file))
    found = {"adds_per_s": 1000 * len(adds) / sum(adds), "cpu_s": time.process_time() - cpu}
    return found | percentiles("recall", milliseconds(partial(embed, [question]) for question in questions))


def adding(arm: str, folder: str, file: str) -> Figures:
    with closing(ARMS[arm](Path(folder), _loaded())) as store:
        adds = milliseconds(partial(store.add, "u", message["content"], message["role"]) for message in messages(file))
    size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return {"adds_per_s": 1000 * len(adds) / sum(adds), "disk_mb": size / 1e6} | percentiles("add", adds)


def recalling(arm: str, folder: str, questions: list[str]) -> Figures:
    """`first_answer` is from opening the store, and has the loading of the embedder. `first_recall` has neither."""
    importlib.import_module(MODULES[arm])
    began = time.perf_counter()
    with closing(ARMS[arm](Path(folder), _loaded())) as store:
        [first] = milliseconds([partial(store.recall, "u", questions[0])])
        found = {"first_recall_ms": first, "first_answer_ms": 1000 * (time.perf_counter() - began)}
        warm = milliseconds(partial(store.recall, "u", question) for question in questions)
    return found | percentiles("recall", warm[len(warm) // 10 :]) | peak_mb()


def default_path(folder: str, file: str, questions: list[str]) -> Figures:
    """One history, a message at a time, with every reader on."""
    with Memory(Path(folder, "store")) as memory:
        memory.add("I live in a small flat.", user_id="warm")
        memory.forget(user_id="warm", about="my flat")
        said = messages(file)
        adds = milliseconds(
            partial(memory.add, {n: m[n] for n in ("role", "content")}, user_id="u", session_id=m["session_id"])
            for m in said
        )
        found = {"adds_per_s": 1000 * len(adds) / sum(adds)}
        for role in ("user", "assistant"):
            found |= percentiles(f"add_{role}", [ms for ms, m in zip(adds, said, strict=True) if m["role"] == role])
        calls: dict[str, Callable[..., object]] = {"recall": partial(memory.recall, k=K), "context": memory.context}
        for name, call in calls.items():
            found |= percentiles(name, milliseconds(partial(call, question, user_id="u") for question in questions))
        for name, dry_run in (("plan", True), ("forget", False)):
            forget: Any = partial(memory.forget, user_id="u", dry_run=dry_run)
            found |= percentiles(name, milliseconds(partial(forget, about=matter) for matter in MATTERS))
    return found | peak_mb()


def _copies(file: str, folder: str, megabytes: float) -> Path:
    """The same conversations again and again, as new sessions."""
    said, size = messages(file), 0
    with (path := Path(folder, "large.jsonl")).open("w", encoding="utf-8") as out:
        for message in (m | {"session_id": f"{n} {m['session_id']}"} for n in count() for m in said):
            if (size := size + out.write(json.dumps(message) + "\n")) >= megabytes * 1e6:
                break
    return path


def large_import(folder: str, file: str, megabytes: float) -> Figures:
    """With ready-made vectors, since embedding is linear by its nature and would hide what is not."""
    path = _copies(file, folder, megabytes)
    with Memory(store := Path(folder, "store"), embedder=ReadyVectors()) as memory:
        cpu, wall = time.process_time(), time.perf_counter()
        memory.import_file(path, user_id="u")
        found = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
    return found | {"disk_times_file": (store / "olvido.db").stat().st_size / path.stat().st_size} | peak_mb()


def neighbour(folder: str, file: str, questions: list[str], megabytes: float) -> Figures:
    """One user recalls and adds ten times a second, in a thread of the process that does another's long jobs."""
    path, found = _copies(file, folder, megabytes), Figures()
    with Memory(Path(folder, "store")) as memory:
        memory.add([{n: m[n] for n in ("role", "content")} for m in messages(file)[:200]], user_id="other", infer=False)
        memory.forget(user_id="other", about="my flat")
        for question in questions[:10]:
            memory.recall(question, user_id="other")
        jobs: dict[str, Callable[[], object]] = {
            "idle": partial(time.sleep, 3),
            "import": partial(memory.import_file, path, user_id="u", read_later=True),
            "plan": partial(memory.forget, user_id="u", about=MATTERS[0], dry_run=True),
            "forget": partial(memory.forget, user_id="u", about=MATTERS[0]),
            "forget_all": partial(memory.forget, user_id="u", everything=True),
        }
        for name, job in jobs.items():
            recalls, adds, began = list[float](), list[float](), time.perf_counter()
            (working := threading.Thread(target=job)).start()
            for question in cycle(questions):
                recalls += milliseconds([partial(memory.recall, question, user_id="other")])
                adds += milliseconds([partial(memory.add, question, user_id="other", infer=False)])
                working.join(0.1)
                if not working.is_alive():
                    break
            found[f"{name} job_s"] = time.perf_counter() - began
            for verb, times in (("recall", recalls), ("add", adds)):
                found |= percentiles(f"{name} {verb}", times) | {f"{name} {verb}_most_ms": max(times)}
    return found


def grown(folder: str, file: str, name: str, size: int) -> Figures:
    with Memory(Path(folder, "store"), embedder=ReadyVectors()) as memory:
        return growth.CASES[name][0](memory, size, messages(file))


if __name__ == "__main__":
    name, *given = json.loads(sys.stdin.read())
    print("\n" + json.dumps(globals()[name](*given)))
