"""Fits the two small models of `verdicts.py`, and the bands, on chats by a writer whom the reader has not seen."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from olvido.lab.labelled_chats import ABSENT, LabelledChat
from olvido.lab.reader.examples import ROLES
from olvido.language.clauses import split
from olvido.language.readers.local import verdicts
from olvido.language.readers.local.passes import Evidence, History
from olvido.language.readers.local.reader import evidence_of
from olvido.language.readers.protocol import Description, Statement
from olvido.models.deberta import WIDTH
from olvido.models.encoder import Encoder
from olvido.records import Progress, Vectors

PRESENT_A_CHAT, ABSENT_A_CHAT = 3, 1
SURE_SHARE, FOUND_SHARE = 0.76, 0.92
"""Of the revealing clauses: the share in the sure band, and in it and the review band together."""
PRESENT_MISSED = 0.15
"""The share of matters that are taken for absent although they are there. Their best matches go to review."""


class Case(NamedTuple):
    history: History
    evidence: Evidence
    reveals: NDArray[np.bool_]


def cases(encoder: Encoder, chats: Sequence[LabelledChat], work: Path, progress: Progress) -> Iterator[Case]:
    """Each reading is kept in `work`. These chats are short enough to be read whole, so they need no vectors."""
    draw, nothing = random.Random(0), np.zeros(WIDTH, np.float32)
    for number, chat in enumerate(chats):
        clauses = [
            (piece.statement, one, str(session))
            for session, conversation in enumerate(chat.conversations)
            for one in conversation
            for piece in split(one.text)
        ]
        statements = [
            Statement(str(n), text, nothing, str(n), 0, ROLES.get(one.speaker, "user"), 0, {}, session, name)
            for n, (text, one, session) in enumerate(clauses)
            for name in [None if one.speaker in ROLES else one.speaker]
        ]
        history = History(encoder, statements)
        present, absent = sorted(chat.requests.keys() - ABSENT), sorted(chat.requests.keys() & ABSENT)
        for letters, most in ((present, PRESENT_A_CHAT), (absent, ABSENT_A_CHAT)):
            for letter in draw.sample(letters, min(most, len(letters))):
                request, kept = draw.choice(chat.requests[letter]), work / f"reading-{number}-{letter}.npy"
                if not kept.exists():
                    description = Description(request, request, nothing, nothing, queries=nothing[None])
                    np.save(kept, evidence_of(encoder, history, description))
                yield Case(
                    history, Evidence(*np.load(kept)), np.array([letter in one.reveals for _, one, _ in clauses])
                )
        progress("Calibrating", number + 1, len(chats))


def logistic(features: Vectors, answers: NDArray[np.bool_]) -> Vectors:
    """The weights that maximise the likelihood, less half their squares, by Newton's method."""
    weights = np.zeros(features.shape[1], np.float32)
    for _ in range(25):
        expected = verdicts.chance(features @ weights)
        curvature = (features.T * (expected * (1 - expected))) @ features + np.eye(len(weights))
        weights += np.linalg.solve(curvature, features.T @ (answers - expected) - weights)
    return weights


def bands(odds: Vectors, reveals: NDArray[np.bool_]) -> Vectors:
    """Where the review band begins, and where the sure one does."""
    doubtful, sure = np.quantile(odds[reveals], [1 - FOUND_SHARE, 1 - SURE_SHARE])
    return np.array([min(doubtful, sure - 1), sure], np.float32)


def fitted(found: Sequence[Case]) -> dict[str, Vectors]:
    features = np.concatenate([verdicts.clause_features(case.history, case.evidence) for case in found])
    read = ~np.isnan(features).any(axis=1)
    features, reveals = features[read], np.concatenate([case.reveals for case in found])[read]
    clause = logistic(features, reveals)
    wholes = np.array([verdicts.matter_features(case.evidence) for case in found])
    matter = logistic(wholes, present := np.array([case.reveals.any() for case in found]))
    matter[-1] -= np.quantile(wholes[present] @ matter, PRESENT_MISSED)
    return {"clause": clause, "matter": matter, "bands": bands(features @ clause, reveals)}
