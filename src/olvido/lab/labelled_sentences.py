"""Sentences with one label each, as in data/profile/training."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from olvido.language.readers.protocol import URGENCY

_JOINTS = (", ", ", ", " so ", " and ", " but ", " btw ", ", also ", " - ")


class Labelled(NamedTuple):
    label: int
    text: str
    before: str


def read_labelled(files: Iterable[Path], labels: Sequence[str]) -> list[Labelled]:
    """Lines of `label | text`, or `label | what it leans on >> text`."""
    lines = (line.split(" | ", 1) for file in files for line in file.read_text(encoding="utf-8").splitlines() if line)
    return [
        Labelled(labels.index(label), text, before)
        for label, rest in lines
        for before, _, text in [rest.rpartition(" >> ")]
    ]


def read_lasting(data: Path) -> list[Labelled]:
    """0 is no lasting fact, and the kinds follow in the order of `URGENCY`."""
    return read_labelled(sorted(data.glob("profile/training/*.txt")), ["-", *URGENCY])


def in_passing(examples: Sequence[Labelled], draw: random.Random) -> list[Labelled]:
    """Some of them run together with a sentence of label 0. People drop a fact into a request for something else."""
    short = [each for each in examples if not each.before and len(each.text) < 70]
    others, found = [each.text for each in short if not each.label], []
    for example in draw.sample(short, len(short) // 3):
        first, second = draw.sample([example.text, draw.choice(others)], 2)
        found.append(example._replace(text=first.rstrip(".?!") + draw.choice(_JOINTS) + second[0].lower() + second[1:]))
    return found
