"""What a server does by itself: it erases what is past its time, and carries on with forgets that have not finished."""

import logging
import threading
import time
from collections.abc import Callable

from olvido.forget.job import is_signed
from olvido.forget.place import Visit
from olvido.memory import Memory

EVERY = 600.0
"""Seconds between whole rounds."""
ADOPT_EVERY = 2.0
"""Seconds between looks for a forget whose server died before it could sign anything."""
FIRST_RETRY = 4.0
"""Seconds until a place at an address is called again. It doubles, up to a whole round."""


def keep_up(memory: Memory, stopping: threading.Event) -> None:
    engine, round_due, retry_due, pause = memory.engine, time.monotonic(), 0.0, FIRST_RETRY

    def finish() -> None:
        if engine.store.job_ids():
            engine.resume(routine=True)

    def look() -> None:
        nonlocal retry_due, pause
        jobs = engine.store.jobs()
        awaited = {name for job in jobs if is_signed(job) for name in job.ledger["places"] - job.ledger["done"].keys()}
        if not all(map(is_signed, jobs)):
            engine.jobs.resume(Visit(quick=True))
        if not awaited or awaited.isdisjoint(engine.places.addresses()):
            retry_due, pause = 0.0, FIRST_RETRY
        elif time.monotonic() >= retry_due:
            engine.jobs.resume(Visit(routine=True, train=False))
            retry_due, pause = time.monotonic() + pause, min(2 * pause, EVERY)

    while True:
        steps: list[Callable[[], object]] = [look]
        if time.monotonic() >= round_due:
            round_due, steps = time.monotonic() + EVERY, [memory.expire, finish, memory.retention.apply]
        for step in steps:
            try:
                step()
            except Exception as error:
                logging.getLogger("olvido.server").error("Upkeep met %s.", type(error).__name__)
        if stopping.wait(ADOPT_EVERY):
            return
