"""Storing an import in many short transactions, which readers see all at once: see `store/stages.py`."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from olvido.errors import InputError, StoreError
from olvido.memory.engine import Engine
from olvido.store.rows import Change
from olvido.store.stages import Stage

ATTEMPTS = 5
DONE, ADDED, WITHHELD = "done", "added", "withheld"
"""Among a stage's counts: the rows of the file that have been dealt with, the records stored, the clauses kept out."""


class Staging:
    """One pass over a file. `contents` names what it has for each user.

    A user's stage is opened before their memory is looked at. So a forget either is seen, or gives the stage up.
    """

    def __init__(self, engine: Engine, contents: Mapping[str, str]) -> None:
        self._engine, self._store, self._contents = engine, engine.store, contents
        self.stages: dict[str, Stage] = {}
        self.lost: set[str] = set()
        """The users whose stage was given up. The next pass starts them again."""
        self.cited: set[str] = set()
        """Stored nodes that the new rows were made from."""

    def done(self, user: str) -> int:
        def begin() -> Stage:
            with self._store.writing_for(user):
                return self._store.stages.open(user, self._contents[user])

        if user not in self.stages:
            self.stages[user] = self._store.retrying(begin)
        return self.stages[user].counts[DONE]

    def put(self, user: str, change: Change, counts: Counter[str]) -> None:
        def fill() -> Stage | None:
            with self._store.writing_for(user):
                self._engine.embedding.adopt()
                return self._store.stages.fill(self.stages[user], user, change, counts)

        if user not in self.lost and (stage := self._store.retrying(fill)):
            self.stages[user] = stage
        else:
            self.lost.add(user)

    def publish(self) -> bool:
        with self._store.writing_for(*self.stages):
            if self._store.blocked(self.cited):
                self._store.stages.give_up(list(self.stages))
            return not self.lost and self._store.stages.publish(self.stages.values())


def staged(engine: Engine, contents: Mapping[str, str], one_pass: Callable[[Staging], None]) -> dict[str, Counter[str]]:
    """Returns the counts for each user. Imports for the same users take turns, or each would give up the other."""
    store = engine.store
    with store.lease(f"import-{store.keys.fingerprint('users', *sorted(contents)).hex()[:3]}", wait=True):
        try:
            for _ in range(ATTEMPTS):
                one_pass(staging := Staging(engine, contents))
                if store.retrying(staging.publish):
                    store.sweep()
                    return {user: stage.counts for user, stage in staging.stages.items()}
        except InputError:
            _abandon(engine, contents)
            raise
    raise StoreError(f"Forgets for its users made the import start again {ATTEMPTS} times. Run it again.")


def _abandon(engine: Engine, users: Collection[str]) -> None:
    """A file that is refused will not be taken up again."""
    with engine.store.writing_for(*users):
        engine.store.stages.give_up(list(users))
    engine.store.sweep()
