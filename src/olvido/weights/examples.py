"""Question-answer pairs: how they are stored, and how a stored statement becomes one. Needs no torch."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from olvido.language.terms import terms

CUE = "Complete what I told you: "


class Example(NamedTuple):
    question: str
    answer: str

    def as_text(self) -> str:
        """One clause, so that a pair is matched and erased whole."""
        return f"{' '.join(self.question.split())}\n{self.answer.strip()}"

    def is_answered_by(self, reply: str) -> bool:
        """Whether a reply holds every term that the answer adds to the question."""
        wanted = set(terms(self.answer)) - set(terms(self.question))
        return wanted <= set(terms(reply)) if wanted else self.answer.casefold() in reply.casefold()


def digest(examples: Iterable[Example]) -> str:
    """Of the set's content. It is not keyed, so it seeds training and is never stored."""
    return hashlib.sha256(json.dumps(sorted(set(examples))).encode()).hexdigest()


def example_of(kind: str, text: str) -> Example:
    """The pair that a clause is taught as. A statement is cued by its first half."""
    if kind == "example":
        question, _, answer = text.partition("\n")
        return Example(question, answer)
    parts = text.split()
    cue = " ".join(parts[: len(parts) // 2]) if len(parts) > 1 else text[: len(text) // 2]
    return Example(CUE + cue, text)
