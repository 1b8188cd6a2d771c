"""A lock that many threads can share, or one can have to itself."""

import threading
from collections import Counter


class Gate:
    """`acquire` waits for the other threads' shares to end, and keeps new ones out. Both kinds can be nested."""

    def __init__(self) -> None:
        self._owner, self._changed = threading.RLock(), threading.Condition(threading.Lock())
        self._shares = Counter[int]()
        self.entered = 0
        """How many shares there have been."""

    @property
    def shared(self) -> bool:
        return bool(self._shares)

    def enter(self) -> None:
        thread = threading.get_ident()
        # A nested share must not queue behind someone who waits for the outer one.
        if first := thread not in self._shares:
            self._owner.acquire()
        try:
            with self._changed:
                self._shares[thread] += 1
                self.entered += 1
        finally:
            if first:
                self._owner.release()

    def leave(self) -> None:
        with self._changed:
            self._shares[thread := threading.get_ident()] -= 1
            if not self._shares[thread]:
                del self._shares[thread]
                self._changed.notify_all()

    def acquire(self, timeout: float | None = None) -> bool:
        if not self._owner.acquire(timeout=-1 if timeout is None else timeout):
            return False
        with self._changed:
            if not (alone := self._changed.wait_for(lambda: self._shares.keys() <= {threading.get_ident()}, timeout)):
                self._owner.release()
        return alone

    def release(self) -> None:
        self._owner.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
