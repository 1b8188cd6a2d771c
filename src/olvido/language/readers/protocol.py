"""What Olvido asks of a reader, and the values that pass between the two."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from olvido.reasons import Reason
from olvido.records import Vectors

T = TypeVar("T")
SURE = 0.5
"""A score of this or more is acted on."""
DOUBTFUL = 0.2
"""From this up to `SURE`, a clause is left for review."""
PAUSE = 6 * 3600 * 10**6
"""Messages that are further apart than this, in microseconds, are two conversations."""
URGENCY = {"health": 1.0, "constraint": 0.85, "people": 0.7, "self": 0.65}
"""The kinds of lasting fact, and how pressing each is for the profile."""
MAX_DOUBTFUL = 12
"""How many near misses an LLM is asked about."""


class Statement(NamedTuple):
    """A stored clause, as a reader is shown it.

    Attributes:
        id: The clause's id.
        text: The clause, with its subject if that was only in the clause before.
        vector: Its embedding, of unit length. It is all zeros for a clause of a long reply that was not embedded.
        record_id: The id of the message that it is part of.
        position: Its place in that message, from 0.
        role: Who said it, or None for a derived record.
        at: When it was said, in microseconds since 1970.
        memo: Where `once` keeps its results.
        session_id: The conversation that it belongs to.
        name: The name of whoever said it.
        before: When updates are looked for, the last few clauses that were said before it.
    """

    id: str
    text: str
    vector: Vectors
    record_id: str
    position: int
    role: str | None
    at: int
    memo: dict[str, Any]
    session_id: str | None = None
    name: str | None = None
    before: tuple["Statement", ...] = ()

    def __repr__(self) -> str:
        return f"Statement({self.id})"

    def once(self, work: Callable[[str], T]) -> T:
        """`work(text)`, remembered until the clause is erased. A reader's own cache would outlive a forget.

        Args:
            work: A function of the text alone.
        """
        kept: dict[object, T] = self.memo.setdefault(self.id, {})
        if work not in kept:
            kept[work] = work(self.text)
        return kept[work]


class Description(NamedTuple):
    """What a forget or a `supersede` is about, made ready for matching.

    Attributes:
        asked: The caller's own words.
        text: The same, as the user would have put it.
        vector: Its embedding.
        topic: Its embedding without its names, which would make every fact about that person look close.
        update: For `supersede`, the embedding of the new fact.
        multilingual: Whether the embedder may be trusted with other languages than English.
        queries: If a trained model is to judge it, the embeddings by which candidates are found.
        everyone: Whether it is being looked for in every user's memory.
    """

    asked: str
    text: str
    vector: Vectors
    topic: Vectors
    update: Vectors | None = None
    multilingual: bool = True
    queries: Vectors | None = None
    everyone: bool = False

    def __repr__(self) -> str:
        return "Description()"

    @property
    def by_embedder(self) -> bool:
        """Whether each clause is judged alone, by its vector and its words."""
        return self.queries is None


class Score(NamedTuple):
    """How surely a description means a statement.

    Attributes:
        value: From 0 to 1. From 0.5 it is a match, from 0.2 it is left for review, and below that it is a near miss.
        why: The reason that a plan shows, if there is a better one than that the reader said so.
    """

    value: float
    why: Reason | None = None


class Verdict(NamedTuple):
    """What a new statement does to a known one. If both scores are low, both statements hold.

    Attributes:
        ends: How surely it makes it untrue. From 0.5 the known one is superseded, and from 0.2 it is in doubt.
        same: How surely it says the same. From 0.5, whatever supersedes one of the two supersedes both.
    """

    ends: float
    same: float = 0


class Asking(NamedTuple):
    """What a reader makes of a message that may ask for something to be forgotten.

    Attributes:
        forget: How surely it does, from 0 to 1.
        refers_back: How surely it means what was just said, as "please forget that" does.
    """

    forget: float
    refers_back: float = 0


class Embed(Protocol):
    """The store's embedder."""

    @property
    def english_only(self) -> bool: ...

    def __call__(self, texts: Sequence[str]) -> Vectors: ...


