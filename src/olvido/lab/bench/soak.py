"""Processes that use one store in every way, and are killed at random. The store is then held to what they noted."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from olvido.errors import InputError, OlvidoError
from olvido.extras import require
from olvido.lab.bench.parts import preset_named
from olvido.lab.bench.report import Report, make_report
from olvido.lab.bench.soak_worker import ROWS, USERS, Ledger, open_memory, token_of
from olvido.language.nested import ERASED
from olvido.lineage.threads import THREAD
from olvido.memory import Memory
from olvido.memory.admin.doctor import doctor
from olvido.records import Progress

PRESETS = {"quick": (4, 12), "cpu": (8, 200), "long": (8, 1000)}
"""Processes and kills."""
FAULTS = tuple("lost revived aborted_kept half_imported crossed errors on_disk log_problems doctor_problems".split())
_DONE = "added recalled superseded aborted forgotten described held imported import_overtaken said".split()


def _kills(folder: Path, store: str, processes: int, kills: int) -> Iterator[int]:
    generator, ledger = random.Random(0), Ledger()

    def start(number: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([sys.executable, "-m", f"{__name__}_worker", str(folder), store, str(number)])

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


def _in_threads(memory: Memory) -> dict[str, str]:
    """The user of each token that the latest checkpoint of some thread has."""
    from olvido.integrations.langgraph import OlvidoSaver

    latest = {saved.config["configurable"]["thread_id"]: saved for saved in reversed([*OlvidoSaver(memory).list(None)])}
    return {
        text.split()[-1]: thread.partition("-")[0]
        for thread, saved in latest.items()
        for text in saved.checkpoint["channel_values"]["messages"]
        if text != ERASED
    }


def audit(store: str, ledger: Ledger) -> dict[str, float]:
    """What the store holds, against what was acknowledged. Holds that their workers never lifted are lifted first."""
    with open_memory(store) as memory:
        memory.resume()
        on_hold = [record for user in USERS for record in memory.export(user_id=user) if record.held]
        for record in on_hold:
            memory.hold(record, user_id=record.user_id, on=False)
        records = [record for user in USERS for record in memory.export(user_id=user) if record.kind != THREAD]
        held = {token_of(record): record.user_id for record in records} | _in_threads(memory)
        current = {token_of(record) for record in records if record.superseded_at is None}
        kept, sealed = sorted((ledger["added"] | ledger["said"]) - ledger["forgetting"]), memory.engine.store.sealed
        gone = [token.encode() for token in ledger["forgotten"]]
        found = {hit.pattern for hit in memory.engine.store.scan([*gone, *(t.encode() for t in kept), b"unused"]).hits}
        imports = ({token + row for row in ROWS} - ledger["forgetting"] for token in ledger["importing"])
        faults = {
            "lost": len(set(kept) - held.keys()) + len(ledger["held"] - ledger["lifting"] - {*map(token_of, on_hold)}),
            "revived": len(ledger["revived"] | ledger["forgotten"] & held.keys() | ledger["superseded"] & current),
            "aborted_kept": len(ledger["aborted"] & held.keys()),
            "half_imported": sum(0 < len(rows & held.keys()) < len(rows) for rows in imports),
            "crossed": len(ledger["crossed"]) + sum(not token.startswith(user) for token, user in held.items()),
            "errors": len(ledger["errors"]),
            "on_disk": sum(number < len(gone) or sealed for number in found),
            "log_problems": len(memory.verify().problems),
        }
        control = {"kept_on_disk": sum(number >= len(gone) for number in found), "kept": len(kept)}
    # A killed import rightly waits to be taken up again.
    faults["doctor_problems"] = sum(not check.ok for check in doctor(store) if check.name != "imports")
    done = {event: len(ledger[event]) for event in _DONE}
    return {
        **done,
        "imports_killed": len(ledger["importing"] - ledger["imported"] - ledger["import_overtaken"]),
        **control,
        **faults,
    }


def run(preset: str, store: str | None, progress: Progress) -> Report:
    require("langgraph", "The soak")
    processes, kills = preset_named(PRESETS, preset)
    with tempfile.TemporaryDirectory(prefix="olvido-soak-") as scratch:
        folder, began = Path(scratch), time.monotonic()
        with open_memory(store := store or str(folder / "store")) as memory:
            if memory.users():
                raise InputError("The soak needs an empty store.")
        for done in _kills(folder, store, processes, kills):
            progress("Killing", done, kills)
        ledger = Ledger().catch_up(folder)
        results = audit(store, ledger) | {"seconds": round(time.monotonic() - began)}
    settings = {"preset": preset, "processes": processes, "kills": kills}
    return make_report("soak", settings, {"olvido": results}, notes=sorted(ledger["errors"])[:10])
