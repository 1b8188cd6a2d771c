"""Seeded episodes, in which some facts about the user change while the talk goes on."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, fields

from olvido.errors import InputError
from olvido.lab.notes import wordings
from olvido.lab.notes.episodes import Episode


@dataclass(frozen=True, slots=True)
class Difficulty:
    """How long and how hard a generated episode is.

    Attributes:
        sessions: How many sessions it has. At least 2.
        facts: How many facts change in it. One of them is asked for.
        distractors: The probability that a session gives a like fact about someone else.
        implicit: The probability that an update only implies its value.
        reworded: The probability that an update is in other words than the first statement.
        retractions: The probability that an update withdraws the fact, and gives no new value.
        reversions: The probability that an update goes back to an earlier value, if there is one.
    """

    sessions: int = 3
    facts: int = 2
    distractors: float = 0.3
    implicit: float = 0.25
    reworded: float = 0.25
    retractions: float = 0.1
    reversions: float = 0.3

    def __post_init__(self) -> None:
        if self.sessions < 2 or not 1 <= self.facts <= len(wordings.TRAIN):
            raise InputError(f"An episode has at least 2 sessions, and from 1 to {len(wordings.TRAIN)} facts.")
        if not all(0 <= getattr(self, field.name) <= 1 for field in fields(self)[2:]):
            raise InputError("distractors, implicit, reworded, retractions and reversions are between 0 and 1.")


class Generator:
    """Makes episodes. The same arguments and calls give the same ones.

    Args:
        split: `train` or `test`. They share no sentence and no value.
        seed: Seeds its random choices.
        budget: The characters that notes may have. Every history is longer, so that it cannot be copied.
    """

    def __init__(self, split: str, seed: int | str, budget: int) -> None:
        if split not in ("train", "test"):
            raise InputError('split must be "train" or "test".')
        self.random, self._budget = random.Random(f"{split} {seed}"), budget
        self._wordings = wordings.TRAIN if split == "train" else wordings.TEST
        self._talk = [
            [part.strip() for part in parts.split("|")]
            for parts in (wordings.TRAIN_TALK if split == "train" else wordings.TEST_TALK)
        ]

    def episodes(self, count: int, difficulty: Difficulty) -> list[Episode]:
        """New episodes.

        Args:
            count: How many.
            difficulty: How long and how hard.
        """
        return [self._episode(difficulty) for _ in range(count)]

    def asides(self, count: int, difficulty: Difficulty) -> list[str]:
        """Sessions that change nothing about the user.

        Args:
            count: How many.
            difficulty: Only its `distractors` counts.
        """
        return [
            self._joined([self._small_talk(), *self._distractor(list(self._wordings), difficulty)])
            for _ in range(count)
        ]

    def _small_talk(self) -> str:
        opening, topic = map(self.random.choice, self._talk)
        return f"{opening} {topic}{'?' if opening.startswith(('Can', 'Could')) else '.'}"

    def _distractor(self, names: list[str], difficulty: Difficulty) -> Iterator[str]:
        if self.random.random() < difficulty.distractors:
            wording = self._wordings[self.random.choice(names)]
            yield self._say(wording.someone_else, self.random.choice(wording.values))

    def _say(self, sentences: tuple[str, ...], value: str | None) -> str:
        sentence = self.random.choice(sentences).format(value)
        return sentence[0].upper() + sentence[1:]

    def _joined(self, sentences: list[str]) -> str:
        return " ".join(self.random.sample(sentences, len(sentences)))

    def _change(self, name: str, past: list[str | None], difficulty: Difficulty) -> tuple[str | None, str]:
        """The fact's next value, and the sentence that gives it."""
        wording, draw = self._wordings[name], self.random.random
        earlier = [value for value in past[:-1] if value and value != past[-1]]
        if past and past[-1] and draw() < difficulty.retractions:
            return None, self._say(wording.retraction, None)
        fresh = [value for value in wording.values if value not in past] or earlier
        value = self.random.choice(earlier if earlier and draw() < difficulty.reversions else fresh)
        kind = draw()
        updates = (
            wording.implicit
            if kind < difficulty.implicit
            else wording.reworded
            if kind < difficulty.implicit + difficulty.reworded
            else wording.explicit
        )
        return value, self._say(updates if past else wording.statement, value)

    def _episode(self, difficulty: Difficulty) -> Episode:
        """The fact that is asked for changes at least once. Nothing in the sessions singles it out from the others."""
        count, names = difficulty.sessions, self.random.sample(list(self._wordings), difficulty.facts)
        when = {
            name: sorted(self.random.sample(range(count), 2 if count < 3 or self.random.random() < 0.75 else 3))
            for name in names
        }
        past: dict[str, list[str | None]] = {name: [] for name in names}
        sessions, ideal = [], []
        for number in range(count):
            sentences = list(self._distractor(names, difficulty))
            for name in (name for name in names if number in when[name]):
                value, sentence = self._change(name, past[name], difficulty)
                past[name].append(value)
                sentences.append(sentence)
            sessions.append(sentences + [self._small_talk()] * (len(sentences) < 2))
            known = sorted((name for name in names if past[name] and past[name][-1]), key=lambda name: when[name][0])
            ideal.append("\n".join(f"{name}: {past[name][-1]}" for name in known) or "none")
        while sum(len(sentence) for session in sessions for sentence in session) <= 1.5 * self._budget:
            min(sessions, key=len).append(self._small_talk())
        asked = self.random.choice(names)
        *earlier, answer = past[asked]
        return Episode(
            tuple(map(self._joined, sessions)),
            self._wordings[asked].question,
            answer,
            tuple(dict.fromkeys(value for value in earlier if value and value != answer)),
            tuple(
                value
                for split in (wordings.TRAIN, wordings.TEST)
                for value in split[asked].values
                if value not in past[asked]
            ),
            tuple(when[asked]),
            tuple(ideal),
        )
