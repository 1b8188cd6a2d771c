"""What is timed on the first release too. It runs as a script, with that release's source or ours on the path.

So it uses only what that release had: `python -P either.py`, with a call as JSON on standard input.
"""

import inspect
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from olvido import Memory


def importing(folder: str, file: str, infer: bool) -> dict[str, float]:
    """Until the first recall has answered. The embedder is loaded before. Reading that is put off is timed apart."""
    later: dict[str, Any] = (
        {"read_later": True} if "read_later" in inspect.signature(Memory.import_file).parameters else {}
    )
    with Memory(store := Path(folder, "store")) as memory:
        memory.recall("anything", user_id="nobody")
        cpu, wall = time.process_time(), time.perf_counter()
        memory.import_file(file, user_id="u", infer=infer, **later)
        memory.recall("What did I study?", user_id="u")
        found = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
        if later and infer:
            cpu = time.process_time()
            memory.read(user_id="u")
            found["reading_cpu_s"] = time.process_time() - cpu
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    return found | {"disk_times_file": size / Path(file).stat().st_size}


def writing(
    url: str, users: list[str], texts: list[str], infer: bool, delay: float, spares: bool, seconds: float
) -> dict[str, float]:
    """A thread for each user. `delay` is added to each call to a Vault. With no `spares`, each add makes such calls."""
    from olvido.store.vault import VaultKeyring

    with suppress(ImportError):
        from olvido.store import spare_keys

        spare_keys.LIFETIME *= spares
    call = VaultKeyring._call  # noqa: SLF001

    def slowed(*arguments: Any, **named: Any) -> Any:
        time.sleep(delay)
        return call(*arguments, **named)

    def drive(number: int) -> int:
        done = 0
        while time.perf_counter() < began + seconds:
            memory.add(texts[(done * len(users) + number) % len(texts)], user_id=users[number], infer=infer)
            done += 1
        return done

    with Memory(url) as memory, ThreadPoolExecutor(len(users)) as pool:
        for user in users:
            memory.add("I live in a small flat.", user_id=user, infer=infer)
        if delay:
            setattr(VaultKeyring, "_call", slowed)  # noqa: B010
        began = time.perf_counter()
        return {"adds_per_s": sum(pool.map(drive, range(len(users)))) / (time.perf_counter() - began)}


if __name__ == "__main__":
    name, *given = json.loads(sys.stdin.read())
    print("\n" + json.dumps(globals()[name](*given)))
