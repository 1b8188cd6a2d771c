"""Tuning the cross-encoder on conversations, to make up for what the signals miss."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import peft
import torch
import transformers

from olvido.recall import rerank
from olvido.records import Vectors

RANK, RATE, QUESTIONS_A_STEP, OTHERS = 8, 1e-3, 4, 6
SHARPNESS = 12
"""Turns a score of recall into log-odds."""
_NAMES = {
    "attention.self.query": "qkv",
    "attention.self.key": "qkv",
    "attention.self.value": "qkv",
    "attention.output.dense": "out",
    "intermediate.dense": "up",
    "output.dense": "down",
}


class Shortlisted(NamedTuple):
    """A question's passages, best first by the signals, with their scores and whether each is evidence."""

    query: str
    passages: list[str]
    scores: Vectors
    wanted: Any


def _loss(model: Any, tokenizer: Any, one: Shortlisted, draw: random.Random) -> torch.Tensor:
    """-log softmax of one piece of evidence among a few others, with half of the signals' log-odds added to each."""
    others = np.flatnonzero(~one.wanted).tolist()
    shown = [draw.choice(np.flatnonzero(one.wanted).tolist()), *draw.sample(others[:16], OTHERS)]
    pairs = [one.query] * len(shown), [one.passages[n] for n in shown]
    batch = tokenizer(*pairs, padding=True, truncation=True, max_length=112, return_tensors="pt")
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(**batch).logits[:, 0].float()
    found: torch.Tensor = -(logits / 2 + torch.from_numpy(one.scores[shown]) * SHARPNESS / 2).log_softmax(0)[0]
    return found


def train(lists: Sequence[Shortlisted]) -> dict[str, Vectors]:
    """One pass of LoRA. Gives a delta as `merged` takes it."""
    torch.manual_seed(0)
    draw, source = random.Random(0), {"revision": rerank.MODEL.revision}
    tokenizer = transformers.AutoTokenizer.from_pretrained(rerank.MODEL.repository, **source)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(rerank.MODEL.repository, **source)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=RANK, target_modules=list(_NAMES))).eval()
    usable = [one for one in lists if one.wanted.any() and (~one.wanted).sum() >= OTHERS]
    draw.shuffle(usable)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], RATE)
    for n, one in enumerate(usable, 1):
        _loss(model, tokenizer, one, draw).backward()
        if n % QUESTIONS_A_STEP == 0:
            optimiser.param_groups[0]["lr"] = RATE * min(n / 100, 1 - n / len(usable))
            optimiser.step()
            optimiser.zero_grad()
    delta = {}
    for n, layer in enumerate(base.bert.encoder.layer):
        for name in set(_NAMES.values()):
            parts = [layer.get_submodule(part) for part in _NAMES if _NAMES[part] == name]
            delta[f"{n}.{name}.a"] = torch.cat([part.lora_A["default"].weight for part in parts])
            delta[f"{n}.{name}.b"] = torch.block_diag(*(part.lora_B["default"].weight for part in parts))
    return {name: tensor.detach().numpy() for name, tensor in delta.items()}
