"""A cross-encoder's second look at the best messages. It reads each together with the query."""

import os
import threading
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from olvido import inputs
from olvido.models.bert import Bert, on_all_cores
from olvido.models.downloads import RERANKER
from olvido.models.pretrained import Pretrained
from olvido.recall import fitted
from olvido.recall.rank import Search

MODEL = Pretrained(*RERANKER)
MESSAGES = 30
LONGEST = 500
"""Characters of a message. Of a longer one, the clauses that match best are read."""


def passages(search: Search) -> dict[str, str]:
    """By the id of each of the best messages, its text with its date, its speaker and what it leans on."""
    view, talk, found = search.view, search.scope.exchanges, dict[str, str]()
    parts = dict(zip(search.shortlist.messages.tolist(), search.shortlist.parts, strict=True))
    for hit in search.ranked:
        if (row := view.lineage.record_of(hit.clause)).id in found or len(found) == MESSAGES:
            continue
        clauses, room = [], LONGEST
        for clause in view.index.clauses(parts[talk.of_row[hit.row]].tolist()):
            if room > 0:
                clauses.append(clause)
                room -= len(clause.text)
        clauses.sort(key=lambda clause: clause.position)
        asked = " ".join(c.text[-200:] for c in search.background.of(clauses[0]) if c.record_id != row.id)
        said = f"{row.name}: " * bool(row.name) + " ".join(clause.text for clause in clauses)
        found[row.id] = f"{inputs.moment(row.at, row.utc_offset):%d %B %Y}. {asked} {said}"
    return found


class Reranker:
    """ms-marco-MiniLM-L6, fetched on first use or loaded from `OLVIDO_RERANKER_MODEL`, with our delta merged in."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._model: Bert | None = None

    def __call__(self, query: str, texts: Mapping[str, str]) -> dict[str, float]:
        with self._lock:
            folder = os.environ.get("OLVIDO_RERANKER_MODEL")
            self._model = self._model or Bert(
                MODEL, Path(folder) if folder else None, 192, fitted.arrays_in(fitted.RERANKER)
            )
        scores = on_all_cores(partial(self._model, query[:LONGEST]), list(texts.values()))
        return {id: float(score[0]) for id, score in zip(texts, scores, strict=True)}
