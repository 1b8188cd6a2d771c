"""From labelled updates to windows with their answers. Each pass draws other candidates and other context."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import regex

from olvido.lab.labelled_chats import LabelledChat, Sentence
from olvido.lab.labelled_updates import Block, Later, Message, Said, Turn
from olvido.lab.reader.examples import Example
from olvido.language.clauses import split
from olvido.language.readers.local import update_windows, windows
from olvido.language.readers.local.update_windows import Fact, Head
from olvido.language.readers.local.updates import towards_ended
from olvido.language.readers.local.windows import Line, Tokens
from olvido.models.graph import Arrays
from olvido.records import Vectors

_ENDS = {"ends": 1.0, "implies": 0.9, "maybe": 0.4}
_POOL, _ALIKE = 80, 0.4
"""A stranger's statement is the closest among so many. It is taken to hold unless it is as alike as this."""
_FOLLOWED = 0.4
_OF_A_CHANGE = regex.compile(r"(?i)\b(?:old|new|previous|former|chang\w+|actually|instead|sorry|scratch|wait|moved)\b")
_STATED = 0.25
"""The share of earlier statements that each pass shows as new ones, which end none of the others."""


def texts_of(blocks: Sequence[Block]) -> list[str]:
    """What `UpdateExamples` needs the vectors of."""
    earlier = [said.text for block in blocks for said in block.earlier.values()]
    pieces = (piece.statement for text in earlier for piece in split(text))
    return list(dict.fromkeys([*earlier, *pieces, *(one.said.text for block in blocks for one in block.later)]))


