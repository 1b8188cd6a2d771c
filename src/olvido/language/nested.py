"""Text anywhere in a JSON value: finding its clauses, and taking some out while the shape stays.

The value of a key that begins with $ is never text, and nor are the field names of an object that has one. Nor are
the frameworks' own field names, or the labels of a tool call or of a message's part: a thread breaks without them.
"""

from collections.abc import Callable, Iterator
from typing import Any

from olvido.language.clauses import split, without_clauses
from olvido.language.payloads import is_prose

ERASED = "[erased]"
_ROLES = {"human": "user", "ai": "assistant"} | {role: role for role in ("user", "assistant", "tool", "system")}
_SAID = ("content", "text")
_LABELS = ("type", "id", "name", "call_id", "action_name", "allowed_decisions")
_PARTS = ("text", "thinking", "reasoning", "summary_text", "image", "image_url", "function", "tool_call", "tool_result")
_FIELDS = frozenset(
    """args arguments input output type id name role content text thinking reasoning signature summary index function
    description decisions message messages value annotations refusal metadata tool_call tool_calls call_id action_name
    action_requests allowed_decisions review_configs edited_action""".split()
)
Test = Callable[[str], bool]


def _names(content: dict[str, Any]) -> list[str]:
    """The keys that are text."""
    return [] if any(key.startswith("$") for key in content) else [key for key in content if key not in _FIELDS]


def _fixed(content: dict[str, Any]) -> set[str]:
    """The keys whose values are not."""
    part = ("type", "id", "signature") if content.get("type") in _PARTS else ()
    labels = _LABELS if _is_call(content) else part
    return {key for key in content if key.startswith("$") or (key in labels and not is_prose(content[key]))}


def _is_call(content: dict[str, Any]) -> bool:
    """A graph's own state may well have a `name` beside an `input`, and that name may be a person's."""
    typed = str(content.get("type")).endswith(("_call", "_use", "_call_chunk"))
    given = any(isinstance(content.get(key), dict) for key in ("args", "arguments"))
    encoded = str(content.get("arguments")).startswith("{") or "call_id" in content
    return "action_name" in content or ("name" in content and (typed or given or encoded))


def scrubbed(content: Any, goes: Test) -> Any:
    """The same shape, less the clauses, numbers and keys for which `goes` is true."""
    if isinstance(content, str):
        return str(without_clauses(content, goes)) or (content if not content.strip() else ERASED)
    if isinstance(content, list):
        return [scrubbed(item, goes) for item in content]
    if isinstance(content, dict):
        lost, fixed = {key for key in _names(content) if without_clauses(key, goes) != key}, _fixed(content)
        kept = {key: value for key, value in content.items() if key not in lost}
        return {key: value if key in fixed else scrubbed(value, goes) for key, value in kept.items()}
    return None if type(content) in (int, float) and goes(str(content)) else content


def texts_in(content: Any) -> Iterator[str]:
    """All that `scrubbed` would test."""
    if isinstance(content, list):
        for item in content:
            yield from texts_in(item)
    elif isinstance(content, dict):
        yield from _names(content)
        yield from texts_in([content[key] for key in content.keys() - _fixed(content)])
    elif type(content) in (str, int, float):
        yield str(content)


def spoken_in(content: Any, role: str | None = None) -> Iterator[tuple[str | None, str]]:
    """The texts that someone may have said, in order, each with the role of the message that it is in, if any."""
    if isinstance(content, list):
        for item in content:
            yield from spoken_in(item, role)
    elif isinstance(content, dict):
        about = {**content, **fixed} if isinstance(fixed := content.get("$fixed"), dict) else content
        role = _ROLES.get(str(about.get("role") or about.get("type")), role)
        for key, value in content.items():
            if key in _SAID and isinstance(value, str):
                yield role, value
            elif not key.startswith("$"):
                yield from spoken_in(value, role)
    elif isinstance(content, str) and " " in content.strip():
        # A lone word outside a message's content is a node's name or an id.
        yield role, content


def clauses_in(content: Any) -> set[str]:
    return {piece.statement for text in set(texts_in(content)) for piece in split(text)}
