"""Which clauses are worth the model's time: a cheap ranking by keywords and vectors."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from olvido.records import Vectors

KEYWORDS = 0.4
"""What having all the terms adds to a cosine."""


def relevance(queries: Vectors, wanted: Collection[str], vectors: Vectors, held: Sequence[Collection[str]]) -> Vectors:
    """Each clause's best cosine with a query, plus its share of the wanted terms, the rarer here counting for more."""
    sought = set(wanted)
    having = [sought.intersection(terms) for terms in held]
    counts = Counter(term for terms in having for term in terms)
    weights = {term: math.log(1 + len(held) / count) for term, count in counts.items()}
    total = min(sum(weights.values()), 2 * max(weights.values(), default=0)) or 1
    shares = np.array([min(1, sum(map(weights.__getitem__, terms)) / total) for terms in having], np.float32)
    scores: Vectors = (vectors @ queries.T).max(axis=1) + KEYWORDS * shares
    return scores
