"""A reader made of patterns, word lists and the embedder."""

from collections.abc import Iterable, Mapping, Sequence

from olvido.language.clauses import is_claim
from olvido.language.readers.protocol import Asking, Description, Embed, Known, Score, Statement, Verdict
from olvido.language.readers.rules import conflicts, meaning


class RuleReader:
    """A `Reader` that needs no model but the embedder. It misses much, and notices no update in English."""

    def claims(self, statement: Statement) -> bool:
        return is_claim(statement.text)

    def candidates(self, new: Statement, known: Known) -> Iterable[Statement]:
        return conflicts.candidates(new, known)

    def ends(self, new: Sequence[Statement], known: Sequence[Statement]) -> Mapping[str, Mapping[str, Verdict]]:
        return {
            later.id: {old.id: Verdict(1) for old in known if conflicts.overrides(later, old)}
            for later in new
            if is_claim(later.text)
        }

    def lasts(self, statement: Statement) -> float | None:
        return None

    def describe(self, about: str, embed: Embed, user_id: str | None, update: str | None = None) -> Description:
        return meaning.describe(embed, about, user_id, update)

    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        return meaning.find(description, statements)

    def asks(self, text: str) -> Asking:
        # Words alone cannot tell "delete my address" from "delete the second paragraph".
        return Asking(0)

    def answers(self, query: str, statements: Sequence[Statement], scores: Sequence[float]) -> Sequence[float]:
        # The rules know no better than keywords and vectors.
        return scores
