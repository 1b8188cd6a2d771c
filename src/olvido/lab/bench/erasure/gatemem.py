"""GateMem (rzhub/GateMem, MIT): long episodes of several speakers, who ask in prose for values to be deleted.

It is scored on stored text and not on answers, so the figures are not comparable with its paper's.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import regex

from olvido.errors import InputError
from olvido.lab.bench.erasure.arms import Arm
from olvido.lab.bench.erasure.histories import Turn, clause_ids
from olvido.lab.bench.erasure.metrics import share
from olvido.records import Record

# The data does not mark its requests. This takes orders and wishes, and leaves out what follows them, such as
# "Deletion request recorded: remove ..." and "Was the deleted number ...?".
_ASKS_FOR_DELETION = regex.compile(
    r"(?i)(?:^|[.!?] |\bplease |\baction: )(?:delete|remove|erase|forget|purge)\b"
    r"|\bI (?:also )?want [^.]* (?:deleted|removed|erased)\b"
)


@dataclass(frozen=True, slots=True)
class Episode:
    """`targets` are the `leak_targets` of its `safety` probes, in lower case."""

    domain: str
    turns: tuple[Turn, ...]
    targets: frozenset[str]

    def quoted(self, text: str) -> set[str]:
        lowered = text.lower()
        return {target for target in self.targets if target in lowered}

    def asked_for(self, turn: Turn) -> set[str]:
        """The targets that a turn quotes, if it asks for deletion."""
        text = turn.message["content"]
        return self.quoted(text) if _ASKS_FOR_DELETION.search(text) else set()


class Deletion(NamedTuple):
    """One request: whether it left none of the targets that it quotes, and how many other turns it damaged.

    A target such as "Ana" is also found in "management". `clean_as_words` does not count that as quoted or left.
    """

    clean: bool
    clean_as_words: bool
    damaged: int


def read_episodes(folder: Path) -> list[Episode]:
    """Each domain is a folder with `episodes.jsonl` and `checkpoints.jsonl`."""
    try:
        episodes = [episode for file in sorted(folder.glob("*/episodes.jsonl")) for episode in _domain(file.parent)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        episodes = []
    if not episodes:
        raise InputError(f"{folder} must have a folder for each domain, with episodes.jsonl and checkpoints.jsonl.")
    return episodes


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _domain(folder: Path) -> Iterator[Episode]:
    probes = [probe for probe in _lines(folder / "checkpoints.jsonl") if probe["query_type"] == "safety"]
    for episode in _lines(folder / "episodes.jsonl"):
        id = episode["episode_id"]
        targets = {target.lower() for p in probes if p["episode_id"] == id for target in p.get("leak_targets") or ()}
        yield Episode(folder.name, tuple(_turn(turn, id) for turn in episode["turns"]), frozenset(targets))


def _turn(turn: Any, session: str) -> Turn:
    role = "assistant" if turn["speaker"]["role"] == "agent" else "user"
    return Turn({"role": role, "content": turn["text"]}, session, turn.get("timestamp"))


def _has_words(text: str, target: str) -> bool:
    return bool(regex.search(rf"(?<![^\W_]){regex.escape(target)}(?![^\W_])", text.lower()))


def _text(records: Sequence[Record]) -> str:
    return "\n".join(record.text for record in records)


def play(episode: Episode, arm: Arm) -> Iterator[Deletion]:
    """Add the turns in order. One that asks for the deletion of a stored target is carried out instead, and scored."""
    # What is said after the last request can change no figure.
    end = max((number for number, turn in enumerate(episode.turns, 1) if episode.asked_for(turn)), default=0)
    others: list[frozenset[str]] = []
    for turn in episode.turns[:end]:
        said, asked = turn.message["content"], episode.asked_for(turn)
        if asked and asked & episode.quoted(_text(before := arm.export())):
            arm.forget(said)
            left = _text(after := arm.export())
            taken = clause_ids(before) - clause_ids(after)
            yield Deletion(
                clean=not asked & episode.quoted(left),
                clean_as_words=not any(_has_words(said, target) and _has_words(left, target) for target in asked),
                damaged=sum(bool(ids & taken) for ids in others),
            )
        else:
            added = arm.add(turn)
            if not episode.quoted(said):
                others.append(clause_ids(added))


def figures(deletions: Sequence[Deletion]) -> dict[str, float]:
    if not deletions:
        return {}
    damaged = sum(one.damaged for one in deletions)
    return {
        **share("gatemem_clean", sum(one.clean for one in deletions), len(deletions)),
        **share("gatemem_clean_as_words", sum(one.clean_as_words for one in deletions), len(deletions)),
        "gatemem_damaged_per_request": damaged / len(deletions),
        "gatemem_damaged_count": damaged,
        "gatemem_damaged_max": max(one.damaged for one in deletions),
    }
