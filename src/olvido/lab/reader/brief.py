"""Examples of a few lines only. A model that has seen only full windows is unsure in a nearly empty memory."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from olvido.lab.labelled_chats import ABSENT
from olvido.lab.reader.examples import Chat, Example, Said, framed
from olvido.language.readers.local import windows
from olvido.language.readers.local.windows import Head, Line

LINES = 8
"""A chat of up to so many sentences is shown whole."""
CUT_A_PASS = 2200


class BriefExamples:
    """`short` chats are shown whole, and from the others a few sentences are cut."""

    def __init__(
        self, chats: Sequence[Chat], short: Sequence[Chat], asking: Sequence[Path], tokenizer: Any, seed: int
    ) -> None:
        self._long = [chat for chat in chats if len(chat.said) > LINES]
        self._short = [*short, *(chat for chat in chats if len(chat.said) <= LINES // 2)]
        self._messages = [json.loads(line) for file in asking for line in file.read_text("utf-8").splitlines()]
        self._tokenizer, self._random = tokenizer, random.Random(seed)
        self._user = windows.speaker(tokenizer, "user", None)

    def one_pass(self) -> list[Example]:
        draw = self._random
        examples = [self._shown(chat, letter, chat.said) for chat in self._short for letter in chat.requests]
        examples += (self._cut(draw.choice(self._long)) for _ in range(CUT_A_PASS if self._long else 0))
        return [*examples, *self._asking()]

    def _cut(self, chat: Chat) -> Example:
        """The sentence that is closest to a request, with its neighbours or with some on other matters."""
        draw = self._random
        letter = draw.choice(sorted(chat.requests))
        revealing = sorted(chat.revealing(letter)) if letter in ABSENT or draw.random() < 0.9 else []
        among = revealing or [n for n in range(len(chat.said)) if letter not in chat.said[n].reveals]
        closest = max(among or [0], key=lambda n: float(chat.vectors[n] @ chat.queries[letter]) + draw.gauss(0, 0.04))
        if draw.random() < 0.55:
            return self._shown(
                chat, letter, chat.said[max(0, closest - draw.randint(0, 1)) : closest + draw.randint(1, 3)]
            )
        others = [said for said in chat.said if letter not in said.reveals and said.whole.speaker == self._user]
        chosen = [chat.said[closest], *draw.sample(others, min(len(others), draw.randint(0, 2)))]
        return self._shown(chat, letter, draw.sample(chosen, len(chosen)))

    def _shown(self, chat: Chat, letter: str, said: Sequence[Said]) -> Example:
        draw, wordings = self._random, chat.requests[letter]
        request = framed(draw, wordings[0] if draw.random() < 0.4 else draw.choice(wordings))
        request = request.removeprefix("my ") if draw.random() < 0.2 else request
        judged = [(line._replace(opens=False), letter in one.reveals) for one in said for line in one.clauses]
        if draw.random() < 0.05 and any(reveals for _, reveals in judged):
            # The request may itself be among the messages.
            judged.append((Line(self._user, windows.sentence(self._tokenizer, wordings[-1]).cut(0, 40)), True))
        answers = np.full((len(judged), len(Head)), np.nan, np.float32)
        answers[:, Head.REVEALS] = [reveals for _, reveals in judged]
        return Example(windows.window(windows.tokens(self._tokenizer, request), [line for line, _ in judged]), answers)

    def _asking(self) -> Iterator[Example]:
        """Some come after or before other talk."""
        draw = self._random
        for message in self._messages * 2:
            text, chat = message["text"], draw.choice(self._long or self._short)
            other = draw.choice([said.text for said in chat.said if said.whole.speaker == self._user] or ["ok"])
            if draw.random() < 0.25:
                first, second = (other, text) if draw.random() < 0.7 else (text, other)
                text = f"{first.rstrip('.')}. {second}"
            line = Line(self._user, windows.sentence(self._tokenizer, text).cut(0, windows.LONGEST_LINE))
            refers_back = message["refers_back"] if message["asks"] and text == message["text"] else np.nan
            answers = np.array([[np.nan, message["asks"], refers_back]], np.float32)
            yield Example(windows.window(windows.Tokens(), [line]), answers)
