"""Choosing among edits in the format of earlier releases, whose keys are the edited model's hidden states.

Such a key is the mean state of a question's tokens, at the model's entry and four fifths of the way up, less the
directions in which questions differ merely by their form. The next build of a user's edits replaces them all.
"""

from collections.abc import Mapping

import torch
from torch.nn.functional import normalize

from olvido.weights.editing.workbench import Workbench

DEPTH = 0.8


def are_in(state: Mapping[str, torch.Tensor]) -> bool:
    return "forms.directions" in state


def question_key(bench: Workbench, state: Mapping[str, torch.Tensor], message: str) -> torch.Tensor:
    encoded = bench.encode(message)
    [[upper]] = bench.states([encoded.tokens], [bench.layers[bench.layer_at(DEPTH)]])
    entry = bench.model.get_input_embeddings().weight.detach()[encoded.tokens].float()
    mean = normalize(torch.stack([entry, upper], 1)[encoded.body], dim=-1).mean(0)
    centred, directions = (mean - state["forms.mean"]) / state["forms.spread"], state["forms.directions"]
    return normalize(centred - (directions.mT @ (directions @ centred[:, :, None]))[:, :, 0], dim=-1)


def route(bench: Workbench, state: Mapping[str, torch.Tensor], message: str) -> str | None:
    key = question_key(bench, state, message)
    names = (name.removesuffix(".question") for name in state if name.endswith(".question"))
    scores = ((float((key * state[f"{name}.question"]).sum(1).mean()), name) for name in names)
    return max(((score, name) for score, name in scores if score > state[f"{name}.least"]), default=(0, None))[1]