class UpdateExamples:
    """`chats` are whole conversations. They give replies, and messages that follow on and end nothing."""

    def __init__(
        self,
        blocks: Sequence[Block],
        messages: Sequence[Message],
        chats: Sequence[LabelledChat],
        search: tuple[Mapping[str, Vectors], Arrays],
        tokenizer: Any,
    ) -> None:
        self._blocks, self._messages, (self._vectors, self._fitted) = blocks, messages, search
        steady = (chat for chat in chats if not _OF_A_CHANGE.search(str(chat.requests)))
        self._talks = [conversation for chat in steady for conversation in chat.conversations]
        self._replies = [one.text for talk in self._talks for one in talk if one.speaker == "a"]
        self._stored = [said for block in blocks for said in block.earlier.values()]
        self._matrix = np.array([self._vectors[said.text] for said in self._stored])
        self._speakers = {role: windows.speaker(tokenizer, role, None) for role in ("user", "assistant")}
        self._tokens = cache(lambda text: windows.sentence(tokenizer, text))
        self._pieces = cache(lambda text: [piece.statement for piece in split(text)])
        sentences = [text for message in messages for text, claims in message.sentences if not claims]
        self._chatter = [text for text in sentences if len(text.split()) < 4] or ["hi"]
        self._questions = [text for text in sentences if text.endswith("?")] or ["any tips?"]
        self._random = random.Random(0)

    def one_pass(self) -> list[Example]:
        examples = [example for block in self._blocks for example in self._of_block(block)]
        follow_ups = (example for talk in self._talks for example in self._follow_ups(talk))
        return [*examples, *map(self._of_message, self._messages), *follow_ups]

    def _follow_ups(self, talk: Sequence[Sentence]) -> Iterator[Example]:
        """Most of what comes after a statement adds to it."""
        own = [n for n, one in enumerate(talk) if one.speaker == "u" and len(one.text.split()) > 3]
        for first, second in pairwise(own):
            if self._random.random() < _FOLLOWED and not _OF_A_CHANGE.search(talk[second].text):
                before = [Turn("user", talk[first].text)]
                before += [Turn("assistant", one.text) for one in talk[second - 1 : second] if one.speaker == "a"]
                new = [(piece, np.nan) for piece in self._pieces(talk[second].text)]
                yield self._example(before, new, [(self._fact(Said(talk[first].text), None), None)], np.nan)

    def _several(self, earlier: Sequence[Said]) -> list[tuple[str, float]]:
        """One message with several facts. Without these, a run of sentences about oneself would mean a story."""
        draw, alone = self._random, [said.text for said in earlier if not said.before]
        texts = sorted(alone, key=lambda text: len(text) + draw.gauss(0, 30))[: draw.randint(2, 3)]
        facts = [(piece, 1.0) for text in texts for piece in self._pieces(text)]
        return [(draw.choice(self._chatter), np.nan)] * (not facts or draw.random() < 0.3) + facts

    def _of_block(self, block: Block) -> Iterator[Example]:
        plain = (one for one in block.later if not one.said.before and len(one.said.text) < 80)
        reworded = {x: one.said.text for one in plain for x, verdict in one.verdicts.items() if verdict == "same"}
        for _ in range(2 * (len(block.earlier) > 2)):
            strangers = self._random.choices(self._stored, k=self._random.choice((0, 0, 1, 2)))
            before = self._unrelated("", []) if self._random.random() < 0.5 else ()
            known = [(self._fact(said, None), None) for said in strangers]
            yield self._example(before, self._several(list(block.earlier.values())), known, 0)
        for one in block.later:
            # A message that ends none of these may well be a change to something else.
            changes = 1 if one.ended else np.nan if one.claims and "same" not in one.verdicts.values() else 0
            yield self._of_later(block.earlier, one, changes, reworded)
        for letter, said in block.earlier.items() if len(block.later) > 1 else ():
            if self._random.random() < _STATED:
                others = {other: each for other, each in block.earlier.items() if other != letter}
                yield self._of_later(others, Later(said, True, {}), 0, {})
        for said in (said for said in block.earlier.values() if self._random.random() < _STATED):
            yield self._first_fact(said)

    def _first_fact(self, said: Said) -> Example:
        """In an empty memory. Without these, having no candidates would come to mean claiming nothing."""
        draw, pieces = self._random, self._pieces(said.text)
        chatter = Turn("user", draw.choice(self._chatter)), Turn("assistant", draw.choice(self._replies))
        before = said.before or draw.choice(((), chatter, chatter[:1], self._unrelated(said.text, [said])))
        return self._example(before, [(piece, 1 if len(pieces) == 1 else np.nan) for piece in pieces], [], 0)

    def _of_later(
        self, earlier: Mapping[str, Said], one: Later, changes: float, reworded: Mapping[str, str]
    ) -> Example:
        draw, vector = self._random, self._vectors[one.said.text]
        query, size = towards_ended(self._fitted, vector), draw.choice((1, 1, 1, 2, 2, 3, 4, 5))

        def rank(letter: str) -> float:
            lift = 0.5 * (letter in one.verdicts) * (draw.random() < 0.85)
            return float(self._vectors[earlier[letter].text] @ query) + lift + draw.gauss(0, 0.1)

        known = [(earlier[letter], one.verdicts.get(letter)) for letter in sorted(earlier, key=rank, reverse=True)]
        known = known[:size]
        unlike = [vector, *(self._vectors[earlier[letter].text] for letter in one.verdicts)]
        for n in (n for n in range(1, size) if draw.random() < 0.15):
            known[n : n + 1] = [(self._stranger(query, unlike), None)]
        # What was said twice is ended twice.
        known += ((Said(reworded[x]), one.verdicts[x]) for x in one.ended if x in reworded and size > 1)
        draw.shuffle(known)
        pieces = self._pieces(one.said.text)
        claims = float(one.claims) if len(pieces) == 1 or not one.claims else np.nan
        new = [(piece, claims) for piece in pieces]
        if len(one.said.text.split()) > 4 and draw.random() < 0.08:
            new.append((draw.choice(self._questions), np.nan))
        elif one.claims and not one.said.before and len(earlier) > 2 and draw.random() < 0.15:
            holding = [said for x, said in earlier.items() if x not in one.verdicts and said not in dict(known)]
            others = self._several(holding)[:2]
            new = [*others, *new] if draw.random() < 0.5 else [*new, *others]
        before = one.said.before or self._unrelated(one.said.text, list(earlier.values()))
        facts = [(self._fact(said, query if verdict else None), verdict) for said, verdict in known]
        return self._example(before, new, facts, changes)

    def _of_message(self, message: Message) -> Example:
        new = [(piece, float(claims)) for text, claims in message.sentences for piece in self._pieces(text)]
        before = message.before or self._unrelated(message.sentences[0][0], self._stored)
        strangers = self._random.sample(self._stored, min(len(self._stored), self._random.choice((0, 1, 1, 2, 4))))
        changes = np.nan if any(claims for _, claims in new) else 0
        return self._example(before, new, [(self._fact(said, None), None) for said in strangers], changes)

    def _stranger(self, query: Vectors, unlike: Sequence[Vectors]) -> Said:
        pool = [self._random.randrange(len(self._stored)) for _ in range(_POOL)]
        vectors = self._matrix[pool]
        alike = (vectors @ np.array(unlike).T).max(axis=1) > _ALIKE
        return self._stored[pool[int((vectors @ query - alike).argmax())]]

    def _unrelated(self, text: str, earlier: Sequence[Said]) -> tuple[Turn, ...]:
        """Most messages come after others that have no bearing on them."""
        draw = self._random
        if draw.random() < 0.4:
            return ()
        said = Turn("user", draw.choice(earlier if earlier and draw.random() < 0.55 else self._stored).text)
        replied = len(text.split()) > 4 and draw.random() < 0.25
        return (said, Turn("assistant", draw.choice(self._replies))) if replied else (said,)

    def _typed(self) -> Callable[[str], Tokens]:
        """Now and then, as on a phone."""
        hasty = self._random.random() < 0.25
        return lambda text: self._tokens(text.lower().replace("'", "").rstrip(".") or text if hasty else text)

    def _fact(self, said: Said, query: Vectors | None) -> Fact:
        """Of a statement that the product would cut up, the part that a verdict is most likely about."""
        pieces = self._pieces(said.text)
        if query is None or not all(piece in self._vectors for piece in pieces):
            text = self._random.choice(pieces)
        else:
            text = max(pieces, key=lambda piece: float(self._vectors[piece] @ query))
        return Fact(self._typed()(text), self._tokens(said.before[-1].text) if said.before else Tokens())

    def _example(
        self,
        before: Sequence[Turn],
        new: Sequence[tuple[str, float]],
        known: Sequence[tuple[Fact, str | None]],
        changes: float,
    ) -> Example:
        lines = [
            Line(self._speakers[role], self._tokens(piece))
            for role, text in before[-2:]
            for piece in self._pieces(text)[-2 if role == "user" else -1 :]
        ]
        said = list(map(self._typed(), (text for text, _ in new)))
        window = update_windows.window(lines, self._speakers["user"], said, [fact for fact, _ in known])
        answers = np.full((len(window.spans), len(Head)), np.nan, np.float32)
        answers[0, Head.CHANGES] = changes
        answers[1 : 1 + len(new), Head.CLAIMS] = [claims for _, claims in new]
        answers[1 + len(new) :, Head.ENDS] = [_ENDS.get(verdict or "", 0) for _, verdict in known]
        answers[1 + len(new) :, Head.SAME] = [verdict == "same" for _, verdict in known]
        return Example(window, answers)
