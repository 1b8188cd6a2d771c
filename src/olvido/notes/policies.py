"""Any chat model as a policy."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.models.chat import ChatModel
from olvido.notes.environment import Policy
from olvido.records import Message

REQUESTS_AT_ONCE = 8


def policy_of(model: ChatModel, adapter: Path | None = None) -> Policy:
    """A `LocalModel` answers greedily, in batches, with `adapter` if one is given. Any other is asked concurrently."""
    local: Any = model if hasattr(model, "greedy") else None
    if adapter and not local:
        raise InputError("A trained policy is an adapter, and needs its local base model.")

    def batched(prompts: Sequence[Sequence[Message]], limit: int) -> list[str]:
        encoded = [tuple(local.encode(prompt)) for prompt in prompts]
        distinct = list(dict.fromkeys(encoded))
        with local.using(adapter):
            replies = dict(zip(distinct, local.greedy(distinct, limit), strict=True))
        return [replies[prompt] for prompt in encoded]

    def concurrent(prompts: Sequence[Sequence[Message]], limit: int) -> list[str]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(model, prompts))

    return batched if local else concurrent
