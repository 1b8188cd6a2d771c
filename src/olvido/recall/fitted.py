"""The numbers that `python -m olvido.lab.ranking.train` fits, which ship in this package."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from olvido.language.sorter import Sorter
from olvido.models.graph import Arrays

WEIGHTS, SORTERS = Path(__file__).with_name("weights.json"), Path(__file__).with_name("sorters.safetensors")
RERANKER = Path(__file__).with_name("reranker.safetensors")
WORDS_ONLY = "words"
"""In place of an embedder's name, for one that has no sorters of its own."""


@cache
def weights(name: str) -> dict[str, float]:
    """Those of `ranking`, `reranking` or `floor`, by signal."""
    return dict(json.loads(WEIGHTS.read_bytes())[name])


def arrays_in(file: Path) -> Arrays:
    from safetensors.numpy import load_file

    return {name: array.astype(np.float32) for name, array in load_file(file).items()}


@cache
def sorter(task: str, embedder: str) -> Sorter:
    """The task is `profile` or `personal`."""
    prefix = f"{task}.{embedder}."
    return Sorter({name.removeprefix(prefix): a for name, a in arrays_in(SORTERS).items() if name.startswith(prefix)})
