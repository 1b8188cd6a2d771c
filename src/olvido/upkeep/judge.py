"""The optional LLM. It only chooses among numbered statements, so it can put no text of its own in memory."""

import json
from collections.abc import Sequence
from typing import Any

from olvido.errors import ModelError
from olvido.models.chat import ChatModel

_EXTRACT = """You keep a memory up to date. KNOWN lists stored facts. NEW lists the clauses of a new message.
List each NEW clause that states a lasting fact, with the numbers of the KNOWN facts that it makes untrue.
Facts that can both be true replace nothing. Answer with JSON only, like:
{"facts": [{"clause": 1, "replaces": []}]}"""

_CHOOSE = """DESCRIPTION names something in a memory. STATEMENTS lists candidates.
List the numbers of the statements that are about exactly that, and not merely something similar.
Answer with JSON only, like: {"statements": [1]}"""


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


def _listed(reply: str, field: str) -> list[Any]:
    try:
        value = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0][field]
    except (ValueError, KeyError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise ModelError(f"The LLM did not answer with JSON that has a list called {field}.")
    return value


def _positions(numbers: object, among: Sequence[str]) -> list[int]:
    if not isinstance(numbers, list) or not all(type(n) is int and 1 <= n <= len(among) for n in numbers):
        raise ModelError("The LLM's answer cites a number that it was not shown.")
    return [number - 1 for number in numbers]


def extract(llm: ChatModel, new: Sequence[str], known: Sequence[str]) -> dict[int, list[int]]:
    """For each new clause that is a fact, the known facts that it replaces. Positions count from 0."""
    reply = ask(llm, _EXTRACT, {"KNOWN": dict(enumerate(known, 1)), "NEW": dict(enumerate(new, 1))})
    facts = [fact if isinstance(fact, dict) else {} for fact in _listed(reply, "facts")]
    return {_positions([fact.get("clause")], new)[0]: _positions(fact.get("replaces", []), known) for fact in facts}


def choose(llm: ChatModel, description: str, statements: Sequence[str]) -> list[int]:
    reply = ask(llm, _CHOOSE, {"DESCRIPTION": description, "STATEMENTS": dict(enumerate(statements, 1))})
    return _positions(_listed(reply, "statements"), statements)
