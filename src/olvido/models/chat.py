"""What Olvido needs of any chat model, and the shape of the prompts it writes."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from olvido.records import Message

ChatModel: TypeAlias = Callable[[Sequence[Message]], str]
"""Any callable from OpenAI-style messages to the reply's text."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM_PROMPT = "You are a helpful assistant."


def with_notes(question: str, notes: str) -> str:
    """The newest turn with its memories. They go last so that the turns before stay a reusable prefix."""
    return f"Notes from memory:\n{notes}\n\n{question}" if notes else question
