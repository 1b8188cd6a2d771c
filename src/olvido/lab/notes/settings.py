"""Settings for training a notes policy. Needs no torch."""

from dataclasses import dataclass, replace

from olvido.lab.notes.generator import Difficulty

PLAIN = Difficulty(sessions=2, facts=1, distractors=0, implicit=0, reworded=0, retractions=0)
"""What a warm start is shown: enough to learn the form of notes."""
HELD_OUT = Difficulty()


def level(number: int) -> Difficulty:
    """The curriculum: each level is a session longer, and more implicit."""
    return replace(HELD_OUT, sessions=2 + number, facts=2 + number // 3, implicit=min(0.7, 0.25 + 0.1 * number))


MAX_LEVEL = 12


@dataclass(frozen=True, slots=True)
class Schedule:
    """A step plays `episodes` episodes `group` times each. Every `save_every` steps the policy is kept and tested.

    `warm_start` is the number of supervised episodes before that, and `held_out` the number of test episodes.
    The curriculum moves on when more than `solved_above` of the last steps' groups were right every time.
    `notes_reward` weighs a reward for each rewrite by itself. It is for episodes with no retraction or reversion.
    """

    steps: int = 36
    episodes: int = 6
    group: int = 6
    updates: int = 2
    learning_rate: float = 3e-4
    kl: float = 0.0
    warm_start: int = 32
    budget: int = 80
    layers: int = 12
    rank: int = 16
    save_every: int = 12
    held_out: int = 200
    solved_above: float = 0.5
    seed: int = 0
    notes_reward: float = 0.0
