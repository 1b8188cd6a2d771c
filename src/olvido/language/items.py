"""An item of a LangGraph store, as a record: its namespace is the session, its value the metadata and the text."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from olvido.language.clauses import without_clauses
from olvido.language.nested import ERASED

Namespace: TypeAlias = tuple[str, ...]
_SESSION = "langgraph:"


def session_of(namespace: Namespace) -> str:
    return _SESSION + json.dumps(list(namespace), ensure_ascii=False)


def namespace_of(session: str | None) -> Namespace:
    """Empty for a record that is no item."""
    if session and session.startswith(_SESSION + '["'):
        with suppress(ValueError):
            return tuple(map(str, json.loads(session.removeprefix(_SESSION))))
    return ()


def lines_of(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner, item in value.items() if isinstance(value, Mapping) else ((name, item) for item in value):
            yield from lines_of(inner, item)
    elif value is not None and str(value).strip():
        # A bare "Oslo" means more beside the name of its field, and a sentence means enough alone.
        yield value if isinstance(value, str) and len(value.split()) > 2 else f"{name}: {value}"


def what_is_left(name: str, value: Any, gone: Callable[[str], bool], telling: Callable[[str], bool]) -> Any:
    """The same shape, less the clauses that are `gone`. A field goes only if its very name is `telling`."""
    if isinstance(value, Mapping):
        return {key: what_is_left(key, item, gone, telling) for key, item in value.items() if not telling(key)}
    if isinstance(value, list):
        return [what_is_left(name, item, gone, telling) for item in value]
    if not (rest := without_clauses(line := next(lines_of(name, value), ""), gone)).withheld or not line:
        return value
    return None if not isinstance(value, str) else (line == value and str(rest)) or ERASED
