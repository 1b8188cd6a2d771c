"""The ways of getting a history in front of one reader."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from olvido.agent.policies import Policy, WritingPrompt, policy_of, prompt_for, token_limit
from olvido.errors import InputError
from olvido.lab.answers import Verdict, judge_with_llm, mentions
from olvido.lab.notes.environment import Game, reading_prompt, verdict_on
from olvido.lab.notes.episodes import Episode
from olvido.lab.quantities import tokens
from olvido.memory import Memory
from olvido.models.chat import ChatModel
from olvido.models.loading import chat_model
from olvido.records import Message
from olvido.store.files import write_private

FIRST_DAY = datetime(2025, 1, 1, 12, tzinfo=UTC)
REPLY_TOKENS = 32
"""Twice the environment's, since a model that was not trained in it answers in a sentence."""


@dataclass(frozen=True, slots=True)
class Models:
    """`reader` also writes the notes, with the adapter in `policy` in the arm `notes_trained`."""

    reader: str
    base_url: str | None = None
    policy: Path | None = None
    judge: str | None = None
    dtype: str | None = None

    def load(self, name: str) -> ChatModel:
        """A local model answers at once, since an answer has no room for reasoning."""
        return chat_model(name, self.base_url, dtype=self.dtype, thinking=False)


def from_memory(episodes: Sequence[Episode], budget: int) -> list[str]:
    """Memory keeps everything that was said. Only what it puts in the prompt is bounded."""
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store")) as memory:
        shown = []
        for number, episode in enumerate(episodes):
            user = str(number)
            for day, session in enumerate(episode.sessions):
                memory.add(session, user_id=user, session_id=str(day), at=FIRST_DAY + timedelta(day))
            today = FIRST_DAY + timedelta(len(episode.sessions))
            shown.append(memory.context(episode.question, user_id=user, budget=budget, asked_at=today).text)
        return shown


def from_notes(
    episodes: Sequence[Episode], writer: Policy, prompt: WritingPrompt, budget: int, checkpoint: Path | None = None
) -> list[str]:
    """With `checkpoint`, an interrupted run goes on from the last session that was read."""
    games = [Game(episode, budget) for episode in episodes]
    if checkpoint and checkpoint.is_file():
        for game, replies in zip(games, json.loads(checkpoint.read_bytes()), strict=True):
            for reply in replies:
                game.step(reply)
    while writing := [game for game in games if game.writing]:
        prompts = [prompt(game.notes, game.episode.sessions[len(game.replies)], budget) for game in writing]
        for game, reply in zip(writing, writer(prompts, token_limit(budget)), strict=True):
            game.step(reply)
        if checkpoint:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            write_private(checkpoint, json.dumps([game.replies for game in games]).encode())
    return [game.notes for game in games]


def _asking(shown: str, question: str) -> list[Message]:
    """For questions that all have an answer. Told that it may, a small reader says that it does not know too often."""
    task = "Things may have changed, and then the latest holds. Reply with the current value alone, in a few words."
    return [
        {"role": "system", "content": "Answer the user's question from what they told you before."},
        {"role": "user", "content": f"What I told you before, oldest first:\n{shown}\n\n{question}\n{task}"},
    ]


def _gives_an_earlier_value(episode: Episode, reply: str) -> bool:
    """For data that labels no stale values: the reply has words that only the fact's earlier sessions have."""
    *earlier, last = [set(tokens(episode.sessions[number])) for number in episode.evidence] or [set[str]()]
    own = set[str]().union(*earlier) - last - set(tokens(episode.question))
    return any(word[-1].isdigit() or len(word) > 3 for word in own.intersection(tokens(reply)))


def failure(episode: Episode, shown: str, verdict: Verdict, reply: str = "") -> str | None:
    """Why an answer was not right, by what the reader was shown."""
    if verdict == "correct":
        return None
    if any(mentions(shown, value) for value in episode.stale):
        return "not_overwritten"
    if not episode.stale and _gives_an_earlier_value(episode, reply):
        return "not_overwritten"
    return "misread" if episode.answer is None or mentions(shown, episode.answer) else "compressed_away"


def run(
    models: Models, arm: str, episodes: Sequence[Episode], budget: int, checkpoint: Path | None = None
) -> dict[str, Any]:
    model = models.load(models.reader)
    if arm == "olvido":
        shown = from_memory(episodes, budget)
    elif arm == "full_context":
        shown = ["\n".join(f"- (day {n}) {said}" for n, said in enumerate(e.sessions, 1)) for e in episodes]
    else:
        adapter = models.policy if arm == "notes_trained" else None
        shown = from_notes(episodes, policy_of(model, adapter), prompt_for(adapter), budget, checkpoint)
    # Generated episodes, which list rival values, may have their fact retracted.
    asking = reading_prompt if any(episode.rivals for episode in episodes) else _asking
    prompts = [asking(text, episode.question) for text, episode in zip(shown, episodes, strict=True)]
    try:
        replies = policy_of(model)(prompts, REPLY_TOKENS)
    except InputError:
        if arm != "full_context":
            raise
        return {"too_long": True}
    verdicts = list(map(verdict_on, episodes, replies))
    if models.judge:
        judge, judged = models.load(models.judge), zip(episodes, replies, verdicts, strict=True)
        verdicts = [judge_with_llm(judge, e.question, reply, e.answer, verdict) for e, reply, verdict in judged]
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    failures = list(map(failure, episodes, shown, verdicts, replies))
    return {"verdicts": verdicts, "failures": failures, "shown": shown, "replies": replies}
