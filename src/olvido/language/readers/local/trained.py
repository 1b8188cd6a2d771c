"""The trained reader: the hub's model, and the delta that ships in this package."""

import threading
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from olvido.errors import ModelError
from olvido.models.deberta import Arrays, load_base
from olvido.models.encoder import Encoder

DELTA = Path(__file__).with_name("delta.safetensors")
FITTED = "fitted."
"""What the names of the arrays of `verdicts.py` start with, in that file."""
_PATIENCE = 600
"""Seconds before a model that could not be had is asked for again."""


class Trained(NamedTuple):
    encoder: Encoder
    fitted: Arrays


def load(folder: Path | None, file: Path = DELTA) -> Trained:
    from safetensors.numpy import load_file

    arrays = {name: array.astype(np.float32) for name, array in load_file(file).items()}
    fitted = {name.removeprefix(FITTED): arrays.pop(name) for name in list(arrays) if name.startswith(FITTED)}
    return Trained(Encoder(load_base(folder), arrays), fitted)


class Source:
    """Loads on first use. It holds weights and no text, so the whole process shares one for each folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock, self._not_before = folder, threading.Lock(), 0.0
        self._loaded: Trained | None = None

    def get(self) -> Trained | None:
        """None if the hub cannot be reached. A folder that does not have the model is an error."""
        with self._lock:
            if self._loaded is None and time.monotonic() >= self._not_before:
                try:
                    self._loaded = load(self._folder)
                except ModelError:
                    if self._folder:
                        raise
                    self._not_before = time.monotonic() + _PATIENCE
            return self._loaded


source = cache(Source)
