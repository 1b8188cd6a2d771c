"""What the model of updates is shown: what was just said, a few new sentences, and some stored facts.

    [CLS] Speaker: before ... User: new new ... [SEP] question known [SEP] known [SEP]

Training and reading both go through this file, so that they cannot drift apart.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from olvido.language.readers.local.windows import CLS, SEP, Line, Tokens, Window, keys_of

LONGEST_NEW, LONGEST_KNOWN, LONGEST_BEFORE, LONGEST_QUESTION = 256, 72, 20, 14
_CONTEXT, _KNOWN, _STARTS, _ECHOES, _ECHOES_CONTEXT = (1 << bit for bit in range(5))


class Head(IntEnum):
    """What the model says: of the whole, of each new clause, and of each known fact."""

    CHANGES = 0
    CLAIMS = 1
    ENDS = 2
    SAME = 3


class Fact(NamedTuple):
    """`question` is what it answers or follows on from, if it means little without that."""

    text: Tokens
    question: Tokens = Tokens()


def window(before: Sequence[Line], speaker: Tokens, new: Sequence[Tokens], known: Sequence[Fact]) -> Window:
    """Its spans are the first token, then each new clause, then each known fact."""
    ids, flags, spans = [CLS], [0], [(0, 1)]
    before = [line._replace(text=line.text.cut(-LONGEST_BEFORE, 2**31)) for line in before]
    new = [text.cut(0, LONGEST_NEW) for text in new]
    known = [Fact(text.cut(0, LONGEST_KNOWN), question.cut(-LONGEST_QUESTION, 2**31)) for text, question in known]
    said, around = keys_of(new), keys_of(line.text for line in before)
    stored = keys_of(part for fact in known for part in fact)

    def put(text: Tokens, flag: int, echoes: set[str], of_context: set[str]) -> None:
        ids.extend(text.ids)
        flags.extend(flag | _ECHOES * (key in echoes) | _ECHOES_CONTEXT * (key in of_context) for key in text.keys)

    def judged(text: Tokens, flag: int, echoes: set[str]) -> None:
        spans.append((len(ids), len(ids) + len(text.ids)))
        put(text, flag, echoes, around)
        flags[spans[-1][0]] |= _STARTS

    for previous, line in zip([None, *before], before, strict=False):
        put(Tokens() if previous and previous.speaker == line.speaker else line.speaker, _CONTEXT, set(), set())
        put(line.text, _CONTEXT, said, stored)
    put(speaker if before else Tokens(), 0, set(), set())
    for text in new:
        judged(text, 0, stored)
    for fact in known:
        put(Tokens((SEP,), ("",)), _KNOWN, set(), set())
        put(fact.question, _KNOWN | _CONTEXT, said, around)
        judged(fact.text, _KNOWN, said)
    put(Tokens((SEP,), ("",)), 0, set(), set())
    return Window(np.array(ids, np.int64), np.array(flags, np.uint8), spans)
