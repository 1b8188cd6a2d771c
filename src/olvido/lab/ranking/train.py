"""`python -m olvido.lab.ranking.train --data DIR --store DIR`: fit recall's numbers into the package."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from olvido.lab.bench.recall import histories
from olvido.lab.labelled_sentences import read_labelled, read_lasting
from olvido.lab.ranking import reranker, sorters, weights
from olvido.memory import Memory
from olvido.recall import fitted
from olvido.recall.embedders import MiniLM, Multilingual

APART = ("own-cousins", "own-texting-1")
"""The cross-encoder is not tuned on these, nor on LongMemEval, so that its weight can be fitted on them."""
PARTS = ("sorters", "ranking", "reranker", "reranking", "floor")
LONGMEMEVAL_COUNTS = 3
"""Its tuning half is small, and the only large memory among the cases, so each of its questions counts this often."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--store", type=Path, required=True, help="a folder for the histories, which is used again")
    parser.add_argument("--cases", type=Path, default=Path("data"), help="the repository's data folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    messages = read_labelled(sorted(given.cases.glob("recall/messages*.txt")), ("general", "personal"))
    # The floor is fitted on messages that the sorter has not seen.
    unseen, seen = messages[::7], [message for n, message in enumerate(messages) if n % 7]
    if "sorters" in given.parts:
        lasting = read_lasting(given.cases)
        arrays = {
            f"{task}.{getattr(embedder, 'name', fitted.WORDS_ONLY)}.{name}": array.astype(np.float16)
            for task, examples in (("profile", lasting), ("personal", seen))
            for embedder in (MiniLM(), Multilingual(), None)
            for name, array in sorters.train(examples, embedder).items()
        }
        save_file(arrays, fitted.SORTERS)
    with Memory(given.store, forget_requests="ignore") as memory:
        own = list(weights.cases_of(memory, histories.read("training", histories.own, given.cases / "recall/training")))
        pooled = list(weights.cases_of(memory, histories.read("longmemeval", histories.longmemeval, given.data)))
        steps = {
            "ranking": partial(weights.ranking, memory, own + pooled * LONGMEMEVAL_COUNTS),
            "reranking": partial(weights.reranking, memory, [case for case in own if case.user in APART][::2] + pooled),
            "floor": partial(weights.gate, memory, own + pooled, [m.text for m in unseen if not m.label]),
        }
        for part in (part for part in PARTS[1:] if part in given.parts):
            if part == "reranker":
                delta = reranker.train(weights.shortlists(memory, [case for case in own if case.user not in APART]))
                save_file({name: array.astype(np.float16) for name, array in delta.items()}, fitted.RERANKER)
                continue
            found = {part: {name: round(float(weight), 4) for name, weight in steps[part]().items()}}
            fitted.WEIGHTS.write_text(json.dumps(json.loads(fitted.WEIGHTS.read_bytes()) | found, indent=2) + "\n")
            fitted.weights.cache_clear()


if __name__ == "__main__":
    main()
