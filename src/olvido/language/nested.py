"""Text anywhere in a JSON value: finding its clauses, and taking some out while the shape stays.

The value of a key that begins with $ is never text, and nor are the field names of an object that has one.
"""

from collections.abc import Callable, Iterator
from typing import Any

from olvido.language.clauses import split, without_clauses

ERASED = "[erased]"
_ROLES = {"human": "user", "ai": "assistant"} | {role: role for role in ("user", "assistant", "tool", "system")}
_SAID = ("content", "text")
Test = Callable[[str], bool]


def scrubbed(content: Any, goes: Test) -> Any:
    """The same shape, less the clauses, numbers and keys for which `goes` is true."""
    if isinstance(content, str):
        return str(without_clauses(content, goes)) or (content if not content.strip() else ERASED)
    if isinstance(content, list):
        return [scrubbed(item, goes) for item in content]
    if isinstance(content, dict):
        fixed = any(key.startswith("$") for key in content)
        kept = {key: value for key, value in content.items() if fixed or without_clauses(key, goes) == key}
        return {key: value if key.startswith("$") else scrubbed(value, goes) for key, value in kept.items()}
    return None if type(content) in (int, float) and goes(str(content)) else content


def texts_in(content: Any) -> Iterator[str]:
    """All that `scrubbed` would test."""
    if isinstance(content, list):
        for item in content:
            yield from texts_in(item)
    elif isinstance(content, dict):
        yield from () if any(key.startswith("$") for key in content) else content
        yield from texts_in([value for key, value in content.items() if not key.startswith("$")])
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
