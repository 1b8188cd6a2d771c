"""From the model's readings to scores: two small logistic models, fitted on chats that it was not trained on.

One weighs each clause with its neighbours and with the clauses that share its rare words. The other decides whether the
history has the matter at all, since the best match need not be a match.
"""

from collections import defaultdict

import numpy as np

from olvido.language.marks import by_rarity
from olvido.language.readers.local.passes import Evidence, History
from olvido.language.readers.protocol import DOUBTFUL, SURE
from olvido.models.graph import Arrays
from olvido.records import Vectors

_STRONG = 0.75
_TELLING = 3.0
"""A Zipf frequency: that of the names of most drugs and people."""


def chance(odds: Vectors) -> Vectors:
    found: Vectors = (1 + np.tanh(odds / 2)) / 2
    return found


def clause_features(history: History, evidence: Evidence) -> Vectors:
    """A row for each clause. Those that were not read have NaN."""
    own, opens = np.nan_to_num(chance((evidence.first + evidence.second) / 2)), np.array([*history.opens, True])
    before, after = np.roll(own, 1) * ~opens[:-1], np.roll(own, -1) * ~opens[1:]
    holders: dict[str, list[int]] = defaultdict(list)
    for n in np.flatnonzero(~np.isnan(evidence.first)).tolist():
        for term in history.rare(n):
            holders[term].append(n)
    shared = np.zeros_like(own)
    for rows in (rows for rows in holders.values() if len(rows) > 1):
        shared[rows] = np.maximum(shared[rows], (own[rows].sum() - own[rows]) / (len(rows) - 1))
    return np.stack([*evidence, before, after, shared, np.ones_like(own)], axis=1)


def matter_features(evidence: Evidence) -> Vectors:
    """The best score of each reading. A short history has no runner-up, so none is asked for."""
    return np.array([*map(np.nanmax, evidence), 1], np.float32)


def _corroborated(history: History, found: Vectors) -> Vectors:
    """A rare word of a strong match settles a doubt elsewhere. A weak match in a reply needs a doubt near it.

    A weak match is also in doubt if the same words score much lower in another place.
    """
    rare: dict[str, list[int]] = defaultdict(list)
    for n in (read := np.flatnonzero(found).tolist()):
        for term in (term for term, zipf in by_rarity(history.statements[n].text).items() if zipf < _TELLING):
            rare[term].append(n)
    settled = found.copy()
    for rows in (rows for rows in rare.values() if found[rows].max() >= _STRONG and found[rows].min() >= DOUBTFUL):
        settled[rows] = np.maximum(found[rows], SURE)
    conversations = np.cumsum(history.opens)
    for n in np.flatnonzero((found >= SURE) & (found < _STRONG)).tolist():
        near = (
            m for m in range(max(0, n - 3), min(len(found), n + 4)) if m != n and conversations[m] == conversations[n]
        )
        twins = [m for m in read if history.statements[m].text == history.statements[n].text]
        alone = history.statements[n].role == "assistant" and all(found[m] < DOUBTFUL for m in near)
        if alone or (len(history.terms[n]) > 1 and found[twins].mean() < SURE):
            settled[n] *= 0.99 * SURE
    return settled


def scores(history: History, evidence: Evidence, fitted: Arrays) -> Vectors:
    """From 0 to 1, on a scale that has the fitted bands at `SURE` and `DOUBTFUL`."""
    (doubtful, sure), odds = fitted["bands"], clause_features(history, evidence) @ fitted["clause"]
    stretch = np.log((1 - DOUBTFUL) / DOUBTFUL) / (sure - doubtful)
    found: Vectors = np.nan_to_num(chance(stretch * (odds - sure)))
    if matter_features(evidence) @ fitted["matter"] < 0:
        # In the same order, but none of them sure.
        return np.minimum(found, SURE * (0.8 + 0.19 * found))
    return _corroborated(history, found)
