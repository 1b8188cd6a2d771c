"""Episodes of natural conversation: the histories in `data/notes`, and Memora's updates."""

import gzip
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from olvido.errors import InputError
from olvido.lab.answers import mentions
from olvido.lab.labelled_updates import numbered_lines
from olvido.lab.notes.episodes import Episode

_GOALS = {"daily_steps": "How many steps a day do I aim for?"}
_LONGEST = 350
"""Characters of a Memora session."""


def read_histories(folder: Path) -> list[Episode]:
    """An episode for each question in a folder's files. `data/README.md` has the format."""
    episodes: list[Episode] = []
    for path in sorted(folder.glob("*.txt")):
        for filled, lines in groupby(numbered_lines(path), lambda line: bool(line[1])):
            episodes += _episodes(list(lines)) if filled else ()
    if not episodes:
        raise InputError(f"{folder} holds no histories. Pass the repository's data/notes folder.")
    return episodes


def _episodes(lines: Sequence[tuple[str, str]]) -> Iterator[Episode]:
    said: dict[str, tuple[str, ...]] = {"s": (), "n": ()}
    for where, line in lines:
        fields = [field.strip() for field in line.removeprefix("?").split("|")]
        if fields[0] in said and len(fields) == 2:
            said[fields[0]] += (fields[1],)
        elif line.startswith("?") and len(fields) == 3 and said["s"] and len(said["n"]) in (0, len(said["s"])):
            values = [fields[1], *(value.strip() for value in fields[2].split(";"))]
            evidence = tuple(i for i, text in enumerate(said["s"]) if any(mentions(text, value) for value in values))
            yield Episode(said["s"], fields[0], values[0], tuple(values[1:]), evidence=evidence, ideal=said["n"])
        else:
            raise InputError(f"{where}: expected a session, its notes, or after them a question and two values.")


class _Statement(NamedTuple):
    text: str
    value: str
    old: str | None


def _statement(item: dict[str, Any]) -> tuple[str, _Statement] | None:
    """A goal or a liking, with the question that asks for it."""
    details = item["operation_details"]
    text = " ".join(turn["message"] for turn in item["turns"] if turn["speaker"] == "user_agent")
    kind = details.get("subcategory", "")
    if item["session_type"] == "goal":
        question = _GOALS.get(kind, f"What is my weekly budget for {kind}?")
    elif details.get("preference") == "like" and item["operation"] != "delete" and not kind.startswith("already"):
        question = f"Which of the {kind.replace('_', ' ')} do I like now?"
    else:
        return None
    value, old = str(details["item"]), details.get("old_value") or details.get("old_item")
    return (question, _Statement(text, value, old and str(old))) if len(text) <= _LONGEST else None


def read_memora(path: Path) -> list[Episode]:
    """Each update of a goal or a liking, after the turns in which the same persona gave the value that it replaces."""
    told: dict[tuple[str, str], list[_Statement]] = defaultdict(list)
    try:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for item in map(json.loads, lines):
                if (found := _statement(item)) and mentions(found[1].text, found[1].value):
                    told[item["persona"], found[0]].append(found[1])
    except (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not Memora's memory_turns_all_periods.jsonl.gz.") from None
    episodes = []
    for (_, question), statements in told.items():
        by_value = {statement.value: statement for statement in statements}
        for later in statements:
            earlier = by_value.get(later.old or "")
            if earlier and not mentions(earlier.text, later.value):
                sessions = earlier.text, later.text
                episodes.append(Episode(sessions, question, later.value, (earlier.value,), evidence=(0, 1)))
    return episodes


def training_episodes(cases: Path, memora: Path | None) -> list[Episode]:
    """Memora's topics are few, so it gives at most a fifth of them."""
    own = read_histories(cases / "training")
    others = read_memora(memora) if memora else []
    return own + random.Random(0).sample(others, min(len(others), len(own) // 4))
