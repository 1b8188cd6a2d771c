"""The verbs that only read. A `Memory` and a branch of one have them in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.expiry import as_if_expired
from olvido.inputs import When
from olvido.language.cues import asks_for_earlier
from olvido.lineage import doubts
from olvido.lineage.threads import exported_threads
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.memory.recalling import MAX_QUERY, Recaller
from olvido.recall.context import PROFILE_SIZE, Budget, Unit, build_context, profile_of
from olvido.recall.links import Links, links_of
from olvido.recall.present import as_record, as_update
from olvido.recall.rank import Search
from olvido.recall.versions import chain
from olvido.records import WITHHELD_MARK, Context, Record, Screened, Update, id_of, is_id


def _versions(search: Search) -> list[Record]:
    """The best match and its likely other versions. If supersession links it to any, those are known."""
    # A summary or a reply that echoes a fact may match better than the fact.
    view = search.view
    best = sorted(search.ranked[:3], key=lambda hit: not view.lineage.is_told(hit.clause))[:1]
    linked = chain(view, [hit.clause for hit in best])
    found = linked if len(linked) > 1 else chain(view, search.versions())
    return [as_record(view, c.id) for c in found if not view.lineage.has_expired(c.id, search.query.now)]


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

    def _recaller(self, user_id: str | None) -> Recaller:
        return Recaller(self.engine, partial(self._serving, self._user(user_id)))

    def recall(
        self,
        query: str,
        *,
        user_id: str | None = None,
        k: int = 5,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
        since: When | None = None,
        until: When | None = None,
        asked_at: When | None = None,
        rerank: bool = False,
        explain: bool = False,
    ) -> list[Record]:
        """The current facts, clauses and derived records that best answer a query, each read in its conversation.

        It holds nothing back. For a prompt use `context`, which leaves out credentials and what is beside the point.

        Args:
            query: A question, or any text.
            user_id: Whose memory. A transaction knows its own.
            k: How many to return, at most.
            as_of: Give what held at this time, and not what holds now.
            filters: What metadata keys, or `kind`, `role`, `name`, `session_id`, `agent_id`, `key` or `at`, must be:
                a value, a list of values, or operators such as `{"gte": 5}`. `AND`, `OR` and `NOT` join filters.
            since: Only what was said at or after this time. A date is a day on the speaker's own calendar.
            until: Only what was said at or before this time, or on this day.
            asked_at: The time that "last month" in the query is counted from. The default is `as_of`, or else now.
            rerank: Have a cross-encoder read the best 30 messages. It is slower, and more often right.
            explain: Fill in each hit's `why`.
        """
        recaller, text = self._recaller(user_id), inputs.text(query, "The query", MAX_QUERY)
        asked = recaller.query(text, k, as_of, filters, asked_at, since, until)
        return recaller.search(
            asked, lambda search: [search.record(hit, explain=explain) for hit in search.best()], rerank=rerank
        )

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
        since: When | None = None,
        until: When | None = None,
        asked_at: When | None = None,
        rerank: bool = False,
        unit: Unit = "characters",
        profile: bool | int = True,
        floor: bool = True,
    ) -> Context:
        """The user's profile and what bears on a message, as text for your own prompt: dated, attributed and in order.

        Args:
            query: The message that the prompt is for.
            user_id: Whose memory. A transaction knows its own.
            budget: The most that the text may have, in `unit`.
            k: How many memories it may have at most, besides the profile.
            as_of: Give what held at this time, and not what holds now.
            filters: What metadata keys, or `kind`, `role`, `name`, `session_id`, `agent_id`, `key` or `at`, must be:
                a value, a list of values, or operators such as `{"gte": 5}`. `AND`, `OR` and `NOT` join filters.
            exclude: The ids of records that the prompt holds already.
            since: Only what was said at or after this time. A date is a day on the speaker's own calendar.
            until: Only what was said at or before this time, or on this day.
            asked_at: The time that "last month" in the query is counted from. The default is `as_of`, or else now.
            rerank: Have a cross-encoder read the best 30 messages. It is slower, and more often right.
            unit: `"characters"`, `"tokens"` for a cautious estimate, or your tokenizer's `encode`.
            profile: Whether to lead with the profile, or the most characters for it in place of 500.
            floor: With False, the best `k` are given however little they have to do with the query.
        """
        recaller, room = self._recaller(user_id), Budget.of(inputs.count(budget, "budget"), unit)
        size = PROFILE_SIZE * profile if isinstance(profile, bool) else inputs.count(profile, "profile")
        text = inputs.text(query, "The query", MAX_QUERY)
        asked = recaller.query(text, k, as_of, filters, asked_at, since, until, exclude)
        asked = replace(asked, any_time=asks_for_earlier(text))
        return recaller.search(asked, partial(build_context, budget=room, profile=size, floor=floor), rerank=rerank)

    def profile(
        self,
        *,
        user_id: str | None = None,
        budget: int = PROFILE_SIZE,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
    ) -> Context:
        """The few lasting facts that an assistant should always know: health, constraints, close people and self.

        It is chosen afresh from what holds, so an update or a forget shows in it at once.

        Args:
            user_id: Whose memory. A transaction knows its own.
            budget: The most characters that the text may have.
            as_of: Give what held at this time, and not what holds now.
            filters: As for `recall`.
        """
        recaller, size = self._recaller(user_id), inputs.count(budget, "budget")
        return recaller.read(partial(profile_of, query=recaller.query(None, 1, as_of, filters), size=size))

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
        if text and not is_id(text):
            recaller = self._recaller(user)
            return recaller.search(replace(recaller.query(text, 1), any_time=True), _versions)
        with self._serving(user) as view:
            if key is not None:
                ids = [row.id for row in view.lineage.with_key(key)]
            else:
                ids = [clause.id for clause in chain(view, view.lineage.wording(text))]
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

        Last comes a record of the kind `thread` for each saved thread.

        Args:
            user_id: Whose memory. A transaction knows its own.
        """
        with self._reading(self._user(user_id)) as view:
            whole = view.whole()
            threads = (record for record, _ in exported_threads(view.lineage, view.user_id))
            return [*(as_record(whole, id) for id in whole.lineage.records), *threads]
