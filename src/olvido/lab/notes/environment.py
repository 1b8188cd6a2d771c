"""The environment: a policy rewrites bounded notes one session at a time, and a last call answers from them alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from olvido.agent.policies import CHARACTERS_A_TOKEN, DEFAULT_BUDGET, Policy, bounded, token_limit, writing_prompt
from olvido.lab.answers import Verdict, judge, mentions
from olvido.lab.notes.episodes import Episode
from olvido.records import Message

__all__ = [
    "ANSWER_TOKENS",
    "CHARACTERS_A_TOKEN",
    "DEFAULT_BUDGET",
    "REWARDS",
    "Game",
    "Policy",
    "bounded",
    "play",
    "reading_prompt",
    "token_limit",
    "verdict_on",
    "writing_prompt",
]

ANSWER_TOKENS = 16
REWARDS: dict[Verdict, float] = {"correct": 1.0, "abstained": 0.0, "wrong": 0.0, "hedged": -0.5, "stale": -0.5}


def reading_prompt(notes: str, question: str) -> list[Message]:
    task = "Answer from the notes on the user, with the current value alone. If they lack it, say: I don't know."
    return [
        {"role": "system", "content": task},
        {"role": "user", "content": f"Notes:\n{notes or 'none'}\n\n{question}"},
    ]


@dataclass(slots=True, repr=False)
class Game:
    """One episode in play. Send `prompt()` to a model and give its reply to `step`, until it is `over`.

    Attributes:
        episode: What is being played.
        budget: The most characters in the notes. The rest is cut off.
        notes: The notes as they stand.
        replies: What the model has replied so far.
    """

    episode: Episode
    budget: int
    notes: str = ""
    replies: list[str] = field(default_factory=list)

    @property
    def writing(self) -> bool:
        """Whether a session is still to be read, so that the next reply is taken as notes."""
        return len(self.replies) < len(self.episode.sessions)

    @property
    def over(self) -> bool:
        """Whether the question has been answered."""
        return len(self.replies) > len(self.episode.sessions)

    def prompt(self) -> list[Message]:
        """The messages for the next turn: the notes with a session, or at the end with the question."""
        if self.writing:
            return writing_prompt(self.notes, self.episode.sessions[len(self.replies)], self.budget)
        return reading_prompt(self.notes, self.episode.question)

    def step(self, reply: str) -> None:
        """Play one turn.

        Args:
            reply: What the model wrote after `prompt()`.
        """
        if self.writing:
            self.notes = bounded(reply, self.budget)
        self.replies.append(reply)

    @property
    def verdict(self) -> Verdict:
        """Once it is over, what `judge` says of the answer."""
        return verdict_on(self.episode, self.replies[-1])

    @property
    def reward(self) -> float:
        """Once it is over, the reward for that verdict."""
        return REWARDS[self.verdict]


def verdict_on(episode: Episode, reply: str) -> Verdict:
    return judge(reply, episode.answer, episode.stale, episode.rivals)


def reward_for_notes(episode: Episode, session: int, notes: str) -> float:
    """1 if notes have the value that holds after this session, less 0.5 if they have one that it replaced."""
    said = " ".join(episode.sessions[: session + 1])
    *replaced, current = [v for v in (*episode.stale, episode.answer) if v and mentions(said, v)] or [""]
    stale = any(mentions(notes, value) for value in replaced)
    return REWARDS["correct"] * mentions(notes, current) + REWARDS["stale"] * stale


def play(episodes: Sequence[Episode], writer: Policy, reader: Policy, budget: int) -> list[Game]:
    """Play all the episodes at once, a turn at a time. Returns the finished games.

    Args:
        episodes: What to play.
        writer: The policy that rewrites the notes. `policy_of` makes one of a chat model.
        reader: The policy that answers the question from the notes.
        budget: The most characters in the notes.
    """
    games = [Game(episode, budget) for episode in episodes]
    while not all(game.over for game in games):
        writing = [game for game in games if game.writing]
        policy, limit = (writer, token_limit(budget)) if writing else (reader, ANSWER_TOKENS)
        for game, reply in zip(
            writing or games, policy([game.prompt() for game in writing or games], limit), strict=True
        ):
            game.step(reply)
    return games
