"""The environment: a policy rewrites bounded notes one session at a time, and a last call answers from them alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from olvido.notes.episodes import Episode
from olvido.records import Message
from olvido.text.answers import Verdict, judge

DEFAULT_BUDGET = 300
ANSWER_TOKENS = 16
CHARACTERS_A_TOKEN = 3
REWARDS: dict[Verdict, float] = {"correct": 1.0, "abstained": 0.0, "wrong": 0.0, "hedged": -0.5, "stale": -0.5}

Policy: TypeAlias = Callable[[Sequence[Sequence[Message]], int], list[str]]
"""From several prompts, and a limit in tokens, to their replies."""


def writing_prompt(notes: str, session: str, budget: int) -> list[Message]:
    """The writer sees neither the question nor any earlier session."""
    task = (
        f"Update the notes on the user with the new message. Keep only current facts, in at most {budget} characters."
    )
    return [
        {"role": "system", "content": task},
        {"role": "user", "content": f"Notes:\n{notes or 'none'}\n\nMessage: {session}"},
    ]


def reading_prompt(notes: str, question: str) -> list[Message]:
    task = "Answer from the notes on the user, with the current value alone. If they lack it, say: I don't know."
    return [
        {"role": "system", "content": task},
        {"role": "user", "content": f"Notes:\n{notes or 'none'}\n\n{question}"},
    ]


def bounded(text: str, budget: int) -> str:
    """What is past the budget is lost, with any word that it cuts."""
    text = text.strip()
    if len(text) <= budget:
        return text
    words = text[: budget + 1].rsplit(None, 1)
    return words[0] if len(words) == 2 and not text[budget].isspace() else text[:budget].rstrip()


def token_limit(budget: int) -> int:
    return math.ceil(budget / CHARACTERS_A_TOKEN)


@dataclass(slots=True, repr=False)
class Game:
    """One episode in play. Send `prompt()` to a model and give its reply to `step`, until it is `over`."""

    episode: Episode
    budget: int
    notes: str = ""
    replies: list[str] = field(default_factory=list)

    @property
    def writing(self) -> bool:
        return len(self.replies) < len(self.episode.sessions)

    @property
    def over(self) -> bool:
        return len(self.replies) > len(self.episode.sessions)

    def prompt(self) -> list[Message]:
        if self.writing:
            return writing_prompt(self.notes, self.episode.sessions[len(self.replies)], self.budget)
        return reading_prompt(self.notes, self.episode.question)

    def step(self, reply: str) -> None:
        if self.writing:
            self.notes = bounded(reply, self.budget)
        self.replies.append(reply)

    @property
    def verdict(self) -> Verdict:
        return verdict_on(self.episode, self.replies[-1])

    @property
    def reward(self) -> float:
        return REWARDS[self.verdict]


def verdict_on(episode: Episode, reply: str) -> Verdict:
    return judge(reply, episode.answer, episode.stale, episode.rivals)


def play(episodes: Sequence[Episode], writer: Policy, reader: Policy, budget: int) -> list[Game]:
    """All the episodes at once, a turn at a time."""
    games = [Game(episode, budget) for episode in episodes]
    while not all(game.over for game in games):
        writing = [game for game in games if game.writing]
        policy, limit = (writer, token_limit(budget)) if writing else (reader, ANSWER_TOKENS)
        for game, reply in zip(
            writing or games, policy([game.prompt() for game in writing or games], limit), strict=True
        ):
            game.step(reply)
    return games
