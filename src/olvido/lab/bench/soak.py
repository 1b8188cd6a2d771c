"""Processes that add, recall, supersede, abort and forget in one store, and are killed at random.

Each writes what it is about to do, and then that it was done, to a file of its own. Afterwards the store is held to
those files. A worker is `python -m olvido.lab.bench.soak FOLDER STORE NUMBER`.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from olvido.errors import ForgottenError, InputError, OlvidoError
from olvido.lab.bench.parts import preset_named
from olvido.lab.bench.report import Report, make_report
from olvido.lab.bench.speed.corpus import ReadyVectors
from olvido.memory import Memory
from olvido.memory.admin.doctor import doctor
from olvido.records import Progress, Record

PRESETS = {"quick": (4, 12), "cpu": (8, 200)}
"""Processes and kills."""
USERS = ("amber", "birch", "cedar")
FAULTS = ("lost", "revived", "aborted_kept", "crossed", "errors", "on_disk", "log_problems", "doctor_problems")


def _token(record: Record) -> str:
    return record.text.split()[-1]


@dataclass(slots=True)
class Ledger:
    """All that the workers have written down. A token stands for a record."""

    events: dict[str, set[str]] = field(default_factory=dict)
    _read: dict[Path, int] = field(default_factory=dict)

    def __getitem__(self, event: str) -> set[str]:
        return self.events.setdefault(event, set())

    def catch_up(self, folder: Path) -> "Ledger":
        for path in folder.glob("*.events"):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                whole = (data := file.read())[: data.rfind(b"\n") + 1]
            self._read[path] = self._read.get(path, 0) + len(whole)
            for event, token in map(json.loads, whole.splitlines()):
                self[event].add(token)
        return self


class _Worker:
    def __init__(self, folder: Path, number: int) -> None:
        self._folder, self._ledger, self._random = folder, Ledger(), random.Random(number)
        self._file = os.open(folder / f"{number}.events", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def note(self, event: str, token: str) -> None:
        os.write(self._file, json.dumps([event, token]).encode() + b"\n")

    def step(self, memory: Memory) -> None:
        user, draw = self._random.choice(USERS), self._random.random()
        token = f"{user}{self._random.getrandbits(64):016x}"
        if draw < 0.4:
            memory.add(f"Note {token}", user_id=user, infer=False)
            return self.note("added", token)
        if draw < 0.5:
            self.note("aborted", token)
            with suppress(ForgottenError), memory.transaction(user_id=user) as branch:
                branch.add(f"Note {token}", infer=False)
                branch.abort()
            return None
        # Only what was acknowledged before this recall began counts against it.
        gone = self._ledger.catch_up(self._folder)
        hits = memory.recall(f"Note {token}", user_id=user, k=20)
        self.note("recalled", token)
        for seen in map(_token, hits):
            if not seen.startswith(user):
                self.note("crossed", seen)
            if seen in gone["forgotten"] or seen in gone["superseded"]:
                self.note("revived", seen)
        if hits and draw < 0.6:
            # Another worker may have forgotten it meanwhile.
            with suppress(InputError):
                memory.supersede(hits[0], f"Note {token}", user_id=user, infer=False)
                self.note("added", token)
                self.note("superseded", _token(hits[0]))
        elif hits and draw < 0.75:
            self.note("forgetting", _token(hits[0]))
            memory.forget(user_id=user, ids=[hits[0].id], scan=draw < 0.61)
            self.note("forgotten", _token(hits[0]))
        return None


def work(folder: Path, store: str, number: int) -> None:
    worker, parent = _Worker(folder, number), os.getppid()
    worker.note("started", str(number))
    try:
        with Memory(store, embedder=ReadyVectors()) as memory:
            while os.getppid() == parent:
                worker.step(memory)
    except Exception as error:
        worker.note("errors", f"{number}: {type(error).__name__}: {error}")


def _kills(folder: Path, store: str, processes: int, kills: int) -> Iterator[int]:
    generator, ledger = random.Random(0), Ledger()

    def start(number: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([sys.executable, "-m", __name__, str(folder), store, str(number)])

    workers = {number: start(number) for number in range(processes)}
    try:
        for kill in range(kills):
            # A kill counts only once its worker is past its imports.
            while len(running := [n for n in workers if str(n) in ledger.catch_up(folder)["started"]]) < processes - 1:
                if any(worker.poll() for worker in workers.values()):
                    raise OlvidoError("A worker of the soak could not start.")
                time.sleep(0.02)
            time.sleep(generator.uniform(0, 0.4))
            with workers.pop(generator.choice(running)) as victim:
                victim.kill()
            workers[processes + kill] = start(processes + kill)
            yield kill + 1
    finally:
        for worker in workers.values():
            with worker:
                worker.kill()


def audit(store: str, ledger: Ledger) -> dict[str, float]:
    """What the store holds, against what was acknowledged."""
    with Memory(store, embedder=ReadyVectors()) as memory:
        memory.resume()
        held = {_token(record): record for user in USERS for record in memory.export(user_id=user)}
        current = {token for token, record in held.items() if record.superseded_at is None}
        kept, sealed = sorted(ledger["added"] - ledger["forgetting"]), memory.engine.store.sealed
        gone = [token.encode() for token in ledger["forgotten"]]
        found = {hit.pattern for hit in memory.engine.store.scan([*gone, *(t.encode() for t in kept), b"unused"]).hits}
        faults = {
            "lost": len(set(kept) - held.keys()),
            "revived": len(ledger["revived"] | ledger["forgotten"] & held.keys() | ledger["superseded"] & current),
            "aborted_kept": len(ledger["aborted"] & held.keys()),
            "crossed": len(ledger["crossed"]) + sum(not t.startswith(record.user_id) for t, record in held.items()),
            "errors": len(ledger["errors"]),
            "on_disk": sum(number < len(gone) or sealed for number in found),
            "log_problems": len(memory.verify().problems),
        }
        control = {"kept_on_disk": sum(number >= len(gone) for number in found), "kept": len(kept)}
    faults["doctor_problems"] = sum(not check.ok for check in doctor(store))
    done = {event: len(ledger[event]) for event in ("added", "recalled", "superseded", "aborted", "forgotten")}
    return {**done, **control, **faults}


def run(preset: str, store: str | None, progress: Progress) -> Report:
    processes, kills = preset_named(PRESETS, preset)
    with tempfile.TemporaryDirectory(prefix="olvido-soak-") as scratch:
        folder, began = Path(scratch), time.monotonic()
        with Memory(store := store or str(folder / "store"), embedder=ReadyVectors()) as memory:
            if memory.users():
                raise InputError("The soak needs an empty store.")
        for done in _kills(folder, store, processes, kills):
            progress("Killing", done, kills)
        ledger = Ledger().catch_up(folder)
        results = audit(store, ledger) | {"seconds": round(time.monotonic() - began)}
    settings = {"preset": preset, "processes": processes, "kills": kills}
    return make_report("soak", settings, {"olvido": results}, notes=sorted(ledger["errors"])[:10])


if __name__ == "__main__":
    work(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