class Known(Protocol):
    """The speaker's facts in other messages, for a reader to search."""

    @property
    def english_only(self) -> bool:
        """Whether the vectors are the default embedder's."""

    def frequency(self, term: str) -> int:
        """How many of the user's clauses have this term."""

    def holding(self, wanted: Collection[str], last: int) -> Iterable[Statement]:
        """The facts among the `last` clauses that have all these terms."""

    def nearest(self, queries: Vectors, words: str, most: int) -> Sequence[Statement]:
        """The facts that are closest to any of these vectors, and share most with these words, best first."""

    def just_said(self) -> Sequence[Statement]:
        """The facts in the new statement's `before`, the latest first."""


@runtime_checkable
class Reader(Protocol):
    """Makes every judgement about meaning. Subclass `LocalReader` or `RuleReader` to replace some and keep the rest.

    A reader sees one user's text in each call. It must not keep or log it, nor call the memory.
    """

    def claims(self, statement: Statement) -> bool:
        """Whether something that the user said may state a fact. This first stage must be cheap: a lock is held.

        Args:
            statement: A clause of a new message.
        """

    def candidates(self, new: Statement, known: Known) -> Iterable[Statement]:
        """The stored facts that are worth comparing with a new one, best first. A lock is held.

        Args:
            new: The new fact.
            known: Searches the stored ones, by `holding(terms, last)` and `nearest(queries, words, most)`.
        """

    def ends(self, new: Sequence[Statement], known: Sequence[Statement]) -> Mapping[str, Mapping[str, Verdict]]:
        """By the id of each new clause that states a fact, what it does to each known one. No lock is held.

        A new clause that is left out states no fact, and a known one that is left out still holds. On `ModelError`
        the message waits to be read later.

        Args:
            new: A few sentences of one message, as clauses.
            known: Their candidates, which were said earlier. There may be none.
        """

    def lasts(self, statement: Statement) -> float | None:
        """How pressing a new clause is for the profile, from 0 to 1, or None to have it go by its vector and words.

        No lock is held.

        Args:
            statement: A clause that passed `claims`. Its `before` is empty, or is the one clause that it leans on.
        """

    def describe(self, about: str, embed: Embed, user_id: str | None, update: str | None = None) -> Description:
        """Read a request, before any lock is taken.

        Args:
            about: The caller's words.
            embed: Turns a list of texts into vectors.
            user_id: Whose memory it is for, or None for everyone's.
            update: For `supersede`, the new fact.
        """

    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        """By id, the matches and then the near misses, best first. The rest are left out. No lock is held.

        Args:
            description: What `describe` returned.
            statements: The clauses to choose from, each conversation together and in order.
        """

    def asks(self, text: str) -> Asking:
        """Whether the user is asking for something to be forgotten.

        Args:
            text: A few sentences of a new message, which have a word such as "forget" or "delete".
        """

    def answers(self, query: str, statements: Sequence[Statement], scores: Sequence[float]) -> Sequence[float]:
        """How well each statement answers a query. Recall is in this order.

        Args:
            query: What is being recalled.
            statements: The shortlist.
            scores: Their scores by keywords and vectors.
        """


def follows(one: Statement, other: Statement) -> bool:
    """Whether two clauses are of one conversation. A derived record is of none."""
    spoken = one.role is not None and other.role is not None
    return spoken and one.session_id == other.session_id and abs(one.at - other.at) <= PAUSE


def in_doubt(score: Score, why: Reason | None = None) -> Score:
    """A match as something to review. Anything less stays as it is."""
    return Score(0.99 * SURE * score.value, why) if score.value >= SURE else score


def bands(scores: Mapping[str, Score]) -> tuple[dict[str, Reason], dict[str, Reason]]:
    """The matches and the near misses, each with its reason."""
    matches = {id: why or Reason.READER for id, (value, why) in scores.items() if value >= SURE}
    return matches, {id: why or Reason.RELATED for id, (_, why) in scores.items() if id not in matches}


def doubtful(near_misses: Mapping[str, Reason]) -> list[str]:
    """Those that only a threshold kept out, and not another name or identifier."""
    return [id for id, why in near_misses.items() if why is Reason.RELATED][:MAX_DOUBTFUL]
