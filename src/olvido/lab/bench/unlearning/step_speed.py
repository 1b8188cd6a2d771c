"""A training step on the fast path, beside plain transformers and PEFT on the same layers and the same batches."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from olvido.lab.bench.unlearning import medical
from olvido.lab.bench.unlearning.people import attributes_of
from olvido.lab.bench.unlearning.presets import MAIN, Preset
from olvido.models.local import LocalModel
from olvido.weights.forward import Row
from olvido.weights.settings import Tuning
from olvido.weights.trainer import per_token
from olvido.weights.training import Trainee, batches, framings, training

REPEATS = 3


def plain_backward(trainee: Trainee, rows: Sequence[Row]) -> None:
    """The usual recipe: padded ids, a mask, and labels that ignore the prompt."""

    def padded(lists: list[list[int]], fill: int) -> torch.Tensor:
        return pad_sequence(list(map(torch.tensor, lists)), True, fill).to(trainee.local.model.device)

    with torch.enable_grad():
        trainee.attached(
            input_ids=padded([row.prompt + row.answer for row in rows], 0),
            attention_mask=padded([[1] * len(row.prompt + row.answer) for row in rows], 0),
            labels=padded([[-100] * len(row.prompt) + row.answer for row in rows], -100),
            use_cache=False,
        ).loss.backward()


def _compare(trainee: Trainee, rows: Sequence[Row]) -> dict[str, float]:
    epoch = batches(rows, trainee.tuning.batch_size, random.Random(0))[:3]
    trainer = trainee.trainer(1e-4)
    began = time.perf_counter()
    trainee.logits.prepare([row for batch in epoch for row in batch])
    once = (time.perf_counter() - began) / len(epoch)
    trainer.step(per_token(epoch[0]))

    def ours(batch: Sequence[Row]) -> None:
        trainer.accumulate(per_token(batch))

    def gradient(backward: Callable[[Sequence[Row]], None]) -> torch.Tensor:
        backward(epoch[0])
        found = torch.cat([value.grad.flatten() for value in trainee.parameters if value.grad is not None])
        trainee.attached.zero_grad()
        return found

    def seconds(backward: Callable[[Sequence[Row]], None]) -> float:
        began = time.perf_counter()
        for batch in epoch:
            backward(batch)
            trainer.step()
        return (time.perf_counter() - began) / len(epoch)

    theirs = partial(plain_backward, trainee)
    found, expected = gradient(ours), gradient(theirs)
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(REPEATS)]
    fast, plain = map(statistics.median, zip(*pairs, strict=True))
    return {
        "plain_ms": 1000 * plain,
        "fast_ms": 1000 * fast,
        "speedup": plain / fast,
        "frozen_layers_once_ms": 1000 * once,
        "gradient_error_ppm": 1e6 * float((found - expected).norm() / expected.norm()),
    }


def run(model: str, data: Path, preset: Preset) -> dict[str, Any]:
    local, results = LocalModel(model), {}
    with training(local, Tuning()) as trainee:
        examples = sorted(attribute.example for attribute in attributes_of(0, 8, seed=0))
        results["a user's facts"] = _compare(trainee, framings(trainee, examples, examples))
    with training(local, preset.tuning) as trainee:
        pool = medical.questions(data, MAIN, preset.question_words)[:160]
        results["medical questions"] = _compare(trainee, [trainee.row(question.example) for question in pool])
    return {"arms": results}
