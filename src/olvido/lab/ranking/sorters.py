"""Training the sorters: which sentences are lasting facts, and which messages call for memory."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from olvido.lab.labelled_sentences import Labelled
from olvido.language.sorter import BUCKETS, buckets
from olvido.recall.embedders import Embedder
from olvido.records import Vectors

HIDDEN, EPOCHS, BATCH, RATE = 128, 14, 64, 6e-3
GAIN = 8
"""Unit vectors have small entries. They are trained on at this size, and the weights are scaled to match."""


def _vectors(examples: Sequence[Labelled], embedder: Embedder) -> Vectors:
    texts = sorted({text for example in examples for text in example[1:] if text})
    found = np.array(embedder(texts), np.float32)
    known = dict(zip(texts, found / np.linalg.norm(found, axis=1, keepdims=True), strict=True))
    known[""] = np.zeros_like(found[0])
    sides = 2 if any(example.before for example in examples) else 1
    return np.array(
        [np.concatenate([known[text] for text in (example.text, example.before)[:sides]]) for example in examples]
    )


def train(examples: Sequence[Labelled], embedder: Embedder | None) -> dict[str, Vectors]:
    """The arrays of a `Sorter`. `likely` is a linear guess at any class but the first, from one vector."""
    torch.manual_seed(0)
    labels, hashed = torch.tensor([e.label for e in examples]), [buckets(e.text, e.before) for e in examples]
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, hashed)), batch_first=True)
    shares = torch.nn.utils.rnn.pad_sequence([torch.full([len(h)], len(h) ** -0.5) for h in hashed], batch_first=True)
    classes = int(labels.max()) + 1
    found = {"words": torch.zeros(BUCKETS, classes), "bias": torch.zeros(classes)}
    if embedder:
        vectors = torch.from_numpy(_vectors(examples, embedder)) * GAIN
        found |= {
            "up": torch.randn(vectors.shape[1], HIDDEN) * 0.02,
            "shift": torch.zeros(HIDDEN),
            "down": torch.randn(HIDDEN, classes) * 0.05,
        }
    words, *rest = (tensor.requires_grad_() for tensor in found.values())
    # The words learn more slowly, since each is seen seldom.
    groups = [
        {"params": [words], "lr": 8 * RATE, "weight_decay": 0.005},
        {"params": rest, "lr": RATE / 2, "weight_decay": 0.2},
    ]
    optimiser = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            logits = (words[ids[batch]] * functional.dropout(shares[batch], 0.4)[..., None]).sum(1) + found["bias"]
            if embedder:
                inner = (functional.dropout(vectors[batch], 0.3) @ found["up"] + found["shift"]).relu()
                logits = logits + functional.dropout(inner, 0.3) @ found["down"]
            optimiser.zero_grad()
            functional.cross_entropy(logits, labels[batch]).backward()
            optimiser.step()
        schedule.step()
    arrays = {name: tensor.detach().numpy() for name, tensor in found.items()}
    if embedder:
        arrays["up"] *= GAIN
        if classes > 2:
            own, wanted = (
                vectors.numpy()[:, : vectors.shape[1] // 2],
                (labels > 0).numpy() - float((labels > 0).float().mean()),
            )
            arrays["likely"] = np.linalg.solve(own.T @ own + 100 * np.eye(own.shape[1]), own.T @ wanted)
    return arrays
