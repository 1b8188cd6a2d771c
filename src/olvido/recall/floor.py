"""Whether memory has anything to say about a message, and which hits are worth a place in a prompt."""

import math
from collections.abc import Sequence

import numpy as np

from olvido.language.clauses import is_question, is_small_talk
from olvido.language.sorter import buckets
from olvido.recall import fitted
from olvido.recall.rank import Hit, Search
from olvido.recall.signals import SIGNALS

SHARE, LEAST = 0.35, 0.13
"""A hit is left out if it has less than this share of the best score, or less than this score."""
UNTIMELY = 0.6
_ORDER_ONLY = ("reranker", "same message", "repeat", "brief", "second hand")
"""These parts of a score settle the order, and say nothing of whether a hit is relevant at all."""
_QUESTION = list(SIGNALS).index("question")


def evidence(search: Search) -> dict[str, float]:
    """The gate adds these, each times its weight, and opens if the sum is positive."""
    query, signals, top = search.query, search.signals, search.ranked[:5]
    sorter = fitted.sorter("personal", query.scale.family)
    personal = float(np.clip(sorter.chances(buckets(query.text), query.vector(query.text))[1], 0.002, 0.998))
    rows = [hit.row for hit in top]
    return {
        "constant": 1.0,
        "personal": math.log(personal / (1 - personal)),
        "small talk": float(is_small_talk(query.text[:1000]) and not is_question(query.text)),
        "names a speaker": float(bool(signals.speakers)),
        "score": max(hit.without(*_ORDER_ONLY) for hit in top),
        "meaning": max(max(float(signals.cosines[hit.row]), float(hit.signals[_QUESTION])) for hit in top),
        "keywords": float(signals.shares[rows].max()),
        # The more there is, the better the best match that comes by chance.
        "size": math.log(min(2000, int(search.scope.served.sum()))),
    }


def above_floor(search: Search, hits: Sequence[Hit]) -> list[Hit]:
    weights = fitted.weights("floor")
    if not hits or sum(weights[name] * value for name, value in evidence(search).items()) < 0:
        return []
    least = max(LEAST, SHARE * max(hit.without(*_ORDER_ONLY) for hit in search.ranked[:5]))
    kept = [hit for hit in hits if hit.without(*_ORDER_ONLY) >= least and not _is_idle(search, hit)]
    # If the query names a time and something was said in it, what was said at other times has to be nearly as good.
    timely = [hit.parts["period"] + hit.parts["soon after"] > LEAST for hit in kept]
    return [
        hit
        for hit, on_time in zip(kept, timely, strict=True)
        if on_time or not any(timely) or hit.score >= UNTIMELY * kept[0].score
    ]


def _is_idle(search: Search, hit: Hit) -> bool:
    return bool(hit.parts["small talk"] and not search.background.of(hit.clause)) and hit.parts["keywords"] == 0
