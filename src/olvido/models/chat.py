"""What Olvido needs of any chat model, and the shape of the prompts it writes."""

import json
from collections.abc import Callable, Sequence
from typing import TypeAlias

from olvido.errors import ModelError
from olvido.records import Message

ChatModel: TypeAlias = Callable[[Sequence[Message]], str]
"""Any callable from OpenAI-style messages to the reply's text."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM_PROMPT = "You are a helpful assistant."


def with_notes(question: str, notes: str) -> str:
    """The newest turn with its memories. They go last so that the turns before stay a reusable prefix."""
    return f"Notes from memory:\n{notes}\n\n{question}" if notes else question


def ask(llm: ChatModel, instruction: str, material: object) -> str:
    """Stored text goes in as JSON strings, apart from the instruction."""
    messages = [
        {"role": "system", "content": instruction},
        {"role": "user", "content": json.dumps(material, ensure_ascii=False)},
    ]
    try:
        reply = llm(messages)
        if isinstance(reply, str) and reply.strip():
            return reply.strip()
        problem = "gave an empty reply"
    except ModelError:
        raise
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    raise ModelError(f"The LLM {problem}.")
