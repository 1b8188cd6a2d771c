"""What every command shares: its options, opening the store, and printing."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import regex
import typer

from olvido.errors import InputError
from olvido.memory import Memory
from olvido.models import loading
from olvido.models.chat import ChatModel
from olvido.recall.rank import REASONS
from olvido.records import Progress, Record
from olvido.store.opening import locate
from olvido.store.traces import DATABASE

Store = Annotated[
    str | None, typer.Option(help="A folder or a postgresql:// URL. Default: $OLVIDO_STORE, or olvido-data.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
User = Annotated[str, typer.Option(help="Whose memory.")]
Session = Annotated[str | None, typer.Option(help="The conversation.")]
Train = Annotated[bool, typer.Option(help="Rebuild adapters here, and do not leave that to `olvido resume`.")]
Llm = Annotated[str | None, typer.Option(help="A model to help: a hub name or folder, or one at --base-url.")]
BaseUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint. Its key is $OPENAI_API_KEY.")]

_CONTROL = regex.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars on standard error, shown only on a terminal and only while there is work."""
    from rich.console import Console
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    bars = Bars(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    tasks: dict[str, Any] = {}

    def report(task: str, done: int, total: int | None) -> None:
        if bars.disable:
            return
        if task not in tasks:
            bars.start()
            tasks[task] = bars.add_task(task, total=total)
        bars.update(tasks[task], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(task))
            if not tasks:
                bars.stop()

    try:
        yield report
    finally:
        if tasks:
            bars.stop()


def has_store(store: str | None) -> bool:
    """Whether there is one in a folder."""
    return isinstance(path := locate(store), Path) and (path / DATABASE).exists()


@contextmanager
def opened(store: str | None, *, create: bool = False, **options: Any) -> Iterator[Memory]:
    """A mistyped path must not become a new, empty store that verifies and has nothing to forget."""
    with progress_bars() as progress, Memory(store, create=create, progress=progress, **options) as memory:
        yield memory


def chat_model(name: str | None, base_url: str | None) -> ChatModel | None:
    return None if name is None else loading.chat_model(name, base_url)


def say(text: str, *, err: bool = False) -> None:
    """Stored text reaches the terminal as text: control characters are shown, not obeyed."""
    stream = sys.stderr if err else sys.stdout
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def report(as_json: bool, value: Any, lines: Iterable[str]) -> None:
    if as_json:
        print(json.dumps(value, indent=2))
    else:
        for line in lines:
            say(line)


def one_line(text: str) -> str:
    return " ".join(text.split())


def report_records(as_json: bool, records: list[Record]) -> None:
    def lines(record: Record) -> Iterator[str]:
        score = "" if record.score is None else f"{record.score:.2f}  "
        sure = [clause.confidence for clause in record.clauses if clause.confidence]
        flags = "".join(
            f" [{name}]"
            for name, on in (
                ("redacted", record.redacted),
                ("superseded" + (f", score {max(sure):.2f}" if sure else ""), record.superseded_at),
                ("in doubt", any(clause.doubted_by for clause in record.clauses)),
                ("restricted", record.restricted),
            )
            if on
        )
        said = one_line(f"{record.name}: {record.text}" if record.name else record.text)
        yield f"{score}{record.id}  {record.local_at:%Y-%m-%d}  {record.kind:<8}  {said}{flags}"
        yield from (f"      after: {one_line(earlier.text)}" for earlier in record.background)
        parts = ((name, part) for name, part in record.why.items() if round(part, 2))
        yield from (f"      {part:+.2f}  {name}: {REASONS[name]}" for name, part in parts)

    shown = (line for record in records for line in lines(record))
    report(as_json, [record.to_dict() for record in records], shown if records else ["No records."])


def read_small(path: Path, limit: int) -> bytes:
    """At most one byte past `limit`, so that the caller's check refuses a huge file at once."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror}).") from None
