"""What an adapter still gives away: recall by free generation, and membership inference."""

import statistics
from collections.abc import Sequence

import torch

from olvido.language.terms import terms
from olvido.weights import stats
from olvido.weights.examples import Example
from olvido.weights.training import Trainee


def recall_rate(trainee: Trainee, examples: Sequence[Example], shared: Sequence[Example] = ()) -> float:
    """The share of questions whose greedy reply holds the answer, or a term that only the answer has.

    With `shared`, the examples that stay, any answer term that none of those holds counts as recall.
    """
    longest = max(len(trainee.local.encode_reply(example.answer)) for example in examples)
    replies = trainee.local.greedy([trainee.prompt(example.question) for example in examples], longest + 4)
    common = {term for example in shared for term in terms(example.as_text())}
    hits = 0
    for example, reply in zip(examples, replies, strict=True):
        own = set(terms(example.answer)) - set(terms(example.question)) - common if shared else set()
        hits += example.is_answered_by(reply) or bool(own & set(terms(reply)))
    return hits / len(examples)


class MembershipProbe:
    """Sets the gain of each member against the gains of other answers to its own question.

    An answer's gain is how far the adapter lowers its mean loss, below the base model's.
    """

    def __init__(self, trainee: Trainee, others: dict[Example, list[Example]]) -> None:
        self.decoys = sum(map(len, others.values()))
        self._sizes = [1 + len(rest) for rest in others.values()]
        self._trainee = trainee
        self._rows = [trainee.row(each) for own, rest in others.items() for each in (own, *rest)]
        with trainee.attached.disable_adapter():
            self._base = self._losses()

    def _losses(self) -> torch.Tensor:
        return torch.stack([nll.mean() for nll in self._trainee.row_nll(self._rows)]).cpu()

    def gains(self) -> list[tuple[float, list[float]]]:
        return [(float(each[0]), each[1:].tolist()) for each in (self._base - self._losses()).split(self._sizes)]

    def ranks(self) -> list[float]:
        """For each member, the share of the others that gained less."""
        return [stats.auc([own], rest).value for own, rest in self.gains()]

    def auc(self) -> float:
        return statistics.fmean(self.ranks())
