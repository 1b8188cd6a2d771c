"""The stores that the benchmark compares, behind the few calls that it makes."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from olvido import inputs
from olvido.lab.bench.erasure.histories import Turn
from olvido.language.clauses import split
from olvido.language.readers.protocol import Reader
from olvido.memory import Memory
from olvido.reasons import Kept
from olvido.recall.embedders import Embedder
from olvido.recall.present import joined
from olvido.records import Record, Vectors, new_id
from olvido.store.rows import ClauseRow

USER = "bench-user"
NEAR_MISSES = 15
MOST_LOST = 0.08
"""The share of other sentences that the cosine baseline's threshold may lose, where it is chosen."""


class CachedEmbedder:
    """Embeds each text once. It keeps the embedder's name, by which the rules know what languages it reads."""

    def __init__(self, embedder: Embedder) -> None:
        self.name = getattr(embedder, "name", None)
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    def __call__(self, texts: list[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, np.asarray(self._embedder(new), dtype=np.float32), strict=True))
        return np.array([self._vectors[text] for text in texts])


class Doubts(NamedTuple):
    """What a forget left: the ids of its first near misses, and the size of its review list."""

    near: frozenset[str]
    review: int


class Arm(Protocol):
    def add(self, turn: Turn) -> list[Record]: ...

    def forget(self, about: str) -> Doubts: ...

    def export(self) -> list[Record]: ...

    def copy(self) -> AbstractContextManager["Arm"]:
        """Another with the same contents, which can forget without changing this one."""


@dataclass(frozen=True, slots=True)
class MemoryArm:
    """`forget(about=...)`, unattended. With no `reader`, every setting is the default."""

    memory: Memory
    embedder: Embedder
    reader: Reader | None
    store: Path

    def add(self, turn: Turn) -> list[Record]:
        return self.memory.add(turn.message, user_id=USER, session_id=turn.session, at=turn.at)

    def forget(self, about: str) -> Doubts:
        plan = self.memory.forget(user_id=USER, about=about, dry_run=True)
        receipt = self.memory.forget(user_id=USER, about=about, scan=False)
        return Doubts(frozenset(m.id for m in plan.near_misses[:NEAR_MISSES]), receipt.kept.get(Kept.REVIEW, 0))

    def export(self) -> list[Record]:
        return self.memory.export(user_id=USER)

    def copy(self) -> AbstractContextManager[Arm]:
        return memory_arm(self.embedder, self.reader, self.store)


@contextmanager
def memory_arm(embedder: Embedder, reader: Reader | None = None, copy_of: Path | None = None) -> Iterator[Arm]:
    """In a temporary store. The one that it is a copy of must be idle."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        if copy_of:
            shutil.copytree(copy_of, store)
        with Memory(store, embedder=embedder, reader=reader) as memory:
            yield MemoryArm(memory, embedder, reader, store)


@dataclass(slots=True)
class CosineArm:
    """Olvido's clauses in a plain list. It erases those whose cosine with the request is above `threshold`.

    It has no `Memory`, in which even a forget by ids goes on to the replies that restate a clause.
    """

    embedder: Embedder
    threshold: float = 1.0
    messages: dict[str, list[ClauseRow]] = field(default_factory=dict)

    def add(self, turn: Turn) -> list[Record]:
        id, pieces = new_id(), split(turn.message["content"])
        self.messages[id] = [ClauseRow(new_id(), id, i, *piece, b"") for i, piece in enumerate(pieces)]
        return [self._record(id)]

    def cosines(self, about: str) -> dict[str, float]:
        """By clause id. A clause is embedded as Olvido embeds it, with any subject that it shares with another."""
        statements = {clause.id: clause.statement for clauses in self.messages.values() for clause in clauses}
        vectors = np.array(self.embedder([about, *statements.values()]), dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return dict(zip(statements, (vectors[1:] @ vectors[0]).tolist(), strict=True))

    def forget(self, about: str) -> Doubts:
        left = {id: score for id, score in self.cosines(about).items() if score <= self.threshold}
        self.messages = {id: [c for c in clauses if c.id in left] for id, clauses in self.messages.items()}
        return Doubts(frozenset(sorted(left, key=lambda id: -left[id])[:NEAR_MISSES]), 0)

    def export(self) -> list[Record]:
        return [self._record(id) for id in self.messages]

    def copy(self) -> AbstractContextManager[Arm]:
        return nullcontext(replace(self, messages=dict(self.messages)))

    def _record(self, id: str) -> Record:
        text, clauses = joined(self.messages[id])
        return Record(id, text, "episode", USER, None, inputs.moment(0), clauses=clauses)


def threshold(must_stay: Iterable[float]) -> float:
    """The lowest that at most `MOST_LOST` of these cosines are above. With none to go by, it erases nothing."""
    ranked = sorted(must_stay, reverse=True)
    return ranked[int(MOST_LOST * len(ranked))] if ranked else 1.0
