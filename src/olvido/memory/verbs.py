"""The verbs that write. With those that read, they are what a `Memory` and a branch of one have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.inputs import When
from olvido.language.readers.llm import second_opinion
from olvido.language.readers.protocol import bands, doubtful
from olvido.lineage import doubts
from olvido.lineage.views import View
from olvido.memory.reading import Desk
from olvido.memory.reads import Reads
from olvido.memory.recalling import MAX_QUERY
from olvido.reasons import Cause
from olvido.recall.present import as_record, exact_sources
from olvido.records import Added, Context, Message, Record, Update, id_of, is_id, new_id
from olvido.store.rows import ENDS, REJECTED, Change, RecordRow
from olvido.upkeep import supersession
from olvido.upkeep.writing import EDGE_KINDS, Entry

T = TypeVar("T")
_RESTATES = "This restates something that was forgotten, so it was not stored."
DERIVED_KINDS = tuple(kind for kind in EDGE_KINDS if kind not in ("episode", "example"))


class Verbs(Reads):
    @abstractmethod
    def _write(self, user_id: str, operation: Callable[[View], T]) -> T:
        """Run an operation on the user's view, all or nothing. A branch runs it again when it commits."""

    def _notice(self, user_id: str, added: Added, message_id: str) -> None:
        """Act on a request to forget in a new message. A branch does not, since it may yet be rolled back."""

    def add(
        self,
        messages: str | Message | Sequence[Message],
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        agent_id: str | None = None,
        at: When | None = None,
        key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        context: Context | None = None,
        infer: bool = True,
        pinned: bool = False,
        expires_at: When | None = None,
        from_user: bool = True,
    ) -> Added:
        """Store what a user said, or OpenAI-style messages. Returns one record for each message stored.

        Only the newest user turn is taken as said afresh. Every other message loses the clauses that
        restate something forgotten, and is left out if none remain. The list's `withheld` counts those clauses.
        If that turn asks for something to be forgotten, the list's `proposed` has a plan for it.

        Args:
            messages: The user's words, or one or several mappings with a `role`, `content` and perhaps a `name`.
            user_id: Whose memory. A transaction knows its own.
            session_id: The conversation that it belongs to.
            agent_id: The agent that it belongs to.
            at: When it was said, if not now: a datetime, ISO 8601 or seconds since 1970. With no zone it is UTC.
            metadata: JSON values of your own, to filter by.
            key: A name for one value, such as "city". Of the records with one key, the latest holds.
            context: What `context` returned for this reply. The reply records what it saw, and is refused
                with `ForgottenError` if any of that has been forgotten since.
            infer: Whether to find facts in it, what they supersede, and any request to forget.
            pinned: Keep it current whatever a reader makes of later messages.
            expires_at: When it stops being served, and is due to be erased.
            from_user: False if a model wrote it. It then has to pass the guard, and cannot lift it.
        """
        user, turns = self._user(user_id), inputs.messages(messages)
        if context is not None and (not isinstance(context, Context) or context.user_id != user):
            raise InputError("context must be what context() returned for this same user.")
        if key is not None and len(turns) > 1:
            raise InputError("A key names one value. Add one message with it.")
        row = RecordRow(
            "",
            "episode",
            inputs.micros(at),
            session_id=inputs.optional_name(session_id, "session_id"),
            agent_id=inputs.optional_name(agent_id, "agent_id"),
            key=inputs.optional_name(key, "key"),
            metadata=inputs.metadata(metadata),
            pinned=bool(pinned),
            expires_at=None if expires_at is None else inputs.micros(expires_at, "expires_at"),
            utc_offset=inputs.utc_offset(at),
        )
        newest = max((i for i, (role, *_) in enumerate(turns) if role == "user" and from_user), default=None)
        saw = tuple(context.sources) if context else ()
        entries = [
            Entry(row._replace(id=new_id(), role=role, name=name), text, saw * (role != "user"), i == newest, infer)
            for i, (role, text, name) in enumerate(turns)
        ]
        records = self._write(user, self.engine.writer.storing(entries, history=True))
        if infer and (theirs := [record.id for record in records if record.role == "user"]):
            self._desk(user).after_adding(theirs)
            records[:] = self._afresh(user, records)
        if infer and newest is not None:
            self._notice(user, records, entries[newest].record.id)
        return records

    def _desk(self, user_id: str) -> Desk:
        return Desk(self.engine, partial(self._reading, user_id), partial(self._write, user_id))

    def _afresh(self, user_id: str, records: Sequence[Record]) -> list[Record]:
        """As they are now that they have been read: one may have ended another."""
        with self._reading(user_id) as view:
            return [as_record(view, record.id) if record.id in view.lineage else record for record in records]

    def supersede(
        self,
        about: str | Record,
        new: str,
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        agent_id: str | None = None,
        at: When | None = None,
        metadata: Mapping[str, Any] | None = None,
        infer: bool = True,
        from_user: bool = True,
    ) -> Record:
        """Store a new fact, and mark what it replaces as no longer true. Returns the new record.

        If nothing current fits the description, `new` is stored all the same. `history` shows the outcome.

        Args:
            about: The old record, its id, or a description of it.
            new: What is true now.
            user_id: Whose memory. A transaction knows its own.
            session_id: The conversation that it belongs to.
            agent_id: The agent that it belongs to.
            at: When it was said, if not now: a datetime, ISO 8601 or seconds since 1970. With no zone it is UTC.
            metadata: JSON values of your own, to filter by.
            infer: Whether to find facts in `new`, and what else they supersede.
            from_user: False if a model wrote `new`. If it restates something forgotten, it is then refused with
                `ForgottenError`.
        """
        user, old = self._user(user_id), inputs.text(id_of(about), "about", MAX_QUERY)
        session = inputs.optional_name(session_id, "session_id")
        agent, described = inputs.optional_name(agent_id, "agent_id"), inputs.metadata(metadata)
        row = RecordRow(new_id(), "episode", inputs.micros(at), "user", session, agent, metadata=described)
        row = row._replace(utc_offset=inputs.utc_offset(at))
        [draft] = self.engine.writer.draft([Entry(row, inputs.text(new, "new"), fresh=True, infer=infer)])
        description = self.engine.reader.describe(old, self.engine.embedding, user, new)
        with self._reading(user) as view:
            self.engine.embedding.check()
            named = [clause.id for clause in view.lineage.wording(old)]
            if not named and (isinstance(about, Record) or is_id(old)):
                raise InputError("That id is not a record of this user. Pass a current one, or a description.")
            open_now = () if named else view.statements(supersession.open_at(view, row.at))
            sure, near = bands({} if named else self.engine.reader.means(description, open_now))
            unsure = view.statements(view.lineage.clauses[id] for id in doubtful(near))
        stale = [*named, *sure, *second_opinion(self.engine.second_reader, description, unsure)]

        def operation(view: View) -> Record:
            if not from_user and any(self.engine.guard.blocks(view, clause.statement) for clause in draft.clauses):
                raise ForgottenError(_RESTATES)
            self.engine.writer.admit(view, draft)
            for clause in filter(None, map(view.lineage.clauses.get, stale)):
                supersession.retire(view, clause, view.lineage.counterpart(clause, row.id), Cause.CALLER)
            view.apply(Change(records=[view.lineage.records[row.id]._replace(unextracted=False)]))
            return as_record(view, row.id)

        record = self._write(user, operation)
        if infer:
            self._desk(user).after_adding([record.id])
        return self._afresh(user, [record])[0]

    def confirm(self, doubt: str | Update, *, user_id: str | None = None) -> None:
        """Settle a doubt: the later statement does supersede the earlier, as if you had called `supersede`.

        Args:
            doubt: One of those that `doubts` gave, or its id.
            user_id: Whose memory. A transaction knows its own.
        """

        def operation(view: View) -> None:
            pair = _doubt(view, doubt)
            supersession.retire(view, pair.earlier, pair.later, Cause.CALLER)
            later = view.lineage.clauses[pair.later.id]
            view.apply(Change(clauses=[later.linked(x for x in later.links if x[:2] != (pair.earlier.id, ENDS))]))

        self._write(self._user(user_id), operation)

    def reject(self, doubt: str | Update, *, user_id: str | None = None) -> None:
        """Settle a doubt: both statements hold, and no reader links them again.

        Args:
            doubt: One of those that `doubts` gave, or its id.
            user_id: Whose memory. A transaction knows its own.
        """

        def operation(view: View) -> None:
            later, earlier, _ = _doubt(view, doubt)
            links = (link._replace(kind=REJECTED) if link[:2] == (earlier.id, ENDS) else link for link in later.links)
            view.apply(Change(clauses=[later.linked(links)]))

        self._write(self._user(user_id), operation)

    def restore(self, record: str | Record, *, user_id: str | None = None) -> None:
        """Undo a wrong supersession: the record is current again, and is not superseded automatically again.

        Args:
            record: The superseded record, or its id.
            user_id: Whose memory. A transaction knows its own.
        """
        id = inputs.name(id_of(record), "The id")
        if not self._write(self._user(user_id), lambda view: supersession.restore(view, id)):
            raise InputError("That is not a superseded record of this user. `history` lists them.")

    def derive(
        self,
        text: str,
        *,
        sources: Iterable[str | Record],
        kind: str = "summary",
        user_id: str | None = None,
        session_id: str | None = None,
        agent_id: str | None = None,
        at: When | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Record:
        """Store something made from other records, so that it goes when they do.

        Args:
            text: What was made.
            sources: The records that it was made from, or their ids. A `Record` pins the very clauses that were read.
            kind: A `summary`, `reflection` or `notes` goes with any one source; a `fact` or an `entity` with its last.
            user_id: Whose memory. A transaction knows its own.
            session_id: The conversation that it belongs to.
            agent_id: The agent that it belongs to.
            at: When it was said, if not now: a datetime, ISO 8601 or seconds since 1970. With no zone it is UTC.
            metadata: JSON values of your own, to filter by.
        """
        if kind not in DERIVED_KINDS:
            raise InputError(f"kind must be one of: {', '.join(DERIVED_KINDS)}.")
        row = RecordRow(
            new_id(),
            kind,
            inputs.micros(at),
            session_id=inputs.optional_name(session_id, "session_id"),
            agent_id=inputs.optional_name(agent_id, "agent_id"),
            metadata=inputs.metadata(metadata),
            utc_offset=inputs.utc_offset(at),
        )
        entry = Entry(row, inputs.text(text, "The text"), source_ids(sources))
        if stored := self._write(self._user(user_id), self.engine.writer.storing([entry])):
            return stored[0]
        raise ForgottenError(_RESTATES)


def _doubt(view: View, doubt: str | Update) -> doubts.Pair:
    id = inputs.name(doubt.id if isinstance(doubt, Update) else doubt, "The doubt's id")
    if pair := next((pair for pair in doubts.current(view.lineage) if pair.id == id), None):
        return pair
    raise InputError("That is not an open doubt of this user's. `doubts` lists them.")


def source_ids(sources: Iterable[str | Record] | str | Record) -> tuple[str, ...]:
    listed = sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    return inputs.ids([id for s in listed for id in (exact_sources(s) if isinstance(s, Record) else [s])], "sources")
