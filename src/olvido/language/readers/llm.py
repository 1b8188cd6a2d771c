"""A chat model as a reader. It only chooses among numbered statements, so it can put no text of its own in memory."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from olvido.errors import ModelError
from olvido.language.readers.protocol import Description, Known, Reader, Score, Statement, bands
from olvido.language.readers.rules import RuleReader
from olvido.models.chat import ChatModel, ask
from olvido.reasons import Reason

KNOWN_A_CLAUSE = 4
MIN_COSINE = 0.25

_EXTRACT = """You keep a memory up to date. KNOWN lists stored facts. NEW lists the clauses of a new message.
List each NEW clause that states a lasting fact, with the numbers of the KNOWN facts that it makes untrue.
Facts that can both be true replace nothing. Answer with JSON only, like:
{"facts": [{"clause": 1, "replaces": []}]}"""

_CHOOSE = """DESCRIPTION names something in a memory. STATEMENTS lists candidates.
List the numbers of the statements that are about exactly that, and not merely something similar.
Answer with JSON only, like: {"statements": [1]}"""


def _listed(reply: str, field: str) -> list[Any]:
    try:
        value = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0][field]
    except (ValueError, KeyError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise ModelError(f"The LLM did not answer with JSON that has a list called {field}.")
    return value


def _cited(numbers: object, among: Sequence[Statement]) -> list[Statement]:
    if not isinstance(numbers, list) or not all(type(n) is int and 1 <= n <= len(among) for n in numbers):
        raise ModelError("The LLM's answer cites a number that it was not shown.")
    return [among[number - 1] for number in numbers]


def _numbered(statements: Sequence[Statement]) -> dict[int, str]:
    return {number: statement.text for number, statement in enumerate(statements, 1)}


class LlmReader(RuleReader):
    """Finds updates and matches that the rules miss. It is slow, so it is asked after them, and under no lock."""

    def __init__(self, llm: ChatModel) -> None:
        self.llm = llm

    def candidates(self, new: Statement, known: Known) -> Iterable[Statement]:
        return islice(known.nearest(MIN_COSINE), KNOWN_A_CLAUSE)

    def ends(self, new: Sequence[Statement], known: Sequence[Statement]) -> Mapping[str, Mapping[str, float]]:
        """A clause that the model does not take for a fact is left out."""
        reply = ask(self.llm, _EXTRACT, {"KNOWN": _numbered(known), "NEW": _numbered(new)})
        facts = [fact if isinstance(fact, dict) else {} for fact in _listed(reply, "facts")]
        return {
            _cited([fact.get("clause")], new)[0].id: {old.id: 1 for old in _cited(fact.get("replaces", []), known)}
            for fact in facts
        }

    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        reply = ask(self.llm, _CHOOSE, {"DESCRIPTION": description.asked, "STATEMENTS": _numbered(statements)})
        return {chosen.id: Score(1, Reason.LLM) for chosen in _cited(_listed(reply, "statements"), statements)}


def second_opinion(reader: Reader | None, description: Description, doubtful: Sequence[Statement]) -> list[str]:
    """Those of the doubtful clauses that it takes to be meant. If it fails, the first reader's answer stands."""
    if reader and doubtful:
        with suppress(ModelError):
            return list(bands(reader.means(description, doubtful))[0])
    return []
