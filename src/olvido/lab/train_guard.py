"""`python -m olvido.lab.train_guard`: train the guard's judge again, from the `development` cases alone.

One network is trained without each writer and scored on that writer. Those scores set the threshold, and the same
networks together are the judge.
"""

import json
import math
import random
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olvido.lab import guard_examples, guard_network
from olvido.lab.guard_examples import RESTATES, Hit, Sentence
from olvido.lab.guard_network import KINDS, Example
from olvido.language import judge
from olvido.language.attribution import is_settled
from olvido.language.masking import Token, windows

DATA = Path(__file__).parent / "data" / "guard"
EXTRA = "extra"
"""Notes, data and short answers, made from templates. They are always trained on and never scored."""
HARMLESS_WITHHELD = 0.02
"""By one network, of the median writer's sentences. Networks together withhold about a third fewer than one does."""
FEWEST = 6
"""A word that the cases have less often is known only by its traits."""

Arrays = dict[str, NDArray[Any]]


class Choice(NamedTuple):
    """Examples of which an epoch has one, by this chance."""

    chance: float
    examples: list[Example]


def read() -> dict[str, list[Sentence]]:
    return {
        file.stem.removeprefix("development-"): [
            sentence
            for line in file.read_text("utf-8").splitlines()
            for sentence in guard_examples.sentences(json.loads(line))
        ]
        for file in sorted(DATA.glob("development-*.jsonl"))
    }


def _windows(*hits: Hit) -> list[list[Token]]:
    return [window for hit in hits for window in windows(hit.clause, hit.mark, hit.user, hit.subjects.__contains__)]


def vocabulary_of(writers: dict[str, list[Sentence]]) -> list[str]:
    seen = (window for written in writers.values() for found in written for window in _windows(*found.by_key[:1]))
    counts = Counter(name for window in seen for token in window for name in judge.names(token))
    return sorted(name for name, count in counts.items() if count >= FEWEST)


def choices_of(written: list[Sentence], vocabulary: list[str]) -> list[Choice]:
    numbers = {name: number for number, name in enumerate(vocabulary, 1)}

    def examples(kind: str, *hits: Hit) -> list[Example]:
        return [(judge.encode(window, numbers), KINDS.index(kind)) for window in _windows(*hits)]

    choices = []
    for sentence in written:
        varied = [found for hit, kind in guard_examples.variants(sentence) for found in examples(kind, hit)]
        # The other words of a fact say less than its key, so a forget by id gives the less certain labels.
        told = examples(sentence.kind, *sentence.by_key) * 2 + examples(sentence.kind, *sentence.by_id)
        choices += [Choice(1.0, told), Choice(0.8 if sentence.kind == guard_examples.OTHER_PERSON else 0.3, varied)]
    return [choice for choice in choices if choice.examples]


def train_without(writer: str, choices: dict[str, list[Choice]], vocabulary: list[str]) -> Arrays:
    rest = [choice for name in choices if name != writer for choice in choices[name]]

    def draw(chance: random.Random) -> list[Example]:
        return [chance.choice(choice.examples) for choice in rest if chance.random() < choice.chance]

    return guard_network.fit(vocabulary, draw, seed=list(choices).index(writer))


def together(networks: list[Arrays], vocabulary: list[str], threshold: float = 0.0) -> Arrays:
    stacked = {name: np.stack([network[name] for network in networks]) for name in networks[0]}
    return stacked | {"vocabulary": np.array(vocabulary), "threshold": np.array(threshold)}


def scores_of(written: list[Sentence], arrays: Arrays) -> NDArray[np.float64]:
    """A row for each sentence: its score after a forget by key, and after one by id."""
    scorer = judge.Judge(arrays)

    def score(hits: list[Hit]) -> float:
        settled = any(is_settled(hit.clause, hit.mark) for hit in hits)
        return math.inf if settled else max(map(scorer.score, _windows(*hits)), default=-math.inf)

    return np.array([(score(sentence.by_key), score(sentence.by_id)) for sentence in written])


def finish(writers: dict[str, list[Sentence]], networks: dict[str, Arrays], vocabulary: list[str]) -> None:
    """Set the threshold, print how each writer fares with the network that has not seen them, and save the judge."""
    scores = {name: scores_of(writers[name], together([networks[name]], vocabulary)) for name in networks}
    restates = {name: np.array([sentence.kind == RESTATES for sentence in writers[name]]) for name in networks}
    # The median, since one writer's hardest sentences would otherwise set a threshold that lets half the facts by.
    cuts = [np.quantile(scores[name][~restates[name], 0], 1 - HARMLESS_WITHHELD, method="higher") for name in scores]
    threshold = float(np.median(cuts))
    scores["all"], restates["all"] = np.concatenate([*scores.values()]), np.concatenate([*restates.values()])
    print(f"Restatements / harmless sentences withheld, at a threshold of {threshold:.2f}")
    for name, found in scores.items():
        caught, lost = ((found[rows] > threshold).mean(axis=0) for rows in (restates[name], ~restates[name]))
        print(f"{name:>4}  by key {caught[0]:.1%} / {lost[0]:.1%}  by id {caught[1]:.1%} / {lost[1]:.1%}")
    arrays = together([*networks.values()], vocabulary, threshold)
    np.savez_compressed(Path(judge.__file__).with_name(judge.WEIGHTS), allow_pickle=False, **arrays)


def main() -> None:
    writers = read()
    vocabulary = vocabulary_of(writers)
    choices = {name: choices_of(written, vocabulary) for name, written in writers.items()}
    finish(writers, {name: train_without(name, choices, vocabulary) for name in writers if name != EXTRA}, vocabulary)


if __name__ == "__main__":
    main()
