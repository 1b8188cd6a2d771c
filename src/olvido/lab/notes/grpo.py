"""GRPO (arXiv 2402.03300) for episodes whose context is replaced at every turn, so that each turn is a row."""

import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from olvido.agent.policies import bounded, token_limit
from olvido.lab.notes.environment import ANSWER_TOKENS, Game, reward_for_notes
from olvido.lab.notes.episodes import Episode
from olvido.weights.forward import Row
from olvido.weights.trainer import Term, Trainer, nll
from olvido.weights.training import Trainee

CLIP = 0.2


@dataclass(eq=False)
class Turn(Row):
    """`old` and `reference` are its tokens' log-probabilities when it was sampled, and at the start of training."""

    advantage: float = 0.0
    old: torch.Tensor | None = None
    reference: torch.Tensor | None = None


def advantages(rewards: Sequence[float]) -> list[float]:
    """(r - mean) / deviation within a group, and 0 if all are equal."""
    mean, deviation = statistics.fmean(rewards), statistics.pstdev(rewards)
    return [(reward - mean) / deviation if deviation else 0.0 for reward in rewards]


def grpo_loss(
    now: torch.Tensor,
    old: torch.Tensor,
    advantage: torch.Tensor,
    reference: torch.Tensor | None = None,
    kl: float = 0.0,
) -> torch.Tensor:
    """-min(q A, clip(q, 0.8, 1.2) A) + kl (e^d - d - 1) per token, with q = p / p_old and d = log(p_ref / p)."""
    ratio = (now - old).exp()
    loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
    return loss if reference is None else loss + kl * ((reference - now).exp() - (reference - now) - 1)


def _turn_rewards(game: Game, notes_reward: float) -> list[float]:
    """The answer's reward for every turn. A turn that wrote notes also gets `notes_reward` times their own."""
    written = enumerate(game.replies[:-1])
    own = [notes_reward and reward_for_notes(game.episode, n, bounded(reply, game.budget)) for n, reply in written]
    return [game.reward + notes_reward * value for value in (*own, 0)]


def roll_out(
    trainee: Trainee,
    episodes: Sequence[Episode],
    group: int,
    budget: int,
    sampler: torch.Generator,
    notes_reward: float = 0.0,
) -> tuple[list[list[float]], list[Turn]]:
    """Each episode `group` times. Returns the rewards by group, and the turns that have something to teach.

    A turn's advantage is over the same turn of its group's other plays. Turns that are the same token for token are
    merged and their advantages added, so that what a whole group did alike drops out.
    """
    local = trainee.local
    games = [Game(episode, budget) for episode in episodes for _ in range(group)]
    taken: list[list[tuple[tuple[int, ...], tuple[int, ...]]]] = [[] for _ in games]
    while not all(game.over for game in games):
        writing = [i for i, game in enumerate(games) if game.writing]
        numbers = writing or range(len(games))
        prompts = [local.encode(games[i].prompt()) for i in numbers]
        written = local.generate(prompts, token_limit(budget) if writing else ANSWER_TOKENS, sampler=sampler)
        for i, prompt, tokens in zip(numbers, prompts, written, strict=True):
            games[i].step(local.decode(tokens))
            taken[i].append((tuple(prompt), tuple(tokens)))
    rewards = [[game.reward for game in games[start : start + group]] for start in range(0, len(games), group)]
    merged: dict[tuple[tuple[int, ...], tuple[int, ...]], float] = defaultdict(float)
    for start in range(0, len(games), group):
        by_turn = zip(*(_turn_rewards(game, notes_reward) for game in games[start : start + group]), strict=True)
        for number, earned in enumerate(by_turn):
            for turns, advantage in zip(taken[start : start + group], advantages(earned), strict=True):
                merged[turns[number]] += advantage
    telling = sorted((turn, total) for turn, total in merged.items() if abs(total) > 1e-6)
    return rewards, [Turn(list(prompt), list(answer), advantage=total) for (prompt, answer), total in telling]


def update(
    trainee: Trainee, trainer: Trainer, turns: list[Turn], parts: int, kl: float, generator: random.Random
) -> None:
    """One pass in `parts` steps. After the first the policy is no longer the one that was sampled, hence the clip."""

    def loss(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
        some = [row for row in rows if isinstance(row, Turn)]
        now = -nll(logits, some)
        old = torch.cat([turn.old for turn in some if turn.old is not None] or [now.detach()])
        references = [turn.reference for turn in some if turn.reference is not None]
        advantage = torch.tensor([turn.advantage for turn in some for _ in turn.answer], device=now.device)
        return grpo_loss(now, old, advantage, torch.cat(references) if references else None, kl)

    # Turns with one prompt stay together: they share its tokens, and their advantages largely cancel.
    prompts = sorted({tuple(turn.prompt) for turn in turns})
    part_of = {prompt: number % parts for number, prompt in enumerate(generator.sample(prompts, len(prompts)))}
    split = [[turn for turn in turns if part_of[tuple(turn.prompt)] == number] for number in range(parts)]
    trainee.logits.prepare(turns)
    later = [turn for part in split[1:] for turn in part]
    for turn, losses in zip(later, trainee.row_nll(later), strict=True):
        turn.old = -losses
    for part in filter(None, split):
        trainer.step(Term(part, loss, 1 / sum(len(turn.answer) for turn in part)))
