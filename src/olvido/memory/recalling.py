"""Running a query: its arguments checked, and the models run outside the lock that the search takes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from olvido import inputs
from olvido.errors import InputError
from olvido.inputs import When
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.recall.filters import Filter
from olvido.recall.query import Query, Unembedded
from olvido.recall.rank import Search
from olvido.recall.rerank import MESSAGES, passages

MAX_QUERY = 100_000
_DAY = 86_400 * 10**6
T = TypeVar("T")


def _range(since: When | None, until: When | None) -> Filter | None:
    first, last = inputs.micros(since, "since"), inputs.micros(until, "until")
    # An `until` that is a day runs to its end.
    if since is not None and until is not None and first > last + _DAY:
        raise InputError("since is later than until.")
    limits = {name: value for name, value in (("gte", since), ("lte", until)) if value is not None}
    return Filter({"at": limits}) if limits else None


@dataclass(frozen=True, slots=True, repr=False)
class Recaller:
    engine: Engine
    serving: Callable[[], AbstractContextManager[View]]

    def query(
        self,
        text: str | None,
        k: int,
        as_of: When | None = None,
        filters: Mapping[str, Any] | None = None,
        asked_at: When | None = None,
        since: When | None = None,
        until: When | None = None,
        exclude: Iterable[str] = (),
    ) -> Query:
        """With no text it only says what is in scope."""
        text, k = "" if text is None else inputs.text(text, "The query", MAX_QUERY), inputs.count(k, "k")
        when, embedding = None if as_of is None else inputs.micros(as_of, "as_of"), self.engine.embedding
        asked: datetime | None = None
        if asked_at is not None:
            asked = inputs.moment(inputs.micros(asked_at, "asked_at"), inputs.utc_offset(asked_at))
        filter, said = None if filters is None or filters == {} else Filter(filters), _range(since, until)
        if not isinstance(exclude, Iterable):
            raise InputError("exclude must be a list of ids.")
        excluded = frozenset([exclude] if isinstance(exclude, str) else exclude)
        vectors = {text: embedding([text])[0]} if text else {}
        reader, now = self.engine.reader, inputs.now()
        return Query(text, vectors, k, now, reader, embedding.scale, when, asked, filter, said, excluded)

    def read(self, use: Callable[[View], T]) -> T:
        def attempt() -> T:
            with self.serving() as view:
                self.engine.embedding.check()
                return use(view)

        return self.engine.store.retrying(attempt)

    def search(self, query: Query, use: Callable[[Search], T], *, rerank: bool = False) -> T:
        """A reranked search is made twice, so that nothing is given that was erased while the model read."""
        if rerank:
            wider, texts = self._search(replace(query, k=max(query.k, MESSAGES)), passages)
            query = replace(wider, k=query.k, reranked=self.engine.reranker(query.text, texts) if texts else {})
        return self._search(query, use)[1]

    def _search(self, query: Query, use: Callable[[Search], T]) -> tuple[Query, T]:
        while True:
            try:
                return query, self.read(partial(_searched, query, use))
            except Unembedded as missing:
                text = missing.text
            query = replace(query, vectors={**query.vectors, text: self.engine.embedding([text])[0]})


def _searched(query: Query, use: Callable[[Search], T], view: View) -> T:
    return use(Search(view, query))
