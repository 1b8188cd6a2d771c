"""The verbs that a `Memory` and a branch of one have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from olvido import inputs
from olvido.errors import ForgottenError, InputError, ModelError
from olvido.inputs import When
from olvido.recall.context import build_context, exact_sources
from olvido.recall.links import Links, links_of
from olvido.recall.present import as_record
from olvido.recall.rank import Query, chain, search, versions
from olvido.recall.views import View
from olvido.records import Context, Message, Record, id_of, is_id, new_id
from olvido.store.rows import Change, RecordRow
from olvido.upkeep import extraction, meaning, supersession
from olvido.upkeep.clauses import without_clauses
from olvido.writing import EDGE_KINDS, Entry, Writer

T = TypeVar("T")
MAX_QUERY = 100_000
DERIVED_KINDS = tuple(kind for kind in EDGE_KINDS if kind not in ("episode", "example"))


class Verbs(ABC):
    _writer: Writer

    @abstractmethod
    def _user(self, user_id: str | None) -> str:
        """The checked id of the user meant."""

    @abstractmethod
    def _reading(self, user_id: str) -> AbstractContextManager[View]: ...

    @abstractmethod
    def _write(self, user_id: str, operation: Callable[[View], T]) -> T:
        """Run an operation on the user's view, all or nothing. A branch runs it again when it commits."""

    @abstractmethod
    def _owner(self, id: str) -> str | None: ...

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
    ) -> list[Record]:
        """Store what a user said, or OpenAI-style messages. Returns one record for each message stored.

        Only the newest user turn is taken as said afresh. Every other message loses the clauses that
        restate something forgotten, and is left out if none remain. With `context`, replies record what
        they saw, and the call is refused if any of that has been forgotten since.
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
        )
        newest = max((i for i, (role, _) in enumerate(turns) if role == "user"), default=None)
        saw = context.sources if context else ()
        entries = [
            Entry(row._replace(id=new_id(), role=role), text, () if role == "user" else saw, i == newest, infer)
            for i, (role, text) in enumerate(turns)
        ]
        records = self._store_entries(user, entries)
        if self._writer.llm and infer:
            # The message is stored whatever the LLM does; `Memory.extract` tries again.
            with suppress(ModelError):
                self._extract(user, [record.id for record in records])
        return records

    def _extract(self, user_id: str, record_ids: Iterable[str]) -> None:
        for id in record_ids:
            with self._reading(user_id) as view:
                if id not in view.lineage or not view.lineage.records[id].unextracted:
                    continue
                new, known = extraction.material(view, id)
            if self._writer.llm:
                self._write(user_id, extraction.read(self._writer.llm, new, known))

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
    ) -> Record:
        """Store `new`, and end the validity of what it replaces: a record, its id, or a description of it.

        If nothing current fits the description, `new` is stored all the same. `history` shows the outcome.
        """
        user, old = self._user(user_id), inputs.text(id_of(about), "about", MAX_QUERY)
        session = inputs.optional_name(session_id, "session_id")
        agent, described = inputs.optional_name(agent_id, "agent_id"), inputs.metadata(metadata)
        row = RecordRow(new_id(), "episode", inputs.micros(at), "user", session, agent, metadata=described)
        [draft] = self._writer.draft([Entry(row, inputs.text(new, "new"), fresh=True, infer=infer)])
        description = meaning.describe(self._writer.embedding, old, user, new)
        with self._reading(user) as view:
            self._writer.embedding.check()
            named = [clause.id for clause in view.lineage.wording(old)]
            if not named and (isinstance(about, Record) or is_id(old)):
                raise InputError("That id is not a record of this user. Pass a current one, or a description.")
            meant = (
                meaning.Meant(dict.fromkeys(named, ""))
                if named
                else meaning.find(description, supersession.open_at(view, row.at))
            )
            doubtful = meant.doubtful(view)
        stale = [*meant.matches, *meaning.second_opinion(self._writer.llm, old, doubtful)]

        def operation(view: View) -> Record:
            self._writer.admit(view, draft)
            for clause in filter(None, map(view.lineage.clauses.get, stale)):
                supersession.retire(view, clause, draft.clauses[0], "caller")
            view.apply(Change(records=[view.lineage.records[row.id]._replace(unextracted=False)]))
            return as_record(view, row.id)

        return self._write(user, operation)

    def history(
        self, about: str | Record | None = None, *, user_id: str | None = None, key: str | None = None
    ) -> list[Record]:
        """The versions of one fact, oldest first. Name it by a description, a record, an id, or its `key`."""
        if (about is None) == (key is None):
            raise InputError("history needs either a description or a key.")
        user, now = self._user(user_id), inputs.now()
        text = "" if about is None else inputs.text(id_of(about), "about", MAX_QUERY)
        vector = self._writer.embedding([text])[0] if text and not is_id(text) else None
        with self._reading(user) as view:
            if key is not None:
                rows = sorted((row for row in view.lineage.records.values() if row.key == key), key=lambda row: row.at)
                ids = [row.id for row in rows]
            elif vector is None:
                ids = [clause.id for clause in chain(view, view.lineage.wording(text))]
            else:
                self._writer.embedding.check()
                ids = [clause.id for clause in chain(view, versions(view, Query(text, vector, 1, now, any_time=True)))]
            return [as_record(view, id) for id in ids if not view.lineage.has_expired(id, now)]

    def restore(self, record: str | Record, *, user_id: str | None = None) -> None:
        """Undo a wrong supersession: the record is current again, and is not superseded automatically again."""
        id = inputs.name(id_of(record), "The id")
        if not self._write(self._user(user_id), lambda view: supersession.restore(view, id)):
            raise InputError("That is not a superseded record of this user. `history` lists them.")

    def _store_entries(self, user_id: str, entries: Sequence[Entry]) -> list[Record]:
        drafts = self._writer.draft(entries)

        def operation(view: View) -> list[Record]:
            stored = [draft.entry.record.id for draft in drafts if self._writer.admit(view, draft)]
            return [as_record(view, id) for id in stored]

        return self._write(user_id, operation)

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

        A summary, reflection or notes goes with any one source; a fact or an entity with its last.
        A source passed as a `Record` pins the very clauses that were read.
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
        )
        entry = Entry(row, inputs.text(text, "The text"), source_ids(sources))
        if stored := self._store_entries(self._user(user_id), [entry]):
            return stored[0]
        raise ForgottenError("This restates something that was forgotten, so it was not stored.")

    def get(self, id: str, *, user_id: str | None = None) -> Record | None:
        """A record or a clause by id. None if there is none, or if `user_id` is given and is not its owner."""
        id = inputs.name(id, "id")
        user = self._owner(id) if user_id is None else self._user(user_id)
        if user is None:
            return None
        with self._reading(user) as view:
            if not view.lineage.wording(id) or view.lineage.has_expired(id, inputs.now()):
                return None
            return as_record(view, id)

    def lineage(self, record: str | Record, *, user_id: str | None = None) -> Links:
        """What a record was made from, and what has been made from it."""
        id, now = inputs.name(id_of(record), "The id"), inputs.now()
        with self._reading(self._user(user_id)) as view:
            if not view.lineage.wording(id) or view.lineage.has_expired(id, now):
                raise InputError("That id is not a record of this user.")
            return links_of(view, id, now)

    def screen(self, text: str, *, user_id: str | None = None) -> str:
        """The text less the clauses that restate something forgotten. For whatever you put before a model yourself."""
        inputs.text(text, "The text")
        with self._reading(self._user(user_id)) as view:
            return without_clauses(text, lambda claim: self._writer.guard.blocks(view, claim))

    def recall(
        self,
        query: str,
        *,
        user_id: str | None = None,
        k: int = 5,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
    ) -> list[Record]:
        """The `k` current clauses and derived records that best match, by keywords and vectors together.

        `as_of` gives what held at that time. `filters` names metadata keys, or `kind`, `role`,
        `session_id`, `agent_id` or `key`; a list matches any of its values.
        """
        return self._search(self._user(user_id), query, k, as_of, filters, frozenset())

    def context(
        self,
        query: str,
        *,
        user_id: str | None = None,
        budget: int = 2000,
        k: int = 10,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
        exclude: Iterable[str] = (),
    ) -> Context:
        """Up to `k` memories for your own prompt, in at most `budget` characters.

        `exclude` names records that the prompt holds already.
        """
        user, budget = self._user(user_id), inputs.count(budget, "budget")
        return build_context(user, self._search(user, query, k, as_of, filters, frozenset(exclude)), budget)

    def _search(
        self,
        user: str,
        text: str,
        k: int,
        as_of: When | None,
        filters: Mapping[str, Any] | None,
        exclude: frozenset[str],
    ) -> list[Record]:
        text, k = inputs.text(text, "The query", MAX_QUERY), inputs.count(k, "k")
        if not isinstance(filters, Mapping | None):
            raise InputError("filters must be a mapping from field or metadata key to value.")
        when = None if as_of is None else inputs.micros(as_of, "as_of")
        query = Query(text, self._writer.embedding([text])[0], k, inputs.now(), when, filters or {}, exclude)

        def attempt() -> list[Record]:
            with self._reading(user) as view:
                self._writer.embedding.check()
                return search(view, query)

        return self._writer.store.retrying(attempt)

    def transcript(self, *, user_id: str | None = None, session_id: str | None = None) -> list[Record]:
        """A session's messages in the order they were stored."""
        session, now = inputs.optional_name(session_id, "session_id"), inputs.now()
        with self._reading(self._user(user_id)) as view:
            ids = [row.id for row in view.lineage.session(session) if row.kind == "episode"]
            return [as_record(view, id) for id in ids if not view.lineage.has_expired(id, now)]

    def export(self, *, user_id: str | None = None) -> list[Record]:
        """Every record held for a user, superseded ones too, in the order they were stored."""
        with self._reading(self._user(user_id)) as view:
            return [as_record(view, id) for id in view.lineage.records]


def source_ids(sources: Iterable[str | Record] | str | Record) -> tuple[str, ...]:
    listed = sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    return inputs.ids([id for s in listed for id in (exact_sources(s) if isinstance(s, Record) else [s])], "sources")
