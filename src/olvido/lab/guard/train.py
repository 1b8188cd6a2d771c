"""`python -m olvido.lab.guard.train [DIR]`: train the guard's judge again, from the cases in `DIR/guard`.

Several networks are trained on the `development` files, and together they are the judge. Its threshold is set on the
`calibration` files, whose writers it has not seen. The `held-out` file is never read.
"""

import json
import math
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olvido.lab.guard import network
from olvido.lab.guard.examples import OTHER_PERSON, RESTATES, Hit, Sentence, sentences, variants
from olvido.lab.guard.network import KINDS, Example
from olvido.language import judge
from olvido.language.attribution import is_settled
from olvido.language.masking import Token, windows

NETWORKS = 4
HARMLESS_WITHHELD = 0.01
"""Of the calibration sentences. The aim is under 2% for a new writer, and this leaves some room."""
FEWEST = 6
"""A word that the cases have less often is known only by its traits."""

Arrays = dict[str, NDArray[Any]]


class Choice(NamedTuple):
    """Examples of which an epoch has one, by this chance."""

    chance: float
    examples: list[Example]


def read(folder: Path, part: str) -> dict[str, list[Sentence]]:
    return {
        file.stem: [
            sentence for line in file.read_text("utf-8").splitlines() for sentence in sentences(json.loads(line))
        ]
        for file in sorted(folder.glob(f"{part}-*.jsonl"))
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
        varied = [found for hit, kind in variants(sentence) for found in examples(kind, hit)]
        # The other words of a fact say less than its key, so a forget by id gives the less certain labels.
        told = examples(sentence.kind, *sentence.by_key) * 2 + examples(sentence.kind, *sentence.by_id)
        choices += [Choice(1.0, told), Choice(0.8 if sentence.kind == OTHER_PERSON else 0.3, varied)]
    return [choice for choice in choices if choice.examples]


def train(choices: list[Choice], vocabulary: list[str], seed: int) -> Arrays:
    def draw(chance: random.Random) -> list[Example]:
        return [chance.choice(choice.examples) for choice in choices if chance.random() < choice.chance]

    return network.fit(vocabulary, draw, seed)


def together(networks: list[Arrays], vocabulary: list[str], threshold: float = 0.0) -> Arrays:
    stacked = {name: np.stack([each[name] for each in networks]) for name in networks[0]}
    return stacked | {"vocabulary": np.array(vocabulary), "threshold": np.array(threshold)}


def scores_of(written: list[Sentence], arrays: Arrays) -> NDArray[np.float64]:
    """A row for each sentence: its score after a forget by key, and after one by id."""
    scorer = judge.Judge(arrays)

    def score(hits: list[Hit]) -> float:
        settled = any(is_settled(hit.clause, hit.mark) for hit in hits)
        return math.inf if settled else max(map(scorer.score, _windows(*hits)), default=-math.inf)

    return np.array([(score(sentence.by_key), score(sentence.by_id)) for sentence in written])


def calibrated(networks: list[Arrays], vocabulary: list[str], written: list[Sentence]) -> Arrays:
    """Set the threshold, and print what others would give."""
    scores = scores_of(written, together(networks, vocabulary))
    restates = np.array([sentence.kind == RESTATES for sentence in written])
    shares = sorted({0.005, HARMLESS_WITHHELD, 0.02, 0.03})
    cuts = {share: float(np.quantile(scores[~restates, 0], 1 - share, method="higher")) for share in shares}
    print("Threshold, and restatements / harmless sentences withheld")
    for cut in cuts.values():
        caught, lost = ((scores[rows] > cut).mean(axis=0) for rows in (restates, ~restates))
        print(f"{cut:5.2f}  by key {caught[0]:.1%} / {lost[0]:.1%}  by id {caught[1]:.1%} / {lost[1]:.1%}")
    return together(networks, vocabulary, cuts[HARMLESS_WITHHELD])


def main(data: str = "data") -> None:
    writers, unseen = (read(Path(data, "guard"), part) for part in ("development", "calibration"))
    if not (writers and unseen):
        raise SystemExit(f"{Path(data, 'guard')} needs development-*.jsonl and calibration-*.jsonl.")
    vocabulary = vocabulary_of(writers)
    choices = [choice for written in writers.values() for choice in choices_of(written, vocabulary)]
    networks = [train(choices, vocabulary, seed) for seed in range(NETWORKS)]
    arrays = calibrated(networks, vocabulary, [sentence for written in unseen.values() for sentence in written])
    np.savez_compressed(Path(judge.__file__).with_name(judge.WEIGHTS), allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
