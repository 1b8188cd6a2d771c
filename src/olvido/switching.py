"""Keeping a long job from starving this process's other threads.

A thread that returns from SQLite or numpy waits for the interpreter for as long as Python's switch interval, which is
5 ms. A recall returns from them a hundred times. The interval is one for the process, which is why this has state.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

BRIEF = 0.0001
_lock, _earlier = threading.Lock(), list[float]()


@contextmanager
def giving_way() -> Iterator[None]:
    """It costs nothing while no other thread wants to run."""
    with _lock:
        _earlier.append(sys.getswitchinterval())
        sys.setswitchinterval(min(BRIEF, _earlier[-1]))
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_earlier.pop())
