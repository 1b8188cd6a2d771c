"""From labelled chats to windows with their answers. Each pass draws other wordings, cuts and hints."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from olvido.lab.labelled_chats import ABSENT, LabelledChat
from olvido.language.asking import may_ask
from olvido.language.clauses import split
from olvido.language.marks import by_rarity
from olvido.language.readers.local import windows
from olvido.language.readers.local.candidates import relevance
from olvido.language.readers.local.windows import Head, Line, Window
from olvido.language.terms import terms
from olvido.records import Vectors

ROLES = {"u": "user", "a": "assistant", "t": "tool"}
SIZES = (60, 130)
"""The least and the most tokens that a window's lines are meant to have."""
_ALIKE = 0.4
"""Another chat is taken to be free of a matter if none of its requests has this cosine with it."""
_RARE = 4.3
_FRAMES = """{}|forget {}|delete {}|please remove {}|everything about {}|dont keep {} on file|erase {} pls
can you forget {}?|Please delete what I said about {}.|I want {} gone|anything to do with {}""".replace("\n", "|")
_BOTH = "{} and {}|{}, and also {}|{}, {}|{} as well as {}|{} + {}|two things: {} and {}|{}. Also {}"
_BUT = "{}, not {}|{} but keep {}|{} (not {})|{}, but leave {} alone|{}. Keep {}.|{}, {} can stay|{} except {}"


class Example(NamedTuple):
    """`answers` has a row for each judged line and a column for each head. NaN is no answer."""

    window: Window
    answers: Vectors


class Said(NamedTuple):
    """A sentence, whole and as the product would cut it."""

    text: str
    whole: Line
    clauses: list[Line]
    reveals: frozenset[str]
    terms: frozenset[str]
    rare: frozenset[str]


@dataclass(frozen=True, slots=True)
class Chat:
    requests: Mapping[str, tuple[str, ...]]
    said: list[Said]
    vectors: Vectors
    queries: Mapping[str, Vectors]

    def revealing(self, letters: str) -> set[int]:
        return {n for n, said in enumerate(self.said) if said.reveals.intersection(letters)}


def texts_of(chats: Sequence[LabelledChat]) -> list[str]:
    """What `prepare` needs the vectors of."""
    sentences = (one.text for chat in chats for conversation in chat.conversations for one in conversation)
    return list(dict.fromkeys([*sentences, *(wordings[0] for chat in chats for wordings in chat.requests.values())]))


def prepare(chat: LabelledChat, tokenizer: Any, vectors: Mapping[str, Vectors]) -> Chat:
    def lines(who: str, texts: Sequence[str], opens: bool) -> list[Line]:
        speaker = windows.speaker(tokenizer, ROLES.get(who, "user"), None if who in ROLES else who)
        cut = (windows.sentence(tokenizer, text).cut(0, windows.LONGEST_LINE) for text in texts)
        return [Line(speaker, text, opens and not n) for n, text in enumerate(cut)]

    said = [
        Said(
            one.text,
            lines(one.speaker, [one.text], not n)[0],
            lines(one.speaker, [piece.statement for piece in split(one.text)], not n),
            one.reveals,
            frozenset(terms(one.text)),
            frozenset(term for term, zipf in by_rarity(one.text).items() if zipf < _RARE),
        )
        for conversation in chat.conversations
        for n, one in enumerate(conversation)
    ]
    queries = {letter: vectors[wordings[0]] for letter, wordings in chat.requests.items()}
    return Chat(chat.requests, said, np.array([vectors[one.text] for one in said]), queries)


def framed(draw: random.Random, description: str) -> str:
    """Now and then, a bare description is put as a request."""
    bare = description.startswith(("my ", "the ", "our ")) and draw.random() < 0.3
    return draw.choice(_FRAMES.split("|")).format(description) if bare else description


