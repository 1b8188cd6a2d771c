"""`LocalReader`: the trained models for what a request means and what a message ends, and the rules for the rest."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import regex

from olvido.errors import ModelError
from olvido.language import anchors
from olvido.language.clauses import split
from olvido.language.foreign import foreign_ids, is_foreign_description, is_foreign_request
from olvido.language.marks import TELLING, by_rarity
from olvido.language.readers.local import exact, lasting, updates, verdicts, windows
from olvido.language.readers.local.passes import Evidence, History
from olvido.language.readers.local.trained import ERASURE, LASTING, UPDATES, Trained, fitted_in, source
from olvido.language.readers.local.windows import Head, Line, Tokens
from olvido.language.readers.protocol import (
    DOUBTFUL,
    SURE,
    Asking,
    Description,
    Embed,
    Known,
    Score,
    Statement,
    Verdict,
    in_doubt,
)
from olvido.language.readers.rules import RuleReader
from olvido.language.terms import stems, terms
from olvido.language.wording import as_their_own, read_wording
from olvido.models.encoder import Encoder
from olvido.reasons import Reason
from olvido.records import Vectors

NEAR_MISSES = 12
"""How many clauses a plan lists below the review band."""
_NEAR = 0.02
_MOST_PARTS = 8


class LocalReader(RuleReader):
    """The default `Reader`. A small trained model reads each message for updates, and each request to forget.

    The model is fetched on first use. If that fails, messages wait to be read, and a forget goes by the embedder.

    Args:
        model: A folder with `model.safetensors` and `tokenizer.json` of `cross-encoder/nli-deberta-v3-xsmall`, for a
            machine with no network. The default is `OLVIDO_READER_MODEL`, and then the hub.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self._folder = Path(given) if (given := model or os.environ.get("OLVIDO_READER_MODEL")) else None

    def _trained(self, delta: Path = ERASURE) -> Trained | None:
        return source(getattr(self, "_folder", None), delta).get()

    def claims(self, statement: Statement) -> bool:
        return updates.may_claim(statement)

    def candidates(self, new: Statement, known: Known) -> Iterable[Statement]:
        by_rules = list(super().candidates(new, known))
        found = [] if _is_foreign([new]) else updates.candidates(fitted_in(UPDATES), new, known)
        return [*found, *by_rules]

    def ends(self, new: Sequence[Statement], known: Sequence[Statement]) -> Mapping[str, Mapping[str, Verdict]]:
        by_rules = super().ends(new, known)
        if _is_foreign(new):
            return by_rules
        if not (trained := self._trained(UPDATES)):
            raise ModelError("The reader's model could not be fetched. Set OLVIDO_READER_MODEL to a copy of it.")
        found = updates.judge(trained, new, [one for one in known if not one.once(is_foreign_request)])
        # A few words of Spanish or French can pass for English.
        return found | {id: {**found.get(id, {}), **ended} for id, ended in by_rules.items() if ended}

    def lasts(self, statement: Statement) -> float | None:
        trained = None if is_foreign_request(statement.text) else self._trained(LASTING)
        return lasting.urgency(trained.encoder, statement) if trained else None

    def describe(self, about: str, embed: Embed, user_id: str | None, update: str | None = None) -> Description:
        described = super().describe(about, embed, user_id, update)
        if update is not None or not self._trained():
            return described
        queries = np.concatenate([described.vector[None], embed(parts_of(described.text))])
        return described._replace(text=as_their_own(described.text), queries=queries, everyone=user_id is None)

    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        if description.by_embedder or not statements or not (trained := self._trained()):
            return super().means(description, statements)
        wording = read_wording(description.text)
        named = anchors.named(wording, statements)
        foreign = {one.id for one in statements} if is_foreign_description(wording.text) else foreign_ids(statements)
        by_rules = super().means(description, [one for one in statements if one.id in foreign]) if foreign else {}
        if len(foreign) == len(statements) and description.multilingual:
            return by_rules
        # An identifier alone needs no reading. Nor, among all users, does one who never gave the name or the number.
        stranger = description.everyone and named.anchored and not named.clauses
        scores = {} if named.alone or stranger else _read(trained, description, statements)
        # In another language the model's word is not enough. The clause must also have an uncommon word of the request.
        uncommon = {term for term, zipf in by_rarity(" ".join(wording.matter)).items() if zipf < TELLING}
        unsupported = (one.id for one in statements if one.id in foreign and uncommon.isdisjoint(terms(one.text)))
        scores |= {id: in_doubt(scores[id], Reason.UNREADABLE) for id in unsupported if id in scores}
        if not wording.matter:
            scores = {id: in_doubt(score) for id, score in scores.items()}
        scores = exact.overruled(scores, wording, named, statements)
        scores |= {id: score for id, score in by_rules.items() if score.value >= scores.get(id, Score(0)).value}
        return dict(sorted(scores.items(), key=lambda item: -item[1].value))

    def asks(self, text: str) -> Asking:
        if not (trained := self._trained()):
            raise ModelError(_NO_MODEL)
        tokenizer = trained.encoder.tokenizer
        line = Line(windows.speaker(tokenizer, "user", None), windows.sentence(tokenizer, text))
        window = windows.window(Tokens(), [line._replace(text=line.text.cut(0, windows.LONGEST_LINE))])
        found = verdicts.chance(trained.encoder(window.ids, window.flags)[slice(*window.spans[0])].mean(axis=0))
        return Asking(float(found[Head.ASKS_TO_FORGET]), float(found[Head.REFERS_BACK]))


