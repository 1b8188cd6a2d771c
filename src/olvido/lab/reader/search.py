"""Fits `updates.towards_ended`: a small network that moves a new clause's vector towards the facts that it ends."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional

from olvido.lab.labelled_updates import Block
from olvido.records import Vectors

HIDDEN, PASSES, BATCH, RATE, SHARPNESS, DROPOUT = 512, 8, 256, 2e-3, 20.0, 0.2
OTHERS = 3000
"""How many other earlier statements each step must rank below the ended one."""


def fitted(blocks: Sequence[Block], vectors: Mapping[str, Vectors], seed: int) -> dict[str, Vectors]:
    pairs = [(one.said.text, b.earlier[letter].text) for b in blocks for one in b.later for letter in one.ended]
    new, ended = (torch.from_numpy(np.array([vectors[text] for text in side])) for side in zip(*pairs, strict=True))
    stored = torch.from_numpy(np.array([vectors[said.text] for block in blocks for said in block.earlier.values()]))
    torch.manual_seed(seed)
    width = new.shape[1]
    weights = {"up": torch.randn(HIDDEN, width) * 0.2, "bias": torch.zeros(HIDDEN), "down": torch.zeros(width, HIDDEN)}
    optimiser = torch.optim.AdamW([weight.requires_grad_() for weight in weights.values()], RATE, weight_decay=0.1)
    batches = [batch for _ in range(PASSES) for batch in torch.randperm(len(new)).split(BATCH)]
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / len(batches))
        inner = functional.dropout(functional.relu(new[batch] @ weights["up"].T + weights["bias"]), DROPOUT)
        queries = functional.normalize(new[batch] + inner @ weights["down"].T)
        others = stored[torch.randint(len(stored), [OTHERS])]
        # Another person's statement of the same thing is no wrong answer.
        wrong = (queries @ others.T).masked_fill(ended[batch] @ others.T > 0.7, -1)
        scores = torch.cat([(queries * ended[batch]).sum(1, keepdim=True), wrong], 1)
        optimiser.zero_grad()
        (-functional.log_softmax(SHARPNESS * scores, 1)[:, 0]).mean().backward()
        optimiser.step()
    return {name: weight.detach().half().numpy() for name, weight in weights.items()}
