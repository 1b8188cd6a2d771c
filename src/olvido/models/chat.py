"""What Olvido needs of any chat model, and the shape of the prompts it writes."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

from olvido.errors import ModelError
from olvido.records import Message

ChatModel: TypeAlias = Callable[[Sequence[Message]], str]
"""Any callable from OpenAI-style messages to the reply's text."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM_PROMPT = "You are a helpful assistant."
_THINKING = re.compile(r"^\s*(?:<(?:think|thinking|thought|reasoning)>|\[THINK]|<\|channel\|>analysis)")
_THOUGHT = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK]|<\|channel\|>final<\|message\|>")


def with_notes(question: str, notes: str) -> str:
    """The newest turn with its memories. They go last so that the turns before stay a reusable prefix."""
    return f"Notes from memory:\n{notes}\n\n{question}" if notes else question


def answer_in(reply: str) -> str:
    """What follows a model's thinking. The tag that opens it may be in the prompt, and the end may be cut off."""
    return _THINKING.split(_THOUGHT.split(reply)[-1])[0].strip()


def ask(llm: ChatModel, instruction: str, material: object) -> str:
    """Stored text goes in as JSON strings, apart from the instruction."""
    messages = [
        {"role": "system", "content": instruction},
        {"role": "user", "content": json.dumps(material, ensure_ascii=False)},
    ]
    try:
        reply = llm(messages)
        if isinstance(reply, str) and (answer := answer_in(reply)):
            return answer
        problem = "gave an empty reply, or ran out of tokens while it thought"
    except ModelError:
        raise
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    raise ModelError(f"The LLM {problem}.")
