"""What a child of a fork must let go of, so that it can open a store and cannot harm its parent's.

SQLite keeps one table a process of the files and locks that it holds. A child inherits the table but not the locks,
so while an inherited connection is open, a new one believes itself locked and is not: its writes can be lost. A child
also shares its parent's `flock` leases and sockets, and would keep them alive after the parent had died.

A fork concerns the whole process, which is why this module has state.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from weakref import WeakValueDictionary

import apsw

from olvido.errors import StoreError
from olvido.store.gate import Gate

WAIT = 5.0
"""Seconds for which a fork waits for other threads to end their transactions."""


class Holder:
    """Something of one process's own. Whoever uses it has a share of its `lock`."""

    awaited = False
    """Whether a fork waits for the lock."""

    def __init__(self) -> None:
        self.lock = Gate()
        self.process = os.getpid()
        self.number = next(_numbers)
        _holders[self.number] = self

    @property
    def inherited(self) -> bool:
        return self.process != os.getpid()

    def require_own(self) -> None:
        if self.inherited:
            raise StoreError("This Memory was opened before a fork. Open one in each process.")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.require_own()
        (lock := self.lock).enter()
        try:
            yield
        finally:
            if lock is self.lock:
                lock.leave()

    def retire(self) -> None:
        """It has nothing left that a child could inherit."""
        _holders.pop(self.number, None)

    def disown(self, *, idle: bool) -> None:
        """In the child. It is `idle` if no other thread was using it."""


class Link(Holder):
    """Connections to one SQLite file. Have a share of the lock while one is opened, too."""

    awaited = True

    def __init__(self) -> None:
        self.connections: list[apsw.Connection] = []
        super().__init__()

    def connect(self, file: os.PathLike[str], flags: int) -> apsw.Connection:
        # A fork made from C may have run no hook.
        if any(holder.inherited for holder in _all()):
            _disown_all()
        if _stranded:
            raise StoreError(
                "This process was forked while a store was in use, so writes here could be lost. Fork before opening "
                "a Memory or after closing it, or start workers with multiprocessing's 'spawn'."
            )
        self.connections.append(connection := apsw.Connection(os.fspath(file), flags=flags))
        return connection

    def require_open(self) -> None:
        self.require_own()
        if not self.connections:
            raise StoreError("This Memory is closed. Open it again.")

    def close(self) -> None:
        if self.inherited:
            return _disown_all()
        with self.lock:
            while self.connections:
                self.connections.pop().close()
            self.retire()

    def disown(self, *, idle: bool) -> None:
        connections, self.connections = self.connections, []
        if idle and not any(connection.in_transaction for connection in connections):
            for connection in connections:
                # With no transaction to roll back and no checkpoint, closing writes to no file.
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                connection.close()
        else:
            # Closing would roll back the parent's transaction, in the index of the WAL that the two share.
            _stranded.append(self)
            keep_for_ever(connections)


class _Descriptor(Holder):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        super().__init__()

    def disown(self, *, idle: bool) -> None:
        sever(self._descriptor)


@contextmanager
def unshared(descriptor: int) -> Iterator[None]:
    """No child keeps this descriptor's file open, or can unlock it."""
    held = _Descriptor(descriptor)
    try:
        yield
    finally:
        held.retire()


def sever(descriptor: int) -> None:
    """Point it at nothing. Were it closed, its owner would later close whatever had been given its number."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


def keep_for_ever(value: object) -> None:
    """Its finaliser never runs, not even when the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


_numbers = count()
_holders: WeakValueDictionary[int, Holder] = WeakValueDictionary()
_stranded: list[Link] = []
_paused: dict[int, list[Holder]] = {}
"""By the thread that is forking."""


def _all() -> list[Holder]:
    """Oldest first. A store is opened before its keyring, so that is also the order in which locks are taken."""
    return [holder for reference in _holders.valuerefs() if (holder := reference()) is not None]


def _pause() -> None:
    paused = _paused[threading.get_ident()] = []
    deadline = time.monotonic() + WAIT
    # Another thread may open more while this one waits.
    while waiting := [holder for holder in _all() if holder.awaited and not holder.inherited and holder not in paused]:
        if not waiting[0].lock.acquire(timeout=max(0, deadline - time.monotonic())):
            return
        paused.append(waiting[0])


def _resume() -> None:
    for holder in _paused.pop(threading.get_ident(), ()):
        holder.lock.release()


def _disown_all() -> None:
    paused = _paused.pop(threading.get_ident(), [])
    _paused.clear()
    inherited = [holder for holder in _all() if holder.inherited]
    # A thread that was inside SQLite may have held a mutex that closing any connection needs.
    idle = all(holder in paused for holder in inherited if holder.awaited)
    for holder in inherited:
        holder.retire()
        # The thread that held it does not exist here.
        holder.lock = Gate()
        holder.disown(idle=idle)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_disown_all)
