"""The numbers that `python -m olvido.lab.ranking.train` fits, which ship in this package."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from olvido.language.sorter import Sorter

WEIGHTS, SORTERS = Path(__file__).with_name("weights.json"), Path(__file__).with_name("sorters.safetensors")
WORDS_ONLY = "words"
"""In place of an embedder's name, for one that has no sorters of its own."""


@cache
def weights(name: str) -> dict[str, float]:
    """Those of `ranking`, `reranking` or `floor`, by signal."""
    return dict(json.loads(WEIGHTS.read_bytes())[name])


@cache
def sorter(task: str, embedder: str) -> Sorter:
    """The task is `profile` or `personal`."""
    from safetensors.numpy import load_file

    prefix = f"{task}.{embedder}."
    found = load_file(SORTERS).items()
    return Sorter({name.removeprefix(prefix): a.astype(np.float32) for name, a in found if name.startswith(prefix)})
