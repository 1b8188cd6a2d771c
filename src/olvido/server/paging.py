"""Pages that neither skip nor repeat when something is erased between two of them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from olvido.server.problems import Refusal
from olvido.server.shapes import Page, Paged

T = TypeVar("T")
_LOST = "What this cursor names has been erased, or never was. Start from the first page."


def after(asked: Paged) -> int | None:
    """The cursor of a list whose items have numbers that never change."""
    if asked.cursor and not (asked.cursor.isascii() and asked.cursor.isdigit() and len(asked.cursor) < 18):
        raise Refusal(409, _LOST)
    return int(asked.cursor) if asked.cursor else None


def page(items: Sequence[T], asked: Paged, name_of: Callable[[T], str]) -> Page[T]:
    """A cursor names the last item given, and the next. It holds while either is left."""
    start, names = 0, [name_of(item) for item in items]
    if asked.cursor:
        last, _, following = asked.cursor.partition(".")
        if last not in names and following not in names:
            raise Refusal(409, _LOST)
        start = names.index(last) + 1 if last in names else names.index(following)
    end = start + asked.limit
    return Page(items=list(items[start:end]), next=f"{names[end - 1]}.{names[end]}" if end < len(names) else None)
