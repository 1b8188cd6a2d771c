"""Having the readers go over stored messages: those just added, those that wait, or all of a user's again."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from olvido.errors import ModelError, OlvidoWarning, StoreError
from olvido.language.clauses import is_claim
from olvido.language.readers.protocol import Reader
from olvido.lineage import doubts
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.reasons import Cause
from olvido.recall.present import as_record, as_update
from olvido.records import Record, Update
from olvido.store.rows import READ, WAITING, Change, RecordRow
from olvido.upkeep import updates
from olvido.upkeep.updates import Passage

AT_ONCE = 5000
"""An `add` or an import with more clauses of the user's than this leaves them to be read later."""
LATER = "They can be recalled and forgotten meanwhile. To find their facts and updates, run `olvido read`."


@dataclass(frozen=True, slots=True)
class ReadReport:
    """What `Memory.read` did, or in a dry run would do.

    Attributes:
        messages: How many messages were read.
        superseded: What they were found to end.
        doubtful: The new doubts.
        restored: What an earlier reading took to be superseded, and this one does not.
    """

    messages: int = 0
    superseded: tuple[Update, ...] = ()
    doubtful: tuple[Update, ...] = ()
    restored: tuple[Record, ...] = ()


@dataclass(frozen=True, slots=True, repr=False)
class Desk:
    """One user's memory to read: the committed one, a branch of it, or a copy for a dry run."""

    engine: Engine
    view: Callable[[], AbstractContextManager[View]]
    write: Callable[[Callable[[View], Any]], Any]

    @classmethod
    def of(cls, engine: Engine, user_id: str) -> "Desk":
        return cls(engine, partial(engine.reading, user_id), partial(engine.write, user_id))

    def _passages(self, reader: Reader, record_id: str, due: Callable[[RecordRow], bool]) -> Iterator[Passage] | None:
        """None unless the message is `due`. The lock is taken for each passage, so a long message holds nobody up."""
        with self.view() as view:
            if (row := view.lineage.records.get(record_id)) is None or not due(row):
                return None
            runs = list(updates.runs(view.lineage.parts(record_id)))

        def gather(ids: list[str]) -> Passage | None:
            with self.view() as view:
                return updates.gather(view, reader, ids, english_only=self.engine.embedding.english_only)

        return filter(None, map(gather, runs))

    def read(self, record_id: str) -> bool:
        """False if it does not wait to be read. Each message is one transaction, so a reading can stop anywhere."""
        if passages := self._passages(self.engine.reader, record_id, lambda row: row.reading == WAITING):
            findings, scale = updates.judge(self.engine.reader, passages), self.engine.embedding.scale
            self.write(lambda view: updates.settle(view, record_id, findings, scale))
        return passages is not None

    def extract(self, record_id: str) -> None:
        """The LLM's turn, if there is one and it has not had it."""
        reader = self.engine.second_reader
        if reader and (passages := self._passages(reader, record_id, lambda row: row.unextracted)):
            self.write(updates.second_opinion(record_id, reader, list(passages)))

    def read_new(self, record_ids: Iterable[str], progress: bool = False) -> str | None:
        """Read what was just stored. If that is put off, says why: an error would have the caller send it again."""
        with self.view() as view:
            rows = [row for row in map(view.lineage.records.get, record_ids) if row and row.reading == WAITING]
            size = sum(view.lineage.size(row.id) for row in rows)
        if size > AT_ONCE:
            return f"Messages of more than {AT_ONCE:,} clauses in all are stored, and not read at once. {LATER}"
        try:
            for done, row in enumerate(sorted(rows, key=lambda row: row.at), 1):
                self.read(row.id)
                if progress:
                    self.engine.progress("Finding facts and updates", done, len(rows))
        except (ModelError, StoreError) as error:
            return f"Messages are stored, but not read. {error} {LATER}"
        return None

    def after_adding(self, record_ids: list[str], *, with_llm: bool = True) -> None:
        if (why := self.read_new(record_ids)) and why not in self.engine.warned:
            self.engine.warned.add(why)
            warnings.warn(why, OlvidoWarning, stacklevel=3)
        # The messages are stored whatever the LLM does; `Memory.extract` tries again.
        with suppress(ModelError):
            for id in record_ids if with_llm and self.engine.second_reader else ():
                self.extract(id)


def _was_read(lineage: Lineage, row: RecordRow) -> bool:
    """A release did not note `infer=False`. It shows in a claim of which no fact was made."""
    if row.reading is not None or row.role != "user":
        return row.reading == READ
    return all(lineage.fact_of(clause.id) or not is_claim(clause.text) for clause in lineage.parts(row.id))


def _ask_again(view: View) -> None:
    if rows := [row for row in view.lineage.records.values() if _was_read(view.lineage, row)]:
        view.apply(Change(records=[row._replace(reading=WAITING) for row in rows]))


def read_all(engine: Engine, user_id: str, *, again: bool, dry_run: bool) -> ReadReport:
    desk = Desk.of(engine, user_id)
    with desk.view() as view:
        ended = {clause.id for clause in view.lineage.clauses.values() if clause.cause == Cause.INFERRED}
        known = {pair.id for pair in doubts.current(view.lineage)}
        if dry_run:
            copy = view.copy()
            desk = replace(desk, view=lambda: nullcontext(copy), write=lambda operation: operation(copy))
    if again:
        desk.write(_ask_again)
    with desk.view() as view:
        waiting = sorted((row for row in view.lineage.records.values() if row.reading == WAITING), key=lambda r: r.at)
    read = 0
    for done, row in enumerate(waiting, 1):
        read += desk.read(row.id)
        engine.progress("Finding facts and updates", done, len(waiting))
    with desk.view() as view:
        clauses = view.lineage.clauses
        fresh = (c for c in clauses.values() if c.cause == Cause.INFERRED and c.id not in ended)
        pairs = (doubts.ending(view.lineage, clause) for clause in fresh)
        return ReadReport(
            read,
            tuple(as_update(view, pair) for pair in pairs if pair),
            tuple(as_update(view, pair) for pair in doubts.current(view.lineage) if pair.id not in known),
            tuple(as_record(view, c.id) for c in clauses.values() if c.id in ended and c.until is None),
        )
