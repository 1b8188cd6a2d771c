"""Whether a clause is a lasting fact: one that belongs in the profile."""

from typing import Any

import numpy as np

from olvido.language.readers.local import verdicts, windows
from olvido.language.readers.local.windows import Line, Tokens, Window
from olvido.language.readers.protocol import URGENCY, Statement
from olvido.models.encoder import Encoder

SURE = np.array([0.25, 0.4, 0.4, 0.4])
"""For each kind in `URGENCY`. To leave out an allergy does more harm than to put in a cold."""
_LONGEST_BEFORE = 40


def window(tokenizer: Any, text: str, before: str = "") -> Window:
    """What it leans on stands where a request to forget would."""
    line = Line(Tokens(), windows.sentence(tokenizer, text).cut(0, windows.LONGEST_LINE))
    return windows.window(windows.tokens(tokenizer, before).cut(-_LONGEST_BEFORE, 2**31), [line])


def urgency(encoder: Encoder, one: Statement) -> float:
    shown = window(encoder.tokenizer, one.text, one.before[-1].text if one.before else "")
    chances = verdicts.chance(encoder(shown.ids, shown.flags)[slice(*shown.spans[0])].mean(axis=0))
    return float((chances * np.array(list(URGENCY.values())) * (chances >= SURE)).max())
