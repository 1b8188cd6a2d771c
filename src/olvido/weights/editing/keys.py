"""How Olvido's editor finds the edit that a message asks about.

A key has the names in the edit's prompt, and the prompt with a stand-in for each. A message must have those names.
What is left of the two is then compared by recall's embedder and reranker, so no setting depends on the edited model.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from olvido.recall.embedders import MiniLM
from olvido.recall.rerank import Reranker
from olvido.weights.editing import subjects
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.subjects import Mention, Name

RERANKER_WEIGHT = 0.03
"""A score is the cosine of the two questions, plus this much of the reranker's logit for the edit as an answer."""
SAME_QUESTION = 0.47
"""The score above which a message about an edit's subject asks that edit's question."""
SAME_QUESTION_ALONE = 0.75
"""The same for an edit with no subject, which any message at all is compared with."""
SHORTLIST = 3
_VERBATIM = 0.999


@cache
def _models() -> tuple[MiniLM, Reranker]:
    return MiniLM(), Reranker()


def _vector(text: str) -> torch.Tensor:
    return normalize(torch.from_numpy(_models()[0]([text])[0]), dim=0)


def _logit(message: str, passage: str) -> float:
    return _models()[1](message, {"": passage})[""]


class Key(NamedTuple):
    """`passages` and `vectors` have a row for each wording. A passage is a wording with the answer."""

    names: list[Name]
    passages: list[str]
    vectors: torch.Tensor

    @classmethod
    def of(cls, edit: Edit) -> "Key":
        """A statement, which is its own answer, has no subject: its names may be just what is asked for."""
        statement = edit.prompt == edit.answer
        given = tuple(word.folded for word in subjects.words_of(edit.subject))
        names = [] if statement else [given] if given else subjects.names_in(edit.prompt)
        texts = [edit.prompt, *edit.variants]
        found = [subjects.mention(text, subjects.words_of(text), names) if names else None for text in texts]
        names = names if found[0] else []
        asked = [mention.text if mention and names else text for mention, text in zip(found, texts, strict=True)]
        passages = asked if statement else [f"{text} {edit.answer}" for text in asked]
        return cls(names, passages, torch.stack([_vector(text) for text in asked]))

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The words are plain UTF-8, so that a scan of the store's bytes finds them."""
        wording = json.dumps([self.names, self.passages], ensure_ascii=False).encode()
        return torch.tensor(list(wording), dtype=torch.uint8), self.vectors

    @classmethod
    def read(cls, wording: torch.Tensor, vectors: torch.Tensor) -> "Key":
        names, passages = json.loads(bytes(wording.tolist()))
        return cls(list(map(tuple, names)), passages, vectors.cpu())


class Scorer(NamedTuple):
    vector: Callable[[str], torch.Tensor] = _vector
    logit: Callable[[str, str], float] = _logit

    def remembering(self) -> "Scorer":
        return Scorer(cache(self.vector), cache(self.logit))


class Router:
    """Chooses among the edits in an editor's state, by name."""

    def __init__(self, state: Mapping[str, torch.Tensor], scorer: Scorer) -> None:
        self._scorer = scorer
        edits = sorted(key.removesuffix(".wording") for key in state if key.endswith(".wording"))
        self._keys = {edit: Key.read(state[f"{edit}.wording"], state[f"{edit}.meaning"]) for edit in edits}
        self._bare = [edit for edit, key in self._keys.items() if not key.names]
        self._by_word: dict[str, set[str]] = defaultdict(set)
        for edit, key in self._keys.items():
            for word in (word for name in key.names for word in (name[0], name[-1])):
                self._by_word[word].add(edit)
                self._by_word[f"{word}s"].add(edit)

    def _fitting(self, options: Mapping[str, str], least: float) -> list[str]:
        """Of some edits, each with the message as it is compared, those that score over `least`, the best first."""
        vectors = {text: self._scorer.vector(text) for text in set(options.values())}
        cosines = {edit: (self._keys[edit].vectors @ vectors[text]).max(0) for edit, text in options.items()}
        scores = {}
        for edit in sorted(cosines, key=lambda edit: -float(cosines[edit].values))[:SHORTLIST]:
            cosine, passage = float(cosines[edit].values), self._keys[edit].passages[int(cosines[edit].indices)]
            verbatim = cosine > _VERBATIM
            scores[edit] = 2.0 if verbatim else cosine + RERANKER_WEIGHT * self._scorer.logit(options[edit], passage)
        return sorted((edit for edit in scores if scores[edit] > least), key=lambda edit: -scores[edit])

    def __call__(self, message: str) -> str | None:
        words = subjects.words_of(message)
        near = sorted({edit for word in words for edit in self._by_word.get(word.folded, ())})
        found: dict[str, Mention] = {
            edit: mention for edit in near if (mention := subjects.mention(message, words, self._keys[edit].names))
        }
        if named := self._fitting({edit: m.text for edit, m in found.items() if m.whole}, SAME_QUESTION):
            return named[0]
        # A part of a name means nothing beside someone's whole name, and nothing if two subjects have it.
        parts = {} if any(m.whole for m in found.values()) else {edit: m.text for edit, m in found.items()}
        if named := self._fitting(parts, SAME_QUESTION):
            return named[0] if len({tuple(self._keys[edit].names) for edit in named}) == 1 else None
        asked_of = {word for name in subjects.names_in(message) for word in name}
        for edit in self._fitting(dict.fromkeys(self._bare, message), SAME_QUESTION_ALONE):
            # "What is Ana's locker code?" does not ask for mine.
            if asked_of <= {word.folded for text in self._keys[edit].passages for word in subjects.words_of(text)}:
                return edit
        return None
