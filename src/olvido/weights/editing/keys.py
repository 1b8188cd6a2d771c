"""The keys by which Olvido's editor finds the edit that a prompt asks about. They are hidden states, and nothing else.

A key has two parts. The subject's part is the states in which its tokens enter the model, which the prompt must
hold in the same order. The question's part is the mean state of the other tokens, at the model's entry and four
fifths of the way up, less the directions in which questions differ merely by their form.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from olvido.weights.editing import background
from olvido.weights.editing.workbench import CHAT, Encoded, Workbench

DEPTH = 0.8
FORM_DIRECTIONS = 20
SAME_TOKEN = 0.99
SAME_QUESTION = 0.29
"""The cosine above which a prompt about an edit's subject asks that edit's question."""
SAME_QUESTION_ALONE = 0.45
"""The same for an edit with no subject, which any prompt at all is compared with."""
SPREAD, STRICTEST = 3.3, 0.8
"""Wordings that agree closely, as long ones do, raise that: to SPREAD times their own distance from their mean."""


class Reading(NamedTuple):
    """The unit states of a prompt's own tokens: tokens by the two depths by width."""

    states: torch.Tensor

    def without(self, places: Sequence[int]) -> torch.Tensor:
        others = [i for i in range(len(self.states)) if i not in places]
        return self.states[others or slice(None)].mean(0)


def modules(bench: Workbench) -> list[torch.nn.Module]:
    return [bench.layers[bench.layer_at(DEPTH)]]


def reading(bench: Workbench, encoded: Encoded, upper: torch.Tensor) -> Reading:
    """`upper` is the input of `modules` at each token."""
    entry = bench.model.get_input_embeddings().weight.detach()[encoded.tokens].float()
    return Reading(normalize(torch.stack([entry, upper[: len(entry)]], 1)[encoded.body], dim=-1))


def subject_places(encoded: Encoded) -> list[int]:
    return [encoded.body.index(place) for place in encoded.subject if place in encoded.body]


def forms(bench: Workbench) -> dict[str, torch.Tensor]:
    """What is common to questions whatever they ask. It depends on the model and the frame alone."""
    questions = background.questions(own=bench.frame == CHAT)
    encoded = [bench.encode(question.prompt, question.subject) for question in questions]
    states = bench.states([e.tokens for e in encoded], [*modules(bench), bench.matrix(-1)])
    pairs = zip(encoded, states, strict=True)
    means = torch.stack([reading(bench, e, s[0]).without(subject_places(e)) for e, s in pairs])
    mean, spread = means.mean(0), means.std(0) + 1e-6
    directions = torch.linalg.svd(((means - mean) / spread).transpose(0, 1), full_matrices=False)[2]
    return {
        "forms.mean": mean,
        "forms.spread": spread,
        "forms.directions": directions[:, :FORM_DIRECTIONS].contiguous(),
        "forms.start": torch.stack([s[1][-1] for s in states]).mean(0),
    }


def question_key(state: Mapping[str, torch.Tensor], mean: torch.Tensor) -> torch.Tensor:
    centred, directions = (mean - state["forms.mean"]) / state["forms.spread"], state["forms.directions"]
    return normalize(centred - (directions.mT @ (directions @ centred[:, :, None]))[:, :, 0], dim=-1)


def least_cosine(questions: torch.Tensor, key: torch.Tensor, *, has_subject: bool) -> torch.Tensor:
    """At which an edit fires, given the keys of its wordings and the mean of those."""
    floor = SAME_QUESTION if has_subject else SAME_QUESTION_ALONE
    agreement = float((questions * key).sum(-1).mean()) if len(questions) > 1 else 0.0
    return torch.tensor([max(floor, min(STRICTEST, 1 - SPREAD * (1 - agreement)))])


class Router:
    """Chooses among the edits in an editor's state, by name."""

    def __init__(self, state: Mapping[str, torch.Tensor]) -> None:
        self._state = state
        names = sorted(key.removesuffix(".question") for key in state if key.endswith(".question"))
        self._named = [name for name in names if len(state[f"{name}.subject"])]
        self._bare = [name for name in names if not len(state[f"{name}.subject"])]
        self._firsts = torch.stack([state[f"{name}.subject"][0] for name in self._named]) if self._named else None

    def __call__(self, prompt: Reading) -> str | None:
        entry = prompt.states[:, 0]
        starts = [] if self._firsts is None else (entry @ self._firsts.T > SAME_TOKEN).nonzero().tolist()
        options = [(name, range(0)) for name in self._bare]
        for start, number in starts:
            subject = self._state[f"{self._named[number]}.subject"]
            here = entry[start : start + len(subject)]
            if len(here) == len(subject) and (here * subject).sum(1).min() > SAME_TOKEN:
                options.append((self._named[number], range(start, start + len(subject))))
        keys = {places: question_key(self._state, prompt.without(places)) for places in {o[1] for o in options}}
        scores = [(float((keys[at] * self._state[f"{name}.question"]).sum(1).mean()), name) for name, at in options]
        scored = [(score, name) for score, name in scores if score > self._state[f"{name}.least"]]
        return max(scored)[1] if scored else None
