"""Each store behind the same five calls, as its own documentation uses it, with its default durability."""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from olvido.lab.bench.speed.corpus import DIMENSIONS
from olvido.memory import Memory
from olvido.records import Vectors

K = 10
Embed = Callable[[Any], Vectors]


class Arm(Protocol):
    def load(self, user: str, texts: Sequence[str]) -> object: ...

    def add(self, user: str, text: str, role: str = "user") -> str:
        """Returns its id."""

    def recall(self, user: str, query: str) -> list[str]: ...

    def delete(self, user: str, id: str) -> None: ...

    def close(self) -> None: ...


class Olvido:
    def __init__(self, folder: Path, embed: Embed) -> None:
        self.memory = Memory(folder / "store", embedder=embed, journal=folder / "journal")

    def load(self, user: str, texts: Sequence[str]) -> None:
        self.memory.add([{"role": "user", "content": text} for text in texts], user_id=user, infer=False)

    def add(self, user: str, text: str, role: str = "user") -> str:
        return self.memory.add({"role": role, "content": text}, user_id=user, infer=False)[0].id

    def recall(self, user: str, query: str, k: int = K) -> list[str]:
        return [record.text for record in self.memory.recall(query, user_id=user, k=k)]

    def delete(self, user: str, id: str) -> None:
        self.memory.forget(user_id=user, ids=[id], scan=False)

    def close(self) -> None:
        self.memory.close()


class LangGraph:
    def __init__(self, folder: Path, embed: Embed) -> None:
        from langgraph.store.sqlite import SqliteStore

        self._stack = ExitStack()
        index = {"dims": DIMENSIONS, "embed": lambda texts: embed(texts).tolist(), "text_fields": ["text"]}
        self._store = self._stack.enter_context(SqliteStore.from_conn_string(str(folder / "store.db"), index=index))
        self._store.setup()

    def load(self, user: str, texts: Sequence[str]) -> None:
        from langgraph.store.base import PutOp

        self._store.batch([PutOp((user,), uuid.uuid4().hex, {"text": text}) for text in texts])

    def add(self, user: str, text: str, role: str = "user") -> str:
        self._store.put((user,), id := uuid.uuid4().hex, {"text": text})
        return id

    def recall(self, user: str, query: str) -> list[str]:
        return [item.value["text"] for item in self._store.search((user,), query=query, limit=K)]

    def delete(self, user: str, id: str) -> None:
        self._store.delete((user,), id)

    def close(self) -> None:
        self._stack.close()


class Chroma:
    """One collection, filtered by user."""

    def __init__(self, folder: Path, embed: Embed) -> None:
        import chromadb

        self._embed = embed
        self._client = chromadb.PersistentClient(str(folder), settings=chromadb.Settings(anonymized_telemetry=False))
        self._collection = self._client.get_or_create_collection(
            "memories", embedding_function=None, configuration={"hnsw": {"space": "cosine"}}
        )

    def load(self, user: str, texts: Sequence[str]) -> list[str]:
        ids = [uuid.uuid4().hex for _ in texts]
        self._collection.add(ids, self._embed(texts), [{"user": user}] * len(ids), list(texts))
        return ids

    def add(self, user: str, text: str, role: str = "user") -> str:
        return self.load(user, [text])[0]

    def recall(self, user: str, query: str) -> list[str]:
        return list(self._collection.query(self._embed([query]), n_results=K, where={"user": user})["documents"][0])

    def delete(self, user: str, id: str) -> None:
        self._collection.delete([id])

    def close(self) -> None:
        self._client.close()


class _Mem0Embedder:
    def __init__(self, embed: Embed) -> None:
        self._embed = embed

    def embed(self, text: str, memory_action: str | None = None) -> Any:
        return self._embed([text])[0].tolist()

    def embed_batch(self, texts: Sequence[str], memory_action: str | None = None) -> Any:
        return self._embed(texts).tolist()


class Mem0:
    """On its default, local Qdrant. Its LLM and embedder are never called, and point at a closed port."""

    def __init__(self, folder: Path, embed: Embed) -> None:
        import mem0

        unused = {"api_key": "none", "openai_base_url": "http://127.0.0.1:9"}
        vectors = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
        config = {
            "vector_store": {"provider": "qdrant", "config": vectors},
            "llm": {"provider": "openai", "config": unused},
            "embedder": {"provider": "openai", "config": unused},
        }
        self._memory = mem0.Memory.from_config(config | {"history_db_path": str(folder / "history.db")})
        self._memory.embedding_model = _Mem0Embedder(embed)

    def load(self, user: str, texts: Sequence[str]) -> None:
        self._memory.add([{"role": "user", "content": text} for text in texts], user_id=user, infer=False)

    def add(self, user: str, text: str, role: str = "user") -> str:
        return str(self._memory.add([{"role": role, "content": text}], user_id=user, infer=False)["results"][0]["id"])

    def recall(self, user: str, query: str) -> list[str]:
        found = self._memory.search(query, filters={"user_id": user}, top_k=K, threshold=0.0)
        return [hit["memory"] for hit in found["results"]]

    def delete(self, user: str, id: str) -> None:
        self._memory.delete(id)

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()


ARMS: dict[str, Callable[[Path, Embed], Arm]] = {
    "olvido": Olvido,
    "langgraph": LangGraph,
    "chroma": Chroma,
    "mem0": Mem0,
}
MODULES = {"olvido": "olvido", "langgraph": "langgraph.store.sqlite", "chroma": "chromadb", "mem0": "mem0"}


def quiet_environment(folder: Path) -> dict[str, str]:
    """With the peers' telemetry off, mem0's own files out of the home folder, and no store of the caller's."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OLVIDO_")}
    off = dict.fromkeys(("MEM0_TELEMETRY", "ANONYMIZED_TELEMETRY", "LANGSMITH_TRACING"), "False")
    return inherited | off | {"MEM0_DIR": str(folder / "mem0-home")}
