"""The trained reader: the hub's model, and the three deltas that ship in this package."""

import threading
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from olvido.errors import ModelError
from olvido.models.deberta import load_base
from olvido.models.encoder import Encoder
from olvido.models.graph import Arrays

ERASURE, UPDATES, LASTING = (
    Path(__file__).with_name(f"{task}.safetensors") for task in ("erasure", "updates", "lasting")
)
FITTED = "fitted."
"""What the names of the arrays that are not the model's own start with, in those files."""
_PATIENCE = 600
"""Seconds before a model that could not be had is asked for again."""


class Trained(NamedTuple):
    encoder: Encoder
    fitted: Arrays


def _arrays(file: Path, *, fitted: bool) -> Arrays:
    from safetensors.numpy import load_file

    found = ((name, array) for name, array in load_file(file).items() if name.startswith(FITTED) == fitted)
    return {name.removeprefix(FITTED): array.astype(np.float32) for name, array in found}


@cache
def fitted_in(file: Path) -> Arrays:
    """These need no download."""
    return _arrays(file, fitted=True)


def load(folder: Path | None, file: Path) -> Trained:
    # Every message waits for its reading, so those two are made fast.
    return Trained(Encoder(load_base(folder), _arrays(file, fitted=False), rounded=file != ERASURE), fitted_in(file))


class Source:
    """Loads on first use. It holds weights and no text, so the whole process shares one for each delta."""

    def __init__(self, folder: Path | None, file: Path) -> None:
        self._folder, self._file, self._lock, self._not_before = folder, file, threading.Lock(), 0.0
        self._loaded: Trained | None = None

    def get(self) -> Trained | None:
        """None if the hub cannot be reached. A folder that does not have the model is an error."""
        with self._lock:
            if self._loaded is None and time.monotonic() >= self._not_before:
                try:
                    self._loaded = load(self._folder, self._file)
                except ModelError:
                    if self._folder:
                        raise
                    self._not_before = time.monotonic() + _PATIENCE
            return self._loaded


source = cache(Source)
