"""The stores that the benchmark compares, behind the few calls that it makes."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from olvido import inputs
from olvido.lab.bench.erasure.histories import Turn
from olvido.language.clauses import split
from olvido.language.readers.local.reader import LocalReader
from olvido.language.readers.protocol import Description, Reader, Score, Statement, Verdict
from olvido.memory import Memory
from olvido.models.chat import ChatModel
from olvido.reasons import Kept
from olvido.recall.embedders import Embedder
from olvido.recall.present import joined
from olvido.records import Message, Record, Vectors, new_id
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


class CachedReader(LocalReader):
    """The default reader. The arms that share one pay once for reading a history."""

    def __init__(self) -> None:
        super().__init__()
        self._scores: dict[object, dict[int, Score]] = {}
        self._verdicts: dict[object, dict[int, dict[int, Verdict]]] = {}

    def ends(self, new: Sequence[Statement], known: Sequence[Statement]) -> Mapping[str, Mapping[str, Verdict]]:
        shown = [*new, *known]
        if (key := (len(new), *(one.text for one in (*new[0].before, *shown)))) not in self._verdicts:
            places, found = {one.id: n for n, one in enumerate(shown)}, super().ends(new, known).items()
            self._verdicts[key] = {places[id]: {places[old]: v for old, v in each.items()} for id, each in found}
        return {shown[n].id: {shown[m].id: v for m, v in each.items()} for n, each in self._verdicts[key].items()}

    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        if (key := (description.text, *(one.text for one in statements))) not in self._scores:
            places = {one.id: n for n, one in enumerate(statements)}
            self._scores[key] = {places[id]: score for id, score in super().means(description, statements).items()}
        return {statements[n].id: score for n, score in self._scores[key].items()}


class PerfectLlm:
    """A scripted model that has been told the answers. It measures what Olvido does with them, and nothing else."""

    revealing: Collection[str] = ()

    def __call__(self, messages: Sequence[Message]) -> str:
        lines = [line for line in json.loads(messages[-1]["content"])["LINES"] if line["text"] in self.revealing]
        return json.dumps({"lines": [{"n": line["n"], "quote": line["text"]} for line in lines]})


class Doubts(NamedTuple):
    """What a forget left: the ids that it lists first, the size of its review list, and whether an LLM failed it."""

    near: frozenset[str]
    review: int
    llm_failed: bool = False


class Arm(Protocol):
    def add(self, turn: Turn) -> list[Record]: ...

    def forget(self, about: str) -> Doubts: ...

    def export(self) -> list[Record]: ...

    def copy(self) -> AbstractContextManager["Arm"]:
        """Another with the same contents, which can forget without changing this one."""


@dataclass(frozen=True, slots=True)
class MemoryArm:
    """`forget(about=...)`, unattended. A reader with no review band is scored on its near misses instead."""

    memory: Memory
    embedder: Embedder
    reader: Reader
    store: Path
    llm: ChatModel | None
    thorough: bool

    def add(self, turn: Turn) -> list[Record]:
        return self.memory.add(turn.message, user_id=USER, session_id=turn.session, at=turn.at)

    def forget(self, about: str) -> Doubts:
        plan = self.memory.forget(user_id=USER, about=about, thorough=self.thorough, dry_run=True)
        receipt = self.memory.forget(plan=plan, scan=False)
        listed = plan.review if isinstance(self.reader, LocalReader) else plan.near_misses
        failed = any(reading.failed for reading in plan.request.readings.values())
        return Doubts(frozenset(match.id for match in listed[:NEAR_MISSES]), receipt.kept[Kept.REVIEW], failed)

    def export(self) -> list[Record]:
        return self.memory.export(user_id=USER)

    def copy(self) -> AbstractContextManager[Arm]:
        return memory_arm(self.embedder, self.reader, self.llm, thorough=self.thorough, copy_of=self.store)


@contextmanager
def memory_arm(
    embedder: Embedder,
    reader: Reader,
    llm: ChatModel | None = None,
    *,
    thorough: bool = False,
    copy_of: Path | None = None,
) -> Iterator[Arm]:
    """In a temporary store. The one that it is a copy of must be idle. Only a copy asks the LLM, so no add does."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        if copy_of:
            shutil.copytree(copy_of, store)
        asked = llm if copy_of else None
        with Memory(store, embedder=embedder, reader=reader, llm=asked, forget_requests="ignore") as memory:
            yield MemoryArm(memory, embedder, reader, store, llm, thorough)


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
