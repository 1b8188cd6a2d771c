"""An episode: sessions in date order, and a question about the current value of one fact."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.memory.files.formats.dates import parse_date
from olvido.memory.files.formats.decoding import opened
from olvido.memory.files.formats.json_stream import json_items


@dataclass(frozen=True, slots=True)
class Episode:
    """Sessions in date order, and a question about the current value of one fact.

    Attributes:
        sessions: What the user said in each.
        question: What is asked after the last.
        answer: The current value, or None if the fact was retracted.
        stale: The fact's earlier values.
        rivals: Any other values that it could have had.
        evidence: The numbers of the sessions that speak of it, from 0.
        ideal: Right notes after each session, for a warm start, if they are known.
    """

    sessions: tuple[str, ...]
    question: str
    answer: str | None
    stale: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()
    evidence: tuple[int, ...] = ()
    ideal: tuple[str, ...] = ()


def read_longmemeval(path: Path) -> list[Episode]:
    """The knowledge-update questions that have an answer. The data does not label stale values.

    Args:
        path: A LongMemEval file. Only the user's turns are taken from it.
    """
    return _longmemeval(path, updates=True)


def longmemeval_asides(path: Path) -> list[str]:
    """The sessions of a LongMemEval file's other questions, to lengthen a history with."""
    return sorted({session for episode in _longmemeval(path, updates=False) for session in episode.sessions})


def _longmemeval(path: Path, *, updates: bool) -> list[Episode]:
    episodes = []
    with opened(path, None) as file:
        for where, item in json_items(file):
            try:
                wanted = (item["question_type"] == "knowledge-update") == updates
                if wanted and not str(item["question_id"]).endswith("_abs"):
                    episodes.append(_episode(item))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise InputError(f"{where}: it is not a LongMemEval question with sessions and dates.") from None
        if not episodes:
            raise InputError(f"it holds no {'knowledge-update' if updates else 'other'} questions.")
    return episodes


def _episode(item: dict[str, Any]) -> Episode:
    dated = sorted(
        zip(item["haystack_dates"], item["haystack_sessions"], strict=True), key=lambda s: parse_date(s[0]) or 0
    )
    said = [
        (text, turns) for _, turns in dated if (text := "\n".join(t["content"] for t in turns if t["role"] == "user"))
    ]
    evidence = tuple(i for i, (_, turns) in enumerate(said) if any(turn.get("has_answer") for turn in turns))
    return Episode(tuple(text for text, _ in said), str(item["question"]), str(item["answer"]), evidence=evidence)


def lengthened(episode: Episode, length: int, others: Sequence[str], generator: random.Random) -> Episode:
    """The same episode with sessions about other things before, between and after its own."""
    extra = max(0, length - len(episode.sessions))
    places = sorted(generator.sample(range(len(episode.sessions) + extra), len(episode.sessions)))
    sessions = list(generator.sample(others, extra) if extra <= len(others) else generator.choices(others, k=extra))
    for place, session in zip(places, episode.sessions, strict=True):
        sessions.insert(place, session)
    return replace(episode, sessions=tuple(sessions), evidence=tuple(places[i] for i in episode.evidence), ideal=())
