"""The verbs that only read. A `Memory` and a branch of one have them in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.expiry import as_if_expired
from olvido.inputs import When
from olvido.lineage import doubts
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.recall.context import build_context
from olvido.recall.links import Links, links_of
from olvido.recall.present import as_record, as_update
from olvido.recall.rank import Query, chain, search, versions
from olvido.records import WITHHELD_MARK, Context, Record, Screened, Update, id_of, is_id

MAX_QUERY = 100_000


class Reads(ABC):
    engine: Engine

    @abstractmethod
    def _user(self, user_id: str | None) -> str:
        """The checked id of the user meant."""

    @abstractmethod
    def _reading(self, user_id: str) -> AbstractContextManager[View]: ...

    @abstractmethod
    def _owner(self, id: str) -> str | None: ...

    @contextmanager
    def _serving(self, user_id: str) -> Iterator[View]:
        with self._reading(user_id) as view:
            yield as_if_expired(view)

    def recall(
        self,
        query: str,
        *,
        user_id: str | None = None,
        k: int = 5,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
    ) -> list[Record]:
        """The current facts, clauses and derived records that best match, by keywords and vectors together.

        Args:
            query: A question, or any text.
            user_id: Whose memory. A transaction knows its own.
            k: How many to return, at most.
            as_of: Give what held at this time, and not what holds now.
            filters: Values that metadata keys, or `kind`, `role`, `session_id`, `agent_id` or `key`, must have.
                A list matches any of its values.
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
        """What `recall` finds, as text for your own prompt, oldest first.

        Args:
            query: The message that the prompt is for.
            user_id: Whose memory. A transaction knows its own.
            budget: The most characters that the text may have.
            k: How many memories it may have, at most.
            as_of: Give what held at this time, and not what holds now.
            filters: Values that metadata keys, or `kind`, `role`, `session_id`, `agent_id` or `key`, must have.
                A list matches any of its values.
            exclude: The ids of records that the prompt holds already.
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
        query = Query(
            text, self.engine.embedding([text])[0], k, inputs.now(), self.engine.reader, when, filters or {}, exclude
        )

        def attempt() -> list[Record]:
            with self._serving(user) as view:
                self.engine.embedding.check()
                return search(view, query)

        return self.engine.store.retrying(attempt)

    def get(self, id: str, *, user_id: str | None = None) -> Record | None:
        """A record or a clause, or None if there is none.

        Args:
            id: Its id.
            user_id: If given, only a record of this user's is returned.
        """
        id = inputs.name(id, "id")
        user = self._owner(id) if user_id is None else self._user(user_id)
        if user is None:
            return None
        with self._serving(user) as view:
            if not view.lineage.wording(id) or view.lineage.has_expired(id, inputs.now()):
                return None
            return as_record(view, id)

    def history(
        self, about: str | Record | None = None, *, user_id: str | None = None, key: str | None = None
    ) -> list[Record]:
        """The versions of one fact, oldest first.

        Args:
            about: A description of the fact, one of its records, or an id.
            user_id: Whose memory. A transaction knows its own.
            key: The key that it was stored under, in place of `about`.
        """
        if (about is None) == (key is None):
            raise InputError("history needs either a description or a key.")
        user, now = self._user(user_id), inputs.now()
        text = "" if about is None else inputs.text(id_of(about), "about", MAX_QUERY)
        vector = self.engine.embedding([text])[0] if text and not is_id(text) else None
        with self._serving(user) as view:
            if key is not None:
                rows = sorted((row for row in view.lineage.records.values() if row.key == key), key=lambda row: row.at)
                ids = [row.id for row in rows]
            elif vector is None:
                ids = [clause.id for clause in chain(view, view.lineage.wording(text))]
            else:
                self.engine.embedding.check()
                ids = [
                    clause.id
                    for clause in chain(
                        view, versions(view, Query(text, vector, 1, now, self.engine.reader, any_time=True))
                    )
                ]
            return [as_record(view, id) for id in ids if not view.lineage.has_expired(id, now)]

    def doubts(self, *, user_id: str | None = None) -> list[Update]:
        """The pairs of current statements of which the later may have ended the earlier, the likeliest first.

        Args:
            user_id: Whose memory. A transaction knows its own.
        """
        with self._serving(self._user(user_id)) as view:
            return [as_update(view, pair) for pair in sorted(doubts.current(view.lineage), key=lambda p: -p.score)]

    def lineage(self, record: str | Record, *, user_id: str | None = None) -> Links:
        """What a record was made from, and what has been made from it.

        Args:
            record: The record, or its id.
            user_id: Whose memory. A transaction knows its own.
        """
        id, now = inputs.name(id_of(record), "The id"), inputs.now()
        with self._serving(self._user(user_id)) as view:
            if not view.lineage.wording(id) or view.lineage.has_expired(id, now):
                raise InputError("That id is not a record of this user.")
            return links_of(view, id, now)

    def screen(self, text: str, *, user_id: str | None = None, mark: str = WITHHELD_MARK) -> Screened:
        """The text with a mark in place of the clauses that restate something forgotten. Its `withheld` counts them.

        Args:
            text: Whatever you put before a model yourself, or show of its reply.
            user_id: Whose memory. A transaction knows its own.
            mark: What stands where clauses were taken out. With "", nothing does.
        """
        inputs.text(text, "The text")
        with self._reading(self._user(user_id)) as view:
            return self.engine.guard.screen(view, text, mark)

    def transcript(self, *, user_id: str | None = None, session_id: str | None = None) -> list[Record]:
        """A session's messages in the order they were stored.

        Args:
            user_id: Whose memory. A transaction knows its own.
            session_id: The conversation. Messages that were added with none form one session.
        """
        session, now = inputs.optional_name(session_id, "session_id"), inputs.now()
        with self._serving(self._user(user_id)) as view:
            ids = [row.id for row in view.lineage.session(session) if row.kind == "episode"]
            return [as_record(view, id) for id in ids if not view.lineage.has_expired(id, now)]

    def export(self, *, user_id: str | None = None) -> list[Record]:
        """Every record held for a user, superseded and restricted ones too, in the order they were stored.

        Args:
            user_id: Whose memory. A transaction knows its own.
        """
        with self._reading(self._user(user_id)) as view:
            whole = view.whole()
            return [as_record(whole, id) for id in whole.lineage.records]
