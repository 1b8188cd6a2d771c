"""What Olvido is compared with: BM25, plain vectors and their hybrid, each over whole turns."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from olvido.lab.bench.recall.histories import Turn
from olvido.language.readers.protocol import Embed
from olvido.language.terms import terms
from olvido.records import Vectors

K1, B = 1.2, 0.75
BM25_SHARE = 0.6


class Baselines:
    """They have Olvido's stemmer, stop words and embedder. A turn starts with its speaker's name, if it has one."""

    def __init__(self, turns: Sequence[Turn], embed: Embed) -> None:
        texts = [f"{turn.name}: {turn.text}" if turn.name else turn.text for turn in turns]
        self._ids, self._embed, self._vectors = [turn.id for turn in turns], embed, embed(texts)
        self._counts = [Counter(terms(text)) for text in texts]
        lengths = np.array([counts.total() for counts in self._counts])
        self._damping = K1 * (1 - B + B * lengths / lengths.mean())

    def bm25(self, query: str) -> Vectors:
        scores = np.zeros(len(self._ids), np.float32)
        for term in set(terms(query)):
            counts = np.array([found[term] for found in self._counts])
            having = np.count_nonzero(counts)
            scores += (
                math.log(1 + (len(counts) - having + 0.5) / (having + 0.5))
                * counts
                * (K1 + 1)
                / (counts + self._damping)
            )
        return scores

    def rankings(self, query: str) -> dict[str, list[str]]:
        """By arm, the turns' ids, best first. The hybrid adds z-scores."""
        words, cosines = self.bm25(query), self._vectors @ self._embed([query])[0]
        hybrid = BM25_SHARE * words / (words.std() or 1) + (1 - BM25_SHARE) * cosines / (cosines.std() or 1)
        arms = {"bm25": words, "vectors": cosines, "hybrid": hybrid}
        return {arm: [self._ids[n] for n in np.argsort(-scores, kind="stable")] for arm, scores in arms.items()}
