"""What a parser yields, and the options that settle what a file leaves open."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from olvido.errors import InputError


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """Settles what a file leaves open. Whatever is None is told from the file.

    Attributes:
        format: `json`, `csv` or `text`. A zip file or a workbook needs none.
        encoding: The name of the text's encoding, such as `cp1252`.
        text_column: The heading of the column that has the text, in a table.
        date_order: `dmy`, `mdy` or `ymd`, for dates such as 01/02/2026.
    """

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
    agent_id: str | None = None
    metadata: Mapping[str, Any] | None = None
    name: str | None = None
    utc_offset: int | None = None


class Skipped(NamedTuple):
    """Messages that the format says are no part of the conversation."""

    reason: str
    number: int = 1


class Notice(NamedTuple):
    """Something that whoever imports the file should know."""

    text: str


class Exported(NamedTuple):
    """A line of Olvido's own export: a record with its clauses and its sources."""

    where: str
    fields: Mapping[str, Any]


Item: TypeAlias = Row | Skipped | Notice | Exported


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
