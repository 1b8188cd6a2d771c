"""A policy rewrites bounded notes: its prompt, its budget, and any chat model as one."""

import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

from olvido.errors import InputError
from olvido.models.chat import ChatModel
from olvido.records import Message

DEFAULT_BUDGET = 300
CHARACTERS_A_TOKEN = 3
REQUESTS_AT_ONCE = 8

Policy: TypeAlias = Callable[[Sequence[Sequence[Message]], int], list[str]]
"""From several prompts, and a limit in tokens, to their replies."""
WritingPrompt: TypeAlias = Callable[[str, str, int], list[Message]]
"""From the notes, a session and the budget."""


def writing_prompt(notes: str, session: str, budget: int) -> list[Message]:
    """What a policy is trained on. The writer sees neither the question nor any earlier session."""
    task = (
        f"Update the notes on the user with the new message. Keep only current facts, in at most {budget} characters."
    )
    return [
        {"role": "system", "content": task},
        {"role": "user", "content": f"Notes:\n{notes or 'none'}\n\nMessage: {session}"},
    ]


def briefing_prompt(notes: str, session: str, budget: int) -> list[Message]:
    """For a model that was not trained to keep notes. Given `writing_prompt`, it tends to answer the message."""
    task = (
        "Do not answer the message. Rewrite the notes so that they hold the facts about the user, from the notes and "
        "from the message, with their exact numbers, names and places. Where the message changes a fact, keep only the "
        f"new value. Leave out questions and advice. Write terse phrases, in at most {budget} characters. "
        "Reply with the notes alone."
    )
    quoted = re.sub('"{3,}', '"', session)
    material = f'Notes so far:\n{notes or "none"}\n\nThe user\'s new message:\n"""\n{quoted}\n"""'
    return [
        {"role": "system", "content": "You keep short notes on a user. You never reply to the user."},
        {"role": "user", "content": f"{material}\n\n{task}"},
    ]


def prompt_for(adapter: Path | None) -> WritingPrompt:
    return writing_prompt if adapter else briefing_prompt


def bounded(text: str, budget: int) -> str:
    """What is past the budget is lost, with any word that it cuts."""
    text = text.strip()
    if len(text) <= budget:
        return text
    words = text[: budget + 1].rsplit(None, 1)
    return words[0] if len(words) == 2 and not text[budget].isspace() else text[:budget].rstrip()


def token_limit(budget: int) -> int:
    return math.ceil(budget / CHARACTERS_A_TOKEN)


def policy_of(model: ChatModel, adapter: Path | None = None) -> Policy:
    """A chat model as a `Policy`, a function from several prompts and a limit in tokens to their replies.

    Args:
        model: A `LocalModel` answers greedily, in batches. Any other chat model is asked concurrently.
        adapter: A checkpoint folder of `olvido train-notes`, for a `LocalModel`.
    """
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
