"""The ways of getting a history in front of one reader."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from olvido.agent.policies import Policy, policy_of, token_limit
from olvido.errors import InputError
from olvido.lab.answers import Verdict, judge_with_llm, mentions
from olvido.lab.notes.environment import ANSWER_TOKENS, Game, reading_prompt, verdict_on
from olvido.lab.notes.episodes import Episode
from olvido.memory import Memory
from olvido.models.loading import chat_model

DAY = 86_400


@dataclass(frozen=True, slots=True)
class Models:
    """`reader` also writes the notes, with the adapter in `policy` in the arm `notes_trained`."""

    reader: str
    base_url: str | None = None
    policy: Path | None = None
    judge: str | None = None


def _from_memory(episodes: Sequence[Episode], budget: int) -> list[str]:
    """Memory keeps everything that was said. Only what it puts in the prompt is bounded."""
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store")) as memory:
        shown = []
        for user, episode in enumerate(episodes):
            with memory.transaction(user_id=str(user)) as branch:
                for number, session in enumerate(episode.sessions):
                    branch.add(session, session_id=str(number), at=number * DAY)
                shown.append(branch.context(episode.question, budget=budget).text)
                branch.abort()
        return shown


def _from_notes(episodes: Sequence[Episode], writer: Policy, budget: int) -> list[str]:
    games = [Game(episode, budget) for episode in episodes]
    while writing := [game for game in games if game.writing]:
        for game, reply in zip(writing, writer([game.prompt() for game in writing], token_limit(budget)), strict=True):
            game.step(reply)
    return [game.notes for game in games]


def failure(episode: Episode, shown: str, verdict: Verdict) -> str | None:
    """Why an answer was not right, by what the reader was shown."""
    if verdict == "correct":
        return None
    if any(mentions(shown, value) for value in episode.stale):
        return "not_overwritten"
    return "misread" if episode.answer is None or mentions(shown, episode.answer) else "compressed_away"


def run(models: Models, arm: str, episodes: Sequence[Episode], budget: int) -> dict[str, Any]:
    model = chat_model(models.reader, models.base_url)
    if arm == "olvido":
        shown = _from_memory(episodes, budget)
    elif arm == "full_context":
        shown = ["\n".join(episode.sessions) for episode in episodes]
    else:
        shown = _from_notes(episodes, policy_of(model, models.policy if arm == "notes_trained" else None), budget)
    prompts = [reading_prompt(text, episode.question) for text, episode in zip(shown, episodes, strict=True)]
    try:
        replies = policy_of(model)(prompts, ANSWER_TOKENS)
    except InputError:
        if arm != "full_context":
            raise
        return {"too_long": True}
    verdicts = list(map(verdict_on, episodes, replies))
    if models.judge:
        judge, judged = chat_model(models.judge, models.base_url), zip(episodes, replies, verdicts, strict=True)
        verdicts = [judge_with_llm(judge, e.question, reply, e.answer, verdict) for e, reply, verdict in judged]
    return {"verdicts": verdicts, "failures": list(map(failure, episodes, shown, verdicts))}