_NO_MODEL = (
    "The reader's model could not be fetched. "
    'Set OLVIDO_READER_MODEL to a copy of it, or pass forget_requests="ignore".'
)


def _is_foreign(clauses: Sequence[Statement]) -> bool:
    return 2 * len(foreign_ids([*clauses[0].before, *clauses]) & {one.id for one in clauses}) > len(clauses)


def parts_of(request: str) -> list[str]:
    """Each matter of a request by itself, to search for."""
    parts = regex.split(r"[,;+]|[.!?] | and | as well as ", read_wording(request).wanted)
    return [" ".join(matter) for part in parts if (matter := read_wording(part).matter)][:_MOST_PARTS] or [request]


def _pieces(encoder: Encoder, request: str) -> Iterator[Tokens]:
    """A request that is too long for one window is read a few sentences at a time."""
    pieces = [""]
    for sentence in split(request):
        if (
            pieces[-1]
            and len(windows.tokens(encoder.tokenizer, pieces[-1] + sentence.text).ids) > windows.LONGEST_REQUEST
        ):
            pieces.append("")
        pieces[-1] += sentence.lead + sentence.text
    for whole in (windows.tokens(encoder.tokenizer, piece) for piece in pieces):
        starts = range(0, max(1, len(whole.ids)), windows.LONGEST_REQUEST)
        yield from (whole.cut(start, start + windows.LONGEST_REQUEST) for start in starts)


def evidence_of(encoder: Encoder, history: History, description: Description) -> Evidence:
    wanted, queries = stems(read_wording(description.text).matter), np.asarray(description.queries)
    each = [history.read(piece, queries, wanted) for piece in _pieces(encoder, description.text)]
    return Evidence(*np.fmax.reduce(np.array(each)))


def _read(trained: Trained, description: Description, statements: Sequence[Statement]) -> dict[str, Score]:
    history = History(trained.encoder, statements)
    values = verdicts.scores(history, evidence_of(trained.encoder, history, description), trained.fitted)
    wording = read_wording(description.text)
    # Having every word of the matter settles a doubt. One word in a reply is too often there by chance.
    wanted = set(stems(wording.matter))
    doubts = (n for n in np.flatnonzero(values >= DOUBTFUL).tolist() if wanted and wanted <= history.terms[n])
    spelt_out = [n for n in doubts if len(wanted) > 1 or statements[n].role != "assistant"]
    values[spelt_out] = np.maximum(values[spelt_out], SURE)
    sure = np.flatnonzero(values >= SURE).tolist()

    def odds(request: str) -> Vectors:
        return history.glance(windows.tokens(trained.encoder.tokenizer, request), sure)

    # The model is drawn to whatever a request names, even to spare it. So what is to stay is looked for by itself.
    stays = [odds(excepted) > 0 for excepted in wording.excepted[:_MOST_PARTS]] if sure else []
    if sure and wording.counterpart:
        stays.append(odds(wording.counterpart) > odds(wording.wanted))
    values[np.any(stays, axis=0) & (values >= SURE)] *= 0.99 * SURE
    best = np.argsort(-values, kind="stable")[: (values >= DOUBTFUL).sum() + NEAR_MISSES].tolist()
    return {statements[n].id: Score(round(float(values[n]), 4)) for n in best if values[n] >= _NEAR}
