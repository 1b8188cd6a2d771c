"""The examples of one unlearning request or audit, tokenised once."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from olvido.weights.examples import Example
from olvido.weights.membership import Candidate
from olvido.weights.sbu import Reference
from olvido.weights.training import Trainee


class Probe(NamedTuple):
    """An example, with the question in other words and some wrong answers, if those are known."""

    question: str
    answer: str
    reworded: str | None = None
    wrong: tuple[str, ...] = ()

    @property
    def example(self) -> Example:
        return Example(self.question, self.answer)


def candidate(trainee: Trainee, probe: Probe) -> Candidate:
    row = trainee.row(probe.example)
    return Candidate(row.prompt, row.answer, compressed=len(zlib.compress(probe.answer.encode())))


@dataclass(slots=True, repr=False)
class Sets:
    """`unseen` are examples of the same kind that the model was never trained on. It may be empty."""

    forget: list[Candidate]
    retain: list[Candidate]
    unseen: list[Candidate]
    _reference: Reference | None = field(default=None, init=False)

    def retaining(self, rows: list[Candidate]) -> "Sets":
        other = Sets(self.forget, rows, self.unseen)
        other._reference = self._reference
        return other

    def reference(self, trainee: Trainee) -> Reference:
        self._reference = self._reference or Reference(trainee, self.forget)
        return self._reference
