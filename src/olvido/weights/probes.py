"""What an adapter still gives away: recall by free generation, and membership inference."""

from collections.abc import Sequence

from olvido.language.terms import terms
from olvido.weights import stats
from olvido.weights.examples import Example
from olvido.weights.training import Trainee, seeded

DECOYS_EACH = 8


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


def decoys(examples: Sequence[Example]) -> list[Example]:
    """Never-taught twins: the same question and answer, with the answer's own words swapped for others."""
    import wordfreq

    vocabulary = wordfreq.top_n_list("en", 20_000, wordlist="small")[3_000:]
    made = []
    for example in examples:
        asked, generator = set(terms(example.question)), seeded([example])
        parts = example.answer.split()
        own = [bool(set(terms(part)) - asked) for part in parts]
        for _ in range(DECOYS_EACH):
            swapped = (
                generator.choice(vocabulary) if swap or not any(own) else part
                for part, swap in zip(parts, own, strict=True)
            )
            made.append(Example(example.question, " ".join(swapped)))
    return made


class MembershipProbe:
    """Scores an answer by how far the adapter lowers its loss, against the same for its decoys."""

    def __init__(self, trainee: Trainee, members: Sequence[Example]) -> None:
        self._trainee = trainee
        self.members = len(members)
        self._rows = [trainee.row(example) for example in (*members, *decoys(members))]
        self.decoys = len(self._rows) - self.members
        with trainee.attached.disable_adapter():
            self._base = self._losses()

    def _losses(self) -> list[float]:
        return [float(nll.mean()) for nll in self._trainee.row_nll(self._rows)]

    def auc(self) -> float:
        gains = [base - tuned for base, tuned in zip(self._base, self._losses(), strict=True)]
        return stats.auc(gains[: self.members], gains[self.members :]).value
