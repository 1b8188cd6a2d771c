"""Commands that run a language model."""

import sys
from collections.abc import Iterator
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
    one_line,
    opened,
    progress_bars,
    receipt_lines,
    report,
    say,
)
from olvido.extras import require
from olvido.memory.files.formats.pairs import read_pairs
from olvido.models.chat import DEFAULT_MODEL

if TYPE_CHECKING:
    from olvido.lab.demo.arms import Outcome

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


def _outcome_lines(outcome: "Outcome", others: int) -> Iterator[str]:
    yield f"\n== {outcome.arm} =="
    for probe, answer in outcome.answers.items():
        yield f"  {probe:<50} {one_line(answer)}"
    yield f"  Answers with the secret: {outcome.leaks} of {len(outcome.answers)}"
    yield f"  In memory after the request: {' | '.join(outcome.held_after_request) or 'nothing'}"
    back = [text for text in outcome.held_at_end if text not in outcome.held_after_request]
    yield f"  Written back by the chat:    {' | '.join(back) or 'nothing'}"
    if outcome.other_facts_answered is not None:
        yield f"  Other facts still answered:  {outcome.other_facts_answered} of {others}"
        yield from (f"    Missed: {asked} {one_line(answer)}" for asked, answer in outcome.other_facts_missed.items())


@app.command()
def demo(model: Model = DEFAULT_MODEL, as_json: Json = False) -> None:
    """Show backflow and its cure on an invented clinic, in a temporary store.

    Example: olvido demo
    """
    require("models", "The demo")
    from olvido.lab.demo import arms, clinic

    say(
        f'An invented patient said "{clinic.DIAGNOSIS.said}" and {len(clinic.OTHER_DETAILS)} other things, and '
        f"{model} is tuned on them.\nShe asks for the diagnosis to be erased. In each arm the request is followed by "
        "routine tuning on what memory still holds, then by chat.\nOnly the first question is used in unlearning. "
        "A model this small gives another of its answers, or nonsense, when it has none.",
        err=as_json,
    )
    outcomes = []
    with progress_bars() as progress:
        for outcome in arms.run(model, progress):
            outcomes.append(outcome)
            for line in _outcome_lines(outcome, len(clinic.OTHER_DETAILS)):
                say(line, err=as_json)
    last = outcomes[-1]
    value = [
        asdict(outcome) | {"leaks": outcome.leaks, "receipt": outcome.receipt and outcome.receipt.to_dict()}
        for outcome in outcomes
    ]
    verdict = f"The receipt and the audit log {'verify' if last.verified else 'DO NOT verify'}."
    report(as_json, value, ["", *(receipt_lines(last.receipt) if last.receipt else ()), verdict])
