"""A LangChain chat model whose KV cache follows LangGraph's time travel."""

from collections import OrderedDict
from collections.abc import Callable, Sequence, Sized
from pathlib import Path
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import PrivateAttr

from olvido.errors import InputError
from olvido.models.kv import PrefixCache
from olvido.models.local import LocalModel
from olvido.places import Erasure, Finding, Place


class CachedChatModel(BaseChatModel):
    """A local model with one cache for each graph thread, checked against the messages on every call.

    After time travel the cache is cut back to what the chosen checkpoint holds. If the last message is the
    assistant's, the model continues it.

    Args:
        model: A hub name, a folder or a `LocalModel`.
        cache_bytes: The most RAM for KV caches. The least recently used go first.
        fields: Those of LangChain's `BaseChatModel`, such as `callbacks`.
    """

    _local: LocalModel = PrivateAttr()
    _caches: OrderedDict[str | None, PrefixCache] = PrivateAttr(default_factory=OrderedDict)
    _cache_bytes: int = PrivateAttr()

    def __init__(self, model: str | Path | LocalModel, *, cache_bytes: int = 2**30, **fields: Any) -> None:
        super().__init__(**fields)
        self._local = model if isinstance(model, LocalModel) else LocalModel(model)
        self._cache_bytes = cache_bytes

    @property
    def _llm_type(self) -> str:
        return "olvido"

    def prefix_cache(self, thread_id: str | None) -> PrefixCache:
        """A thread's cache, which is empty at first.

        Args:
            thread_id: The graph thread, or None for calls outside any.
        """
        if thread_id not in self._caches:
            self._caches[thread_id] = self._local.new_cache()
        self._caches.move_to_end(thread_id)
        return self._caches[thread_id]

    def wipe(self) -> int:
        """Zero and drop every cache. Returns how many there were."""
        with self._local.lock:
            count = len(self._caches)
            while self._caches:
                self._caches.popitem()[1].wipe()
        return count

    def as_place(self, name: str = "chat_model") -> Place:
        """For `Memory.register`, so that every forget wipes these caches.

        Args:
            name: The place's key in plans and receipts.
        """
        return _Caches(name, self._caches, self.wipe)

    def _tokens(self, messages: Sequence[BaseMessage]) -> list[int]:
        plain = convert_to_openai_messages(messages)
        if not plain or not all(isinstance(message["content"], str) for message in plain):
            raise InputError("CachedChatModel takes one or more messages of text only.")
        if plain[-1]["role"] != "assistant":
            return self._local.encode(plain)
        return self._local.encode(plain[:-1]) + self._local.encode_reply(plain[-1]["content"])[:-1]

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        with self._local.lock:
            cache = self.prefix_cache(run_manager.metadata.get("thread_id") if run_manager else None)
            text = self._local.reply(self._tokens(messages), cache=cache, max_new_tokens=kwargs.get("max_tokens"))
            while self._caches and sum(held.nbytes for held in self._caches.values()) > self._cache_bytes:
                self._caches.popitem(last=False)[1].wipe()
        for ending in stop or ():
            text = text.partition(ending)[0]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])


class _Caches:
    lasting = False

    def __init__(self, name: str, caches: Sized, wipe: Callable[[], int]) -> None:
        self.name, self._caches, self._wipe = name, caches, wipe
        self._wiped = 0

    def preview(self, erasure: Erasure) -> int:
        return len(self._caches)

    def erase(self, erasure: Erasure) -> None:
        self._wiped = self._wipe()

    def check(self, erasure: Erasure) -> Finding:
        if not self._wiped:
            return Finding("untouched", "The chat model had no cache.")
        return Finding("erased", "The chat model's caches were zeroed.")
