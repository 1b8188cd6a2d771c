"""What a parser yields, and the options that settle what a file leaves open."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from olvido.errors import InputError


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """`format` is json, csv or text. `date_order` is dmy or mdy, for dates such as 01/02/2026."""

    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    date_order: str | None = None


class Row(NamedTuple):
    """One message. `where` is its place in the file. A row with no text is counted and skipped."""

    where: str
    role: str
    text: str
    user_id: str | None = None
    session_id: str | None = None
    at: int | None = None


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
