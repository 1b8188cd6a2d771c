"""Commands that run a language model."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from olvido.agent.loop import Agent
from olvido.cli.terminal import (
    BaseUrl,
    Json,
    Session,
    Store,
    User,
    chat_model,
    opened,
    progress_bars,
    report,
    say,
)
from olvido.extras import require
from olvido.memory.files.formats.pairs import read_pairs
from olvido.models.chat import DEFAULT_MODEL

if TYPE_CHECKING:
    pass

app = typer.Typer()
Model = Annotated[str, typer.Option(envvar="OLVIDO_MODEL", help="A hub name or a folder.")]


@app.command()
def chat(
    user: User,
    message: Annotated[str | None, typer.Argument(help="Default: one message a line from standard input.")] = None,
    session: Session = None,
    model: Model = DEFAULT_MODEL,
    base_url: BaseUrl = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Talk to a model that recalls and remembers.

    Example: olvido chat "What am I allergic to?" --user ana
    """
    replies = []
    with opened(store, create=True) as memory, Agent(memory, chat_model(model, base_url) or model) as agent:
        if message is None and sys.stdin.isatty():
            say("One message a line. End with Ctrl-D.", err=True)
        for line in filter(None, map(str.strip, sys.stdin)) if message is None else [message]:
            replies.append(agent.chat(line, user_id=user, session_id=session))
            if not as_json:
                say(replies[-1])
    report(as_json, {"replies": replies}, [])


@app.command()
def teach(
    user: User,
    pairs: Annotated[Path | None, typer.Option(help="JSON, JSON Lines or CSV with question and answer.")] = None,
    id: Annotated[list[str] | None, typer.Option("--id", help="A record to teach. Repeatable.")] = None,
    mode: Annotated[str | None, typer.Option(help="How it will forget: exact, sbu or edit.")] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Into shards that answer every user.")] = False,
    model: Model = DEFAULT_MODEL,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Tune a user's adapter on records or pairs; with neither, on all their facts.

    Example: olvido teach --user ana --pairs questions.jsonl
    """
    given = read_pairs(pairs) if pairs else None
    with opened(store, create=pairs is not None) as memory, Agent(memory, model) as agent:
        lesson = agent.teach(user_id=user, records=id or None, pairs=given, mode=mode, shared=shared)
    report(as_json, asdict(lesson), [f"Taught {len(lesson.sources)} examples in {lesson.steps} steps ({lesson.mode})."])


@app.command()
def demo(model: Model = DEFAULT_MODEL, as_json: Json = False) -> None:
    """Watch an erased fact leak back, and then stay gone. It uses an invented patient and a temporary store.

    Example: olvido demo
    """
    require("models", "The demo")
    from olvido.lab.demo import arms, story

    for line in story.introduction(model):
        say(line, err=as_json)
    outcomes = []
    with progress_bars() as progress:
        for outcome in arms.run(model, progress):
            outcomes.append(outcome)
            for line in story.outcome_lines(len(outcomes), outcome):
                say(line, err=as_json)
    # Two arms share one receipt, which is told once.
    signed = {
        found.receipt.id: (n, found.receipt, found.verified) for n, found in enumerate(outcomes, 1) if found.receipt
    }
    value = [
        asdict(outcome) | {"leaks": outcome.leaks, "receipt": outcome.receipt and outcome.receipt.to_dict()}
        for outcome in outcomes
    ]
    report(as_json, value, [line for each in signed.values() for line in story.receipt_lines(*each)])