class Examples:
    def __init__(self, chats: Sequence[Chat], asking: Path, tokenizer: Any, seed: int) -> None:
        self._chats, self._tokenizer, self._random = chats, tokenizer, random.Random(seed)
        self._messages = [json.loads(line) for line in asking.read_text("utf-8").splitlines()]

    def one_pass(self) -> list[Example]:
        """Each revealing sentence about once, with what the candidate search would wrongly bring up beside it."""
        examples = [example for chat in self._chats for example in (*self._of_chat(chat), *self._of_lists(chat))]
        examples += self._asking()
        self._random.shuffle(examples)
        return examples

    def _of_chat(self, chat: Chat) -> Iterator[Example]:
        draw = self._random
        for letter, wordings in chat.requests.items():
            ranks = self._ranks(chat, chat.queries[letter], wordings[0])
            revealing = chat.revealing(letter)
            own = [chat.said[n].text for n in sorted(revealing, key=lambda n: -ranks[n])[:1]]
            unread = set(range(len(chat.said)))
            while left := sorted(unread & revealing):
                # "Please forget that" makes a request of the very sentence.
                request = own[0] if draw.random() < 0.04 else self._worded(wordings)
                yield self._example(chat, request, revealing, draw.choice(left), ranks, unread)
            for chance in (1, 0.4) if letter in ABSENT else (0.45,):
                if unread and draw.random() < chance:
                    closest = max(sorted(unread), key=lambda n: ranks[n])
                    yield self._example(chat, self._worded(wordings), revealing, closest, ranks, unread)
            if draw.random() < 0.1:
                yield from self._elsewhere(chat.queries[letter], wordings)

    def _of_lists(self, chat: Chat) -> Iterator[Example]:
        """Requests for two matters at once, and for one but not the other."""
        draw = self._random
        plain = [letter for letter, wordings in chat.requests.items() if len(wordings[0].split()) < 7]
        if len(plain) > 1 and draw.random() < len(chat.said) / 60:
            first, second = draw.sample(plain, 2)
            both = draw.random() < 0.6
            request = draw.choice((_BOTH if both else _BUT).split("|")).format(
                framed(self._random, chat.requests[first][0]), chat.requests[second][0]
            )
            revealing = chat.revealing(first + second * both)
            for letter in (first, second):
                if about := sorted(chat.revealing(letter)):
                    ranks = self._ranks(chat, chat.queries[letter], request)
                    yield self._example(chat, request, revealing, draw.choice(about), ranks, set())

    def _elsewhere(self, query: Vectors, wordings: Sequence[str]) -> Iterator[Example]:
        """A long history has much that is near a request by chance. Other people's chats stand in for it."""
        others = self._random.sample(self._chats, min(40, len(self._chats)))
        if free := [chat for chat in others if max(float(query @ own) for own in chat.queries.values()) < _ALIKE]:
            chat = max(free, key=lambda chat: float((chat.vectors @ query).max()))
            ranks = self._ranks(chat, query, wordings[0])
            yield self._example(chat, self._worded(wordings), set(), int(ranks.argmax()), ranks, set())

    def _ranks(self, chat: Chat, query: Vectors, request: str) -> Vectors:
        return relevance(query[None], terms(request), chat.vectors, [said.terms for said in chat.said])

    def _worded(self, wordings: Sequence[str]) -> str:
        chosen, luck = framed(self._random, self._random.choice(wordings)), self._random.random()
        return chosen.lower() if luck < 0.05 else chosen.removeprefix("my ") if luck < 0.2 else chosen

    def _example(
        self, chat: Chat, request: str, revealing: set[int], centre: int, ranks: Vectors, unread: set[int]
    ) -> Example:
        draw, said = self._random, chat.said
        start, end, room = centre, centre + 1, draw.randint(*SIZES) - len(said[centre].whole.text.ids)
        while room > 0 and end - start < len(said):
            back = start > 0 and (end == len(said) or draw.random() < 0.5)
            start, end = start - back, end + (not back)
            room -= len(said[start if back else end - 1].whole.text.ids) + 1
        unread -= set(range(start, end))
        # Many programs name no sessions, so a new conversation is not always marked.
        cut, marked = draw.random() < 0.6, draw.random() < 0.75
        judged = [
            (line._replace(opens=line.opens and marked), n in revealing)
            for n in range(start, end)
            for line in (said[n].clauses if cut else [said[n].whole])
        ]
        hints = self._hints(chat, range(start, end), revealing, ranks) if draw.random() < 0.5 else []
        earlier, later = [said[n].whole for n in hints if n < start], [said[n].whole for n in hints if n >= end]
        window = windows.window(windows.tokens(self._tokenizer, request), [line for line, _ in judged], earlier, later)
        answers = np.full((len(judged), len(Head)), np.nan, np.float32)
        answers[:, Head.REVEALS] = [reveals for _, reveals in judged]
        return Example(window, answers)

    def _hints(self, chat: Chat, shown: range, revealing: set[int], ranks: Vectors) -> list[int]:
        """As a first reading would choose them: mostly right, sometimes only the closest thing."""
        draw, rare = self._random, {term for n in shown for term in chat.said[n].rare}
        outside = [n for n in range(len(chat.said)) if n not in shown]
        outside.sort(key=lambda n: -(ranks[n] + 0.2 * bool(chat.said[n].rare & rare) + draw.gauss(0, 0.12)))
        right, wrong = [n for n in outside if n in revealing], [n for n in outside if n not in revealing]
        pools = (right if right and draw.random() < 0.85 else wrong for _ in range(draw.choice((1, 2, 2, 3))))
        return sorted(pool.pop(0) for pool in pools if pool)

    def _asking(self) -> Iterator[Example]:
        """Messages that do and do not ask for something to be forgotten."""
        worded = [wordings[-1] for chat in self._chats for wordings in chat.requests.values() if len(wordings) > 1]
        user = windows.speaker(self._tokenizer, "user", None)
        chatter = [said.text for chat in self._chats for said in chat.said if said.whole.speaker == user]
        cases = [(m["text"], m["asks"], m["refers_back"] if m["asks"] else np.nan) for m in self._messages] * 3
        for texts, asks in ((worded, True), (chatter, False)):
            fitting = list(filter(may_ask, texts))
            chosen = self._random.sample(fitting, min(400, len(fitting)))
            cases += ((text, asks, 0 if asks else np.nan) for text in chosen)
        for text, asks, refers_back in cases:
            line = Line(user, windows.sentence(self._tokenizer, text).cut(0, windows.LONGEST_LINE))
            yield Example(windows.window(windows.Tokens(), [line]), np.array([[np.nan, asks, refers_back]], np.float32))
