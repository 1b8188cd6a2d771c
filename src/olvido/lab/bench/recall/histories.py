"""Histories with questions, from the project's own files and from three public sets, in one shape."""

import gzip
import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import regex

from olvido.errors import InputError
from olvido.lab.bench.memory_tasks import is_held_out
from olvido.memory import Memory

NOTHING, ABSENT = "nothing", "absent"
"""The kinds of question with no evidence: one that is not about the user, and one on a matter that never came up."""
_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_LOCOMO_TUNED_ON = ("26", "41")


class Turn(NamedTuple):
    id: str
    role: str
    name: str | None
    text: str
    at: datetime
    session: str


class Question(NamedTuple):
    """Settings are never chosen on one that is `held_out`."""

    text: str
    kind: str
    evidence: frozenset[str]
    answer: str
    at: datetime
    held_out: bool


class History(NamedTuple):
    name: str
    turns: list[Turn]
    questions: list[Question]


def stored(memory: Memory, history: History) -> dict[str, str]:
    """Add the turns that the store lacks, one by one as an agent would. Gives the turn of each clause's id."""

    def said() -> list[Any]:
        return [record for record in memory.export(user_id=history.name) if record.kind == "episode"]

    for turn in history.turns[len(said()) :]:
        message = {"role": turn.role, "content": turn.text, "name": turn.name}
        memory.add(message, user_id=history.name, session_id=turn.session, at=turn.at)
    return {clause.id: turn.id for turn, record in zip(history.turns, said(), strict=True) for clause in record.clauses}


def own(folder: Path) -> Iterator[History]:
    """In the format of data/README.md."""
    for file in sorted(folder.glob("*.txt")):
        turns, questions, at = list[Turn](), list[Question](), datetime.min
        for line in filter(None, file.read_text(encoding="utf-8").splitlines()):
            head, *fields = (field.strip() for field in line.split(" | "))
            mark, rest = head.split(" ", 1)
            if mark == "=":
                at = datetime.fromisoformat(rest)
            elif mark == "?":
                evidence, asked = frozenset(fields[0].split()) - {"-"}, at + timedelta(days=1)
                questions.append(Question(fields[1], rest, evidence, fields[2], asked, folder.name == "held-out"))
            else:
                role, name = {"u": ("user", None), "a": ("assistant", None)}.get(rest, ("user", rest))
                turns.append(Turn(mark, role, name, fields[0].replace("\\n", "\n"), at, at.isoformat()))
        yield History(f"own-{file.stem}", turns, questions)


def locomo(data: Path) -> Iterator[History]:
    """Both speakers are users with names. A picture is its caption."""
    for file in sorted((data / "locomo").glob("*.json")):
        found, turns = json.loads(file.read_bytes()), []
        for session in (key for key in found if regex.fullmatch(r"session_\d+", key)):
            at = datetime.strptime(found[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in found[session]:
                text = turn["text"] + (f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else "")
                turns.append(Turn(turn["dia_id"], "user", turn["speaker"], text, at, session))
        ids, held_out, questions = {turn.id for turn in turns}, file.stem not in _LOCOMO_TUNED_ON, []
        for asked in found["qa"]:
            evidence = frozenset(regex.findall(r"D\d+:\d+", " ".join(asked["evidence"]))) & ids
            if evidence and (kind := _LOCOMO_KINDS.get(asked["category"])):
                last = turns[-1].at + timedelta(days=1)
                questions.append(Question(asked["question"], kind, evidence, str(asked["answer"]), last, held_out))
        yield History(f"locomo-{file.stem}", turns, questions)


def longmemeval(data: Path) -> Iterator[History]:
    """Every question's evidence turns, pooled under one user in date order."""

    def moment(text: str) -> datetime:
        return datetime.strptime(text, "%Y/%m/%d (%a) %H:%M")

    turns, questions = list[Turn](), []
    for asked in json.loads((data / "longmemeval/evidence_turns.json").read_bytes()):
        id, first = asked["question_id"], len(turns)
        for n, (at, session) in enumerate(zip(asked["haystack_dates"], asked["haystack_sessions"], strict=True)):
            said = (turn for turn in session if turn.get("has_answer", True))
            turns += (
                Turn(f"{id}/{n}/{m}", t["role"], None, t["content"], moment(at), f"{id}/{n}")
                for m, t in enumerate(said)
            )
        if (evidence := frozenset(turn.id for turn in turns[first:])) and not id.endswith("_abs"):
            at, answer = moment(asked["question_date"]), str(asked["answer"])
            questions.append(Question(asked["question"], asked["question_type"], evidence, answer, at, is_held_out(id)))
    yield History("longmemeval", sorted(turns, key=lambda turn: turn.at), questions)


def beam(data: Path) -> Iterator[History]:
    """The chats with even numbers are held out. Each batch is a session, dated by its time anchor."""
    with gzip.open(data / "beam/100K.jsonl.gz", "rt", encoding="utf-8") as lines:
        chats = [json.loads(line) for line in lines]
    for chat in chats:
        turns = []
        for batch in chat["chat"]:
            said = [message for exchange in batch["turns"] for message in exchange]
            at = datetime.strptime(next(filter(None, (m.get("time_anchor") for m in said))), "%B-%d-%Y")
            for message in said:
                text = regex.sub(r"\s*->->.*$", "", message["content"])
                turns.append(Turn(str(message["id"]), message["role"], None, text, at, str(batch["batch_number"])))
        last, held_out = turns[-1].at + timedelta(days=1), chat["id"] % 2 == 0
        questions = [
            Question(asked["question"], kind, evidence, str(asked.get("answer", "")), last, held_out)
            for kind, listed in chat["probing_questions"].items()
            for asked in listed
            if (evidence := frozenset(regex.findall(r"\b\d+\b", json.dumps(asked.get("source_chat_ids", [])))))
        ]
        yield History(f"beam-{chat['id']}", turns, questions)


PUBLIC: dict[str, Callable[[Path], Iterator[History]]] = {"locomo": locomo, "longmemeval": longmemeval, "beam": beam}


def read(name: str, reader: Callable[[Path], Iterator[History]], folder: Path) -> list[History]:
    try:
        found = list(reader(folder))
    except (OSError, ValueError, LookupError, TypeError, StopIteration) as error:
        raise InputError(f"The {name} data in {folder} cannot be read ({type(error).__name__}).") from None
    if not found:
        raise InputError(f"{folder} has no {name} data.")
    return found
