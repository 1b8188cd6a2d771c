"""Keeping a long job from starving this process's other threads.

A thread that returns from SQLite or numpy waits for the interpreter for as long as Python's switch interval, which is
5 ms. A recall returns from them a hundred times. A full collection of garbage stops every thread, for longer the more
is cached. Both settings are one for the process, which is why this has state.
"""

import gc
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
BRIEF = 0.0001
_NEVER = 2**30
_lock, _earlier = threading.Lock(), list[tuple[float, tuple[int, ...]]]()


@contextmanager
def giving_way() -> Iterator[None]:
    """It costs nothing while no other thread wants to run. Young garbage is still collected."""
    with _lock:
        _earlier.append((interval := sys.getswitchinterval(), thresholds := gc.get_threshold()))
        sys.setswitchinterval(min(BRIEF, interval))
        gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        with _lock:
            interval, earlier = _earlier.pop()
            sys.setswitchinterval(interval)
            gc.set_threshold(*earlier)


def with_pauses(items: Iterable[T]) -> Iterator[T]:
    """For a loop of short calls to numpy. Each gives up the interpreter, but has it back before a thread can wake."""
    for number, item in enumerate(items, 1):
        if not number % 100:
            time.sleep(BRIEF)
        yield item
