"""An agent's bounded notes. Each version is a derived record, made from the version before and one session."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from olvido import inputs
from olvido.agent.policies import DEFAULT_BUDGET, bounded, policy_of, prompt_for, token_limit
from olvido.errors import InputError
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.models.chat import ChatModel
from olvido.reasons import Cause
from olvido.recall.present import as_record
from olvido.records import Record, new_id
from olvido.store.rows import Change, ClauseRow, RecordRow
from olvido.upkeep.writing import Entry

MAKER = "notes"
MAX_READ = 4000
"""Characters of a session that one rewrite reads."""


@dataclass(frozen=True, slots=True)
class Notes:
    """Has an `Agent` keep short notes on each user, which its model rewrites after each session.

    Attributes:
        policy: A checkpoint folder of `olvido train-notes`. Without one, the agent's model writes as it is.
        budget: The most characters in the notes. The default is what the policy was trained with, or else 300.
    """

    policy: str | Path | None = None
    budget: int | None = None


class NoteKeeper:
    def __init__(self, engine: Engine, model: ChatModel, notes: Notes) -> None:
        folder, trained_with = Path(notes.policy) if notes.policy else None, DEFAULT_BUDGET
        try:
            trained_with = json.loads((folder / "notes.json").read_bytes())["budget"] if folder else trained_with
        except (OSError, ValueError, KeyError):
            raise InputError(
                f"{folder} is not a checkpoint of `olvido train-notes`. Name one of its step folders."
            ) from None
        self._engine, self._policy, self._prompt = engine, policy_of(model, folder), prompt_for(folder)
        self._budget = inputs.count(trained_with if notes.budget is None else notes.budget, "The budget of notes")

    def update(self, user_id: str, *, open_session: Sequence[str | None] = ()) -> Record | None:
        """Read what the user has said that the notes have not, apart from `open_session`, and return the notes.

        A forget or a rollback erases every version that had read what went, so this carries on from the last that
        had not.
        """
        while True:
            with self._engine.reading(user_id) as view:
                versions = _versions(view.lineage)
                latest = as_record(view, versions[-1].id) if versions else None
                unread = list(_unread(view.lineage, versions, open_session))
                # It was put aside for a version that has gone since, and not because something in it is stale.
                put_aside = any(c.until and not c.successor for v in versions[-1:] for c in view.lineage.parts(v.id))
            if not (unread or put_aside):
                return latest
            self._rewrite(user_id, latest, unread)

    def _rewrite(self, user_id: str, latest: Record | None, clauses: list[ClauseRow]) -> None:
        text = before = latest.text if latest else "none"
        if said := " ".join(clause.statement for clause in clauses)[:MAX_READ]:
            [reply] = self._policy([self._prompt(before, said, self._budget)], token_limit(self._budget))
            text = bounded(reply, self._budget) or before
        sources = (*(clause.id for clause in (latest.clauses if latest else ())), *(clause.id for clause in clauses))
        row, writer = RecordRow(new_id(), "notes", inputs.now(), maker=MAKER), self._engine.writer
        # If the guard refuses what the model wrote, the notes stay as they were, and the session counts as read.
        written, unchanged = writer.draft([Entry(row, text, sources), Entry(row, before, sources, fresh=True)])

        def store(view: View) -> None:
            lineage = view.lineage
            if [version.id for version in _versions(lineage)[-1:]] != ([latest.id] if latest else []):
                return
            # Earlier versions are kept, since each is a source of the next, but are never recalled.
            old = [c for version in _all_versions(lineage) for c in lineage.parts(version.id) if c.until is None]
            view.apply(Change(clauses=[clause._replace(until=row.at, cause=Cause.DERIVED) for clause in old]))
            if writer.admit(view, written):
                writer.admit(view, unchanged)

        self._engine.write(user_id, store)


def _all_versions(lineage: Lineage) -> list[RecordRow]:
    return [row for row in lineage.records.values() if row.kind == "notes" and row.maker == MAKER]


def _is_readable(lineage: Lineage, clause: ClauseRow, now: int) -> bool:
    """A stale value whose update has been erased must not pass for the current one."""
    orphaned = clause.successor is not None and clause.successor not in lineage
    return not (orphaned and lineage.record_of(clause).kind == "episode") and not lineage.has_expired(clause.id, now)


def _versions(lineage: Lineage) -> list[RecordRow]:
    """The newest version that has read only what may still be read, after those that it was made from."""
    sound: dict[str, str | None] = {}
    now = inputs.now()
    for row in _all_versions(lineage):
        cited = [lineage.clauses[source] for source in lineage.sources(row.id)]
        parent = next((c.record_id for c in cited if lineage.record_of(c).kind == "notes"), None)
        if (parent is None or parent in sound) and all(_is_readable(lineage, clause, now) for clause in cited):
            sound[row.id] = parent
    chain, id = [], next(reversed(sound), None)
    while id:
        chain.append(lineage.records[id])
        id = sound[id]
    return chain[::-1]


def _unread(lineage: Lineage, versions: list[RecordRow], open_session: Sequence[str | None]) -> Iterator[ClauseRow]:
    """The next stretch of one session."""
    read, now = {source for version in versions for source in lineage.sources(version.id)}, inputs.now()
    messages = sorted(
        (r for r in lineage.records.values() if r.kind == "episode" and r.role == "user"), key=lambda r: r.at
    )
    waiting = [
        (row.session_id, clause)
        for row in messages
        for clause in lineage.parts(row.id)
        if row.session_id not in open_session and clause.id not in read and _is_readable(lineage, clause, now)
    ]
    size = 0
    for session, clause in waiting:
        if session != waiting[0][0] or (size and size + len(clause.statement) > MAX_READ):
            return
        size += len(clause.statement) + 1
        yield clause
