"""What is timed. Each phase is a process of its own, which is given its call on standard input."""

import importlib
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from olvido.lab.bench.speed import lineages
from olvido.lab.bench.speed.arms import ARMS, MODULES, Arm, K, Olvido
from olvido.lab.bench.speed.corpus import Corpus, ReadyVectors, nearest

Figures = dict[str, float]
ACTIVE_USERS = 20
_READ = """
import sys, time
began, buffer, size = time.perf_counter(), bytearray(2**19), 0
for name in sys.argv[1:]:
    with open(name, "rb", buffering=0) as file:
        while count := file.readinto(buffer):
            size += count
print(size / 1e6 / (time.perf_counter() - began))
"""


def name_of(user: int) -> str:
    return f"user{user:05}"


def milliseconds(calls: Iterable[Callable[[], object]]) -> list[float]:
    times = []
    for call in calls:
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return times


def percentiles(name: str, times: list[float]) -> Figures:
    return {f"{name}_ms": float(np.median(times)), f"{name}_p99_ms": float(np.percentile(times, 99))}


def peak_mb() -> Figures:
    """Linux's own mark. `getrusage` would report the parent's if that were higher."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    marks = [int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith("VmHWM")]
    return {"peak_mb": marks[0]} if marks else {}


@dataclass(frozen=True, slots=True)
class Phase:
    """`calls` is how many recalls are timed. Four times as many adds are, and a tenth of those are deleted."""

    arm: str
    folder: Path
    corpus: Corpus
    calls: int
    turn: int

    def _open(self) -> Arm:
        return ARMS[self.arm](self.folder, ReadyVectors())

    @property
    def _fresh(self) -> int:
        """The number of the first record that no earlier phase has used."""
        return self.corpus.each + 4 * self.calls * self.turn

    @property
    def _active(self) -> range:
        return range(min(ACTIVE_USERS, self.corpus.users))

    def load(self) -> Figures:
        with closing(self._open()) as arm:
            times = milliseconds(partial(arm.load, name_of(user), texts) for user, texts in self.corpus.chunks())
        # Or the next phase's commits would wait behind this one's unwritten pages.
        os.sync()
        size = sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())
        return {"load_per_s": 1000 * self.corpus.records / sum(times), "disk_mb": size / 1e6}

    def first(self) -> Figures:
        """In a new process, with the imports done and the files in the operating system's cache."""
        importlib.import_module(MODULES[self.arm])
        [query], embed = self.corpus.queries(0, 1), ReadyVectors()
        began = time.perf_counter()
        with closing(ARMS[self.arm](self.folder, embed)) as arm:
            opening = 1000 * (time.perf_counter() - began)
            return {"open_ms": opening, "first_recall_ms": milliseconds([lambda: arm.recall(name_of(0), query)])[0]}

    def _warm_up(self, arm: Arm) -> list[float]:
        """For each active user, the slowest of a few recalls. Olvido indexes a user's keywords during one of them."""
        queries = self.corpus.queries(-1, 8)
        return [max(milliseconds(partial(arm.recall, name_of(u), query) for query in queries)) for u in self._active]

    def recall(self) -> Figures:
        """Cold is each user's first recall."""
        queries = {user: self.corpus.queries(user, max(1, self.calls // len(self._active))) for user in self._active}
        everyone, query = [*range(len(self._active), self.corpus.users), *self._active], queries[0][0]
        with closing(self._open()) as arm:
            cold = milliseconds(partial(arm.recall, name_of(user), query) for user in everyone)
            warming = float(np.median(self._warm_up(arm)))
            warm = milliseconds(partial(arm.recall, name_of(u), q) for u, asked in queries.items() for q in asked)
            found = {user: [set(arm.recall(name_of(user), q)) for q in queries[user]] for user in self._active[:4]}
            figures = percentiles("recall", warm) | percentiles("cold_recall", cold) | peak_mb()
            figures["warming_ms"] = warming
            own = by_cosine = {u: nearest(self.corpus.texts(u, 0, self.corpus.each), queries[u], K) for u in found}
            if isinstance(arm, Olvido):
                own = {u: [set(arm.recall(name_of(u), q, self.corpus.each)[:K]) for q in queries[u]] for u in found}
        for name, best in (("recall_at_10", own), ("cosine_at_10", by_cosine)):
            shares = [len(a & b) / len(b) for user in found for a, b in zip(found[user], best[user], strict=True)]
            figures[name] = float(np.mean(shares))
        return figures

    def write(self) -> Figures:
        """Users take turns, and each has been recalled for already."""
        users, start = self._active, self._fresh
        turns = [(users[n % len(users)], start + n // len(users)) for n in range(4 * self.calls)]
        added = [(name_of(user), self.corpus.texts(user, n, n + 1)[0]) for user, n in turns]
        with closing(self._open()) as arm:
            ids: list[str] = []

            def add(user: str, text: str) -> None:
                ids.append(arm.add(user, text))

            self._warm_up(arm)
            adds = milliseconds(partial(add, *record) for record in added)
            going = random.Random(0).sample(range(len(added)), len(added) // 10)
            deletes = milliseconds(partial(arm.delete, added[n][0], ids[n]) for n in going)
        figures = {"adds_per_s": 1000 * len(adds) / sum(adds)} | percentiles("add", adds)
        gone, kept = [added[n][1] for n in going], [text for n, (_, text) in enumerate(added) if n not in going]
        return figures | percentiles("delete", deletes) | self._leftovers(gone, kept[: len(gone)])

    def _leftovers(self, gone: list[str], kept: list[str]) -> Figures:
        """The share of deleted records that the closed store's files still hold, and of surviving ones as a control."""
        from olvido.store.scanner import Finder
        from olvido.store.vectors import HEAD, packed

        texts = gone + kept
        vectors = ReadyVectors()(texts)
        # As given, scaled to unit length again, and as doubles in a pickle.
        forms = [vectors, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)]
        forms.append(np.array([v / np.linalg.norm(v) for v in vectors.astype(float)], np.float32))
        patterns = [text.split()[-1].encode() for text in texts] + [v[:4].tobytes() for form in forms for v in form]
        # And as Olvido packs them.
        patterns += [packed(vector)[HEAD:][:16] for vector in vectors]
        doubles = (v[:3].astype(">f8").reshape(-1, 1) for form in forms for v in form)
        patterns += [b"G".join(value.tobytes() for value in three) for three in doubles]
        finder, found = Finder(patterns), set[int]()
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with path.open("rb") as file:
                # A chunk is a whole number of any store's pages.
                while chunk := file.read(2**24):
                    found |= finder.find(chunk)
        held = {
            "text": {n for n in found if n < len(texts)},
            "vector": {n % len(texts) for n in found if n >= len(texts)},
        }
        return {
            f"{group}_{kind}s_on_disk": len(numbers.intersection(rows)) / len(rows)
            for group, rows in (("deleted", range(len(gone))), ("kept", range(len(gone), len(texts))))
            for kind, numbers in held.items()
        }

    def scan(self) -> Figures:
        """The rate is of all that the scan adds to a forget."""
        with closing(Olvido(self.folder, ReadyVectors())) as arm:
            user, start = name_of(0), self._fresh
            ids = [arm.add(user, text) for text in self.corpus.texts(0, start, start + 11)]
            arm.delete(user, ids.pop())
            plain = milliseconds(partial(arm.delete, user, id) for id in ids[:5])
            scanned = milliseconds(partial(arm.memory.forget, user_id=user, ids=[id]) for id in ids[5:])
            size = arm.memory.receipts()[-1].places["records"].figures["bytes"]
        files = [str(path) for path in (self.folder / "store").rglob("*") if path.is_file()]
        reads = [float(subprocess.check_output([sys.executable, "-c", _READ, *files])) for _ in range(5)]
        return {
            "forget_with_scan_ms": float(np.median(scanned)),
            "scan_mb_per_s": size / 1000 / float(np.median(scanned) - np.median(plain)),
            "read_mb_per_s": float(np.median(reads)),
        }

    def lineage(self) -> Figures:
        """A forget that reaches a tenth of `corpus.records`, and one that reaches as many as that."""
        figures = {}
        with closing(Olvido(self.folder, ReadyVectors())) as arm:
            arm.delete("first", arm.add("first", "The word tables are loaded by the first forget."))
            for shape, size in product(lineages.SHAPES, (self.corpus.records // 10, self.corpus.records)):
                ids = lineages.build(arm.memory, user := f"{shape}_{size}", shape, size)
                [figures[f"{user}_ms"]] = milliseconds([partial(arm.memory.forget, user_id=user, ids=ids, scan=False)])
        return figures


if __name__ == "__main__":
    phase, arm, folder, corpus, calls, turn = json.loads(sys.stdin.read())
    print("\n" + json.dumps(getattr(Phase(arm, Path(folder), Corpus(*corpus), calls, turn), phase)()))
