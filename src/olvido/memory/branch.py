"""A transaction on one user's memory. Until it commits it exists in this process's RAM and nowhere else."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from olvido.errors import ForgottenError, InputError, OlvidoError
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.memory.verbs import T, Verbs
from olvido.proof import log
from olvido.records import Record, id_of

Operation = Callable[[View], Any]


@dataclass(frozen=True, slots=True, eq=False)
class _Step:
    """A write, with the records that it added, or else a deferred effect."""

    operation: Operation | None = None
    added: tuple[str, ...] = ()
    effect: Callable[[], object] | None = None


class Savepoint:
    """A point in a branch. As a context manager it rolls back to that point if its block raises."""

    def __init__(self, branch: "Branch", undo: Callable[[], None]) -> None:
        self._branch, self._undo = branch, undo

    def abort(self) -> None:
        """Undo everything that the branch did after this point. The branch stays open."""
        self._undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if kind is not None and self._branch.state == "open":
            self.abort()


class Branch(Verbs):
    """A transaction on one user's memory, with `add`, `derive`, `supersede`, `recall` and other verbs of `Memory`.

    Its reads see its own writes over the latest committed state. It takes no lock until it commits, when
    its writes are replayed in one transaction. A forget for its user ends it: the branch may hold what was
    forgotten, in words that the forget never saw.

    Attributes:
        user_id: Whose memory.
        state: `open`, `committed` or `aborted`.
    """

    def __init__(self, engine: Engine, user_id: str) -> None:
        self.engine, self.user_id = engine, user_id
        self.state = "open"
        """`open`, `committed` or `aborted`."""
        self._lock = threading.RLock()
        self._opened_at = log.position(engine.store)
        self._steps: list[_Step] = []
        self._view: View | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if self.state == "open":
            self.commit() if kind is None else self.abort()

    def savepoint(self) -> Savepoint:
        """Mark the present point, to roll back to."""
        self._require_open()
        return Savepoint(self, partial(self._return_to, list(self._steps)))

    def defer(self, effect: Callable[[], object]) -> None:
        """Run a tool's effect, such as sending a mail, after the commit, and never if it is rolled back.

        Args:
            effect: A callable with no arguments.
        """
        self._require_open()
        if not callable(effect):
            raise InputError("defer takes a callable with no arguments.")
        self._steps.append(_Step(effect=effect))

    def commit(self) -> None:
        """Store the writes, all or none, then run the deferred effects in order."""

        def replay(view: View) -> None:
            self._refuse_if_overtaken()
            self._replay(view)

        with self._lock:
            self._require_open()
            try:
                self.engine.write(self.user_id, replay)
            except BaseException:
                self.abort()
                raise
            effects = [step.effect for step in self._steps if step.effect]
            self.state, self._steps, self._view = "committed", [], None
        self._committed()
        for effect in effects:
            effect()

    def abort(self) -> None:
        """Drop all that the branch did, and end it."""
        with self._lock:
            if self.state == "committed":
                raise OlvidoError("This transaction has committed. Use rewind or forget to undo it.")
            if self.state == "open":
                self.state = "aborted"
                self._drop(0)

    def rewind(self, to: str | Record) -> None:
        """Undo the call that added this message to the branch, and all that the branch did after it.

        Args:
            to: The message, or its id.
        """
        id = id_of(to)
        self._require_open()
        found = [i for i, step in enumerate(self._steps) if id in step.added]
        if not found:
            raise InputError("A transaction can rewind only to its own messages. Use Memory.rewind for earlier ones.")
        self._return_to(self._steps[: found[0]])

    def _return_to(self, steps: list[_Step]) -> None:
        with self._lock:
            self._require_open()
            if self._steps[: len(steps)] != steps:
                raise OlvidoError("The transaction has been rolled back past this savepoint.")
            self._drop(len(steps))

    def _replay(self, view: View) -> None:
        for step in self._steps:
            if step.operation:
                step.operation(view)

    def _drop(self, keep: int) -> None:
        del self._steps[keep:]
        self._view = None
        self._rolled_back()

    def _rolled_back(self) -> None:
        """For a subclass that holds state of its own."""

    def _committed(self) -> None:
        """Likewise."""

    def _require_open(self) -> None:
        if self.state != "open":
            raise OlvidoError(f"This transaction has {self.state}. Open a new one.")

    def _refuse_if_overtaken(self) -> None:
        if log.forgets_since(self.engine.store, self._opened_at, self.user_id):
            raise ForgottenError("A forget for this user landed while the transaction was open, so it was aborted.")

    def _user(self, user_id: str | None) -> str:
        if user_id not in (None, self.user_id):
            raise InputError("A transaction belongs to one user. Leave user_id out, or open another.")
        return self.user_id

    def _owner(self, id: str) -> str:
        return self.user_id

    def _catch_up(self) -> View:
        """The committed state with this branch's writes on top."""
        with self.engine.reading(self.user_id) as base:
            self._refuse_if_overtaken()
            if self._view is None or self._view.version != base.version:
                view = base.copy()
                self._replay(view)
                self._view = view
            return self._view

    @contextmanager
    def _reading(self, user_id: str) -> Iterator[View]:
        with self._lock:
            self._require_open()
            try:
                view = self._catch_up()
            except OlvidoError:
                self.abort()
                raise
            yield view

    def _write(self, user_id: str, operation: Callable[[View], T]) -> T:
        with self._reading(user_id) as view:
            self.engine.embedding.check()
            self._view = None  # until the operation has succeeded
            view.unsaved.clear()
            result = operation(view)
            self._view = view
            self._steps.append(_Step(operation, tuple(r.id for c in view.unsaved for r in c.records)))
            return result
