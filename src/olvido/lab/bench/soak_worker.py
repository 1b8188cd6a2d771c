"""One process of the soak: `python -m olvido.lab.bench.soak_worker FOLDER STORE NUMBER`.

It writes what it is about to do, and then that it was done, to a file of its own.
"""

import json
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from olvido.errors import ForgottenError, InputError, PlanChangedError, StoreError
from olvido.lab.bench.speed.corpus import ReadyVectors
from olvido.language.readers.rules import RuleReader
from olvido.memory import Memory
from olvido.memory.files import importing
from olvido.records import Record, new_id

USERS = ("amber", "birch", "cedar")
ROWS = "xyz"
"""An import has a row for each of these, which ends its token."""


def open_memory(store: str) -> Memory:
    """With no model to load, which a worker would not live to finish."""
    return Memory(store, embedder=ReadyVectors(), reader=RuleReader())


def token_of(record: Record) -> str:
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


class Worker:
    def __init__(self, memory: Memory, folder: Path, number: int, note: Callable[[str, str], None]) -> None:
        self._memory, self._folder, self._number, self._note = memory, folder, number, note
        self._ledger, self._random = Ledger(), random.Random(number)
        self._threads: dict[str, tuple[Any, list[str]]] = {}

    def step(self) -> None:
        steps = {self.add: 36, self.abort: 8, self.recall: 22, self.supersede: 9, self.forget: 9}
        # Only some workers pay for importing LangGraph.
        steps |= {self.import_file: 5, self.hold: 3, self.describe: 3, self.talk: 30 * (self._number % 4 == 0)}
        [step], user = self._random.choices(list(steps), list(steps.values())), self._random.choice(USERS)
        step(user, f"{user}{self._random.getrandbits(64):016x}")

    def add(self, user: str, token: str) -> Record:
        [record] = self._memory.add(f"Note {token}", user_id=user, infer=False)
        self._note("added", token)
        return record

    def abort(self, user: str, token: str) -> None:
        self._note("aborted", token)
        with suppress(ForgottenError), self._memory.transaction(user_id=user) as branch:
            branch.add(f"Note {token}", infer=False)
            branch.abort()

    def recall(self, user: str, token: str) -> list[Record]:
        # Only what was acknowledged before this recall began counts against it.
        gone = self._ledger.catch_up(self._folder)
        hits = self._memory.recall(f"Note {token}", user_id=user, k=20)
        self._note("recalled", token)
        for seen in map(token_of, hits):
            if not seen.startswith(user):
                self._note("crossed", seen)
            if seen in gone["forgotten"] or seen in gone["superseded"]:
                self._note("revived", seen)
        return hits[:1]

    def supersede(self, user: str, token: str) -> None:
        # Another worker may have forgotten it meanwhile.
        for hit in self.recall(user, token):
            with suppress(InputError):
                self._memory.supersede(hit, f"Note {token}", user_id=user, infer=False)
                self._note("added", token)
                self._note("superseded", token_of(hit))

    def forget(self, user: str, token: str) -> None:
        for hit in self.recall(user, token):
            self._note("forgetting", token_of(hit))
            self._memory.forget(user_id=user, ids=[hit.id], scan=self._random.random() < 0.07)
            self._note("forgotten", token_of(hit))

    def describe(self, user: str, token: str) -> None:
        for hit in self.recall(user, token):
            plan = self._memory.forget(user_id=user, about=f"the note on {token_of(hit)}", dry_run=True)
            for going in (tokens := [match.text.split()[-1] for match in plan.matches]):
                self._note("forgetting", going)
            with suppress(PlanChangedError):
                self._memory.forget(plan=plan, scan=False)
                for going in tokens:
                    self._note("forgotten", going)
                    self._note("described", going)

    def hold(self, user: str, token: str) -> None:
        record = self.add(user, token)
        with suppress(InputError, ForgottenError):
            self._memory.hold(record, user_id=user)
            self._note("held", token)
            self._note("forgetting", token)
            self._memory.forget(user_id=user, ids=[record.id], scan=False)
            self._note("forgotten", token)
            self.recall(user, token)
            self._note("lifting", token)
            self._memory.hold(record, user_id=user, on=False)

    def import_file(self, user: str, token: str) -> None:
        (file := self._folder / f"{self._number}.txt").write_text("\n\n".join(f"Note {token}{row}" for row in ROWS))
        self._note("importing", token)
        try:
            self._memory.import_file(file, user_id=user, infer=False)
        except StoreError as error:
            if "start again" not in str(error):
                raise
            return self._note("import_overtaken", token)
        for row in ROWS:
            self._note("added", token + row)
        return self._note("imported", token)

    def talk(self, user: str, token: str) -> None:
        """A turn of a thread. Like a run that read it before a forget, it sends all its earlier turns again."""
        from langgraph.checkpoint.base import empty_checkpoint

        from olvido.integrations.langgraph import OlvidoSaver

        first = {"configurable": {"thread_id": f"{user}-{self._number}", "checkpoint_ns": "", "user_id": user}}
        (config, said), version = self._threads.get(user, (first, [])), {"messages": new_id()}
        checkpoint: Any = empty_checkpoint() | {"channel_versions": version}
        checkpoint["channel_values"] = {"messages": (said := [*said, f"Note {token}"])}
        saved = OlvidoSaver(self._memory, user_id=user).put(config, checkpoint, {}, {**version})
        self._threads[user] = saved, said
        self._note("said", token)
        if self._random.random() < 0.15:
            self._note("forgetting", token)
            self._memory.forget(user_id=user, about=token, match="literal", scan=False)
            self._note("forgotten", token)


def work(folder: Path, store: str, number: int) -> None:
    file, parent = os.open(folder / f"{number}.events", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), os.getppid()

    def note(event: str, token: str) -> None:
        os.write(file, json.dumps([event, token]).encode() + b"\n")

    # A transaction for each row, so that a kill can fall between two.
    importing.BATCH = 1
    note("started", str(number))
    try:
        with open_memory(store) as memory:
            worker = Worker(memory, folder, number, note)
            while os.getppid() == parent:
                worker.step()
    except Exception as error:
        note("errors", f"{number}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    work(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
