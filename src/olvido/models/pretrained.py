"""Getting a pretrained encoder's weights and tokenizer, from the hub at a fixed revision or from a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olvido.errors import ModelError
from olvido.extras import silence_telemetry
from olvido.models.downloads import Download
from olvido.models.graph import Arrays
from olvido.records import Vectors

FILES = ("model.safetensors", "tokenizer.json")
_AFTER_ATTENTION = {
    "out": "attention.output.dense",
    "middle": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "last": "output.LayerNorm",
}


class Pretrained(Download):
    def load(self, folder: Path | None, read: Callable[[Any], Any]) -> tuple[Any, Any]:
        """What `read` makes of its tensors, and its tokenizer. The hub's cache fetches the `FILES` the first time."""
        silence_telemetry()
        from safetensors import safe_open
        from tokenizers import Tokenizer

        model, vocabulary = (str(folder / file if folder else self.path(file)) for file in FILES)
        try:
            found, tokenizer = read(safe_open(model, "numpy")), Tokenizer.from_file(vocabulary)
        except Exception as error:
            source = f"the folder {Path(model).parent}"
            raise ModelError(f"Could not load {' and '.join(FILES)} of {self.repository} from {source}.") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # Its cache of words would keep erased ones. WordPiece has none.
        if hasattr(tokenizer.model, "_resize_cache"):
            tokenizer.model._resize_cache(0)
        return found, tokenizer


def layer_weights(read: Callable[[str], Vectors], layers: int, projection: str = "") -> dict[str, Vectors]:
    """Under the names that `Graph` uses. `projection` is what the model puts after "query", "key" and "value"."""
    qkv = [f"attention.self.{part}{projection}" for part in ("query", "key", "value")]
    parts = {"qkv": qkv} | {name: [part] for name, part in _AFTER_ATTENTION.items()}
    sources = {"first": ["embeddings.LayerNorm"]} | {
        f"{n}.{name}": [f"encoder.layer.{n}.{part}" for part in parts[name]] for n in range(layers) for name in parts
    }
    return {
        f"{name}.{kind}": np.concatenate([read(f"{part}.{kind}") for part in found])
        for name, found in sources.items()
        for kind in ("weight", "bias")
    }


def merged(weights: Arrays, delta: Arrays) -> Arrays:
    """A delta has two thin matrices, `.a` and `.b`, for each one that was trained, and what to add to the rest."""
    found = {name: weights.get(name, 0) + delta[name] for name in delta if not name.endswith((".a", ".b"))}
    for name in (name.removesuffix(".a") for name in delta if name.endswith(".a")):
        found[f"{name}.weight"] = weights[f"{name}.weight"] + delta[f"{name}.b"] @ delta[f"{name}.a"]
    return {**weights, **found}


def rows_of(table: Any, ids: NDArray[np.int64]) -> Vectors:
    """Read from the file, since a vocabulary's table is too large to be worth loading."""
    distinct, places = np.unique(ids, return_inverse=True)
    return np.concatenate([table[id : id + 1] for id in distinct.tolist()])[places.reshape(ids.shape)]
