"""Which clauses of a new message state facts, and which stored facts they end.

The model reads the new sentences beside their best few candidates. Only if they sound like a change does it go on down
the list. Whatever it may have found is then read again alone, so that a verdict does not depend on its neighbours.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from olvido.language.clauses import is_question, is_small_talk
from olvido.language.rarity import zipf
from olvido.language.readers.local import update_windows, windows
from olvido.language.readers.local.trained import Trained
from olvido.language.readers.local.update_windows import Fact, Head
from olvido.language.readers.local.windows import Line
from olvido.language.readers.protocol import DOUBTFUL, SURE, Known, Statement, Verdict
from olvido.language.terms import terms
from olvido.models.graph import Arrays
from olvido.records import Vectors

FIRST, FURTHER, MOST = 4, 5, 9
"""Candidates: in the first window, in each further one, and in all."""
# In the model's log-odds. They were chosen on the development cases.
CLAIM, CHANGE, POSSIBLE, DOUBT, END, REPEAT = -1.0, 2.5, -1.0, 0.0, 1.75, 2.0
ASKED = 2.5
"""What a question loses as a claim. Only one that plainly tells something on the way is a fact."""
APART = 3.0
"""How far below a candidate's score alone its score among the others is taken to be, at most."""
CROWD = 1.25
"""What a candidate loses for each factor of e in its rank: the further down, the likelier a chance resemblance."""
_SHORT = 4
_COMMON = 4.8
_PAIR = regex.compile(r"\b(\p{L}{3,}) (?:and|&|n) (\p{L}{3,})\b")
_PERSONAL = regex.compile(r"(?i)\b(?:i|im|ive|my|me|mine|we|our|us)\b")
_DENIES = regex.compile(r"(?i)\b(?:no|nope|nah|not)\b")
_POINTS_BACK = regex.compile(r"(?i)(?:it|its|he|hes|his|she|shes|her|they|theyre|their|that|thats)\b")


def may_claim(one: Statement) -> bool:
    """The first stage. It skips questions that say nothing of the speaker, and small talk that answers nothing."""
    if is_question(one.text):
        return bool(_PERSONAL.search(one.text))
    answers = any(other.role == "assistant" and is_question(other.text) for other in one.before[-1:])
    return not is_small_talk(one.text) or answers or bool(one.before and _DENIES.search(one.text))


def towards_ended(fitted: Arrays, vectors: Vectors) -> Vectors:
    """From the default embedder's vectors of new clauses, those of the facts that they would end."""
    moved = vectors + np.maximum(vectors @ fitted["up"].T + fitted["bias"], 0) @ fitted["down"].T
    found: Vectors = moved / np.maximum(np.linalg.norm(moved, axis=-1, keepdims=True), 1e-9)
    return found


def candidates(fitted: Arrays, new: Statement, known: Known) -> list[Statement]:
    """A short clause leans on its exchange, so what was just said is searched for too, and is itself a candidate."""
    leaned_on = new.before[-1:] if len(terms(new.text)) <= _SHORT else ()
    vectors = np.array([new.vector, *((new.vector + one.vector) / 2 for one in leaned_on if one.role == "assistant")])
    queries = towards_ended(fitted, vectors) if known.english_only else vectors
    found = list(known.nearest(queries, new.text, MOST))
    return [*found[: FIRST - 1], *known.just_said(), *found[FIRST - 1 :]]


def _fact(tokenizer: Any, one: Statement) -> Fact:
    text = windows.sentence(tokenizer, one.text)
    for other in one.before[-1:]:
        answers = other.role == "assistant" and is_question(other.text) and len(terms(one.text)) <= _SHORT
        if answers or (other.record_id == one.record_id and _POINTS_BACK.match(one.text)):
            return Fact(text, windows.sentence(tokenizer, other.text))
    return Fact(text)


def ends_part(new: str, old: str) -> bool:
    """Whether the old statement lists things, and the new one speaks of some and not of the others.

    To supersede "i take sertraline and warfarin" for "came off sertraline" would hide a drug that is still taken.
    """
    said = set(terms(new))
    return any(sum(not said.isdisjoint(terms(item)) for item in pair) == 1 for pair in _listed(old))


def _listed(text: str) -> list[tuple[str, str]]:
    pairs = _PAIR.findall(text, overlapped=True)
    return [pair for pair in pairs if all(terms(item) and zipf(item.lower()) < _COMMON for item in pair)]


def _scaled(odds: float) -> float:
    """From 0 to 1, with `END` at `SURE` and `DOUBT` at `DOUBTFUL`."""
    return 1 / (1 + math.exp((END - odds) * math.log(1 / DOUBTFUL - 1) / (END - DOUBT)))


def judge(trained: Trained, new: Sequence[Statement], known: Sequence[Statement]) -> dict[str, dict[str, Verdict]]:
    encoder, tokenizer, known = trained.encoder, trained.encoder.tokenizer, known[:MOST]
    before = [
        Line(windows.speaker(tokenizer, one.role, None), windows.sentence(tokenizer, one.text)) for one in new[0].before
    ]
    user, said = windows.speaker(tokenizer, "user", None), [windows.sentence(tokenizer, one.text) for one in new]

    def read(shown: Sequence[Statement]) -> Vectors:
        window = update_windows.window(before, user, said, [_fact(tokenizer, one) for one in shown])
        outputs = encoder(window.ids, window.flags)
        return np.array([outputs[start:end].mean(axis=0) for start, end in window.spans])

    whole, *rows = read(known[:FIRST])
    odds = (row[Head.CLAIMS] - ASKED * is_question(one.text) for one, row in zip(new, rows, strict=False))
    claims = {n: each for n, each in enumerate(odds) if each >= CLAIM}
    verdicts: dict[str, dict[str, Verdict]] = {new[n].id: {} for n in claims}
    if not claims:
        return verdicts
    rows = rows[len(new) :]
    if whole[Head.CHANGES] >= CHANGE:
        further = (read(known[start : start + FURTHER]) for start in range(FIRST, len(known), FURTHER))
        rows += (row for found in further for row in found[1 + len(new) :])
    for rank, (old, row) in enumerate(zip(known, rows, strict=False), 1):
        recent = any(old.id == one.id for one in new[0].before)
        crowd = 0 if recent else CROWD * math.log(rank)
        # Candidates that are alike take from each other's scores, so the very first get the benefit of the doubt.
        likely = rank <= 2 and whole[Head.CHANGES] >= 0 and row[Head.ENDS] >= 3 * POSSIBLE
        if len(known) > 1 and (likely or row[Head.ENDS] - crowd >= POSSIBLE):
            alone = read([old])[-1]
            row = (alone + np.maximum(row, alone - APART)) / 2
        # The clause that did it is the likeliest claim among those closest to the old one.
        n = max(claims, key=lambda n: float(new[n].vector @ old.vector) + 0.03 * min(claims[n], 3))
        same = 1 / (1 + math.exp(REPEAT - row[Head.SAME]))
        if (ends := _scaled(row[Head.ENDS] - crowd)) >= DOUBTFUL or same >= SURE:
            partly = ends >= SURE and ends_part(" ".join(one.text for one in new), old.text)
            verdicts[new[n].id][old.id] = Verdict(0.99 * SURE if partly else ends, same)
    return verdicts
