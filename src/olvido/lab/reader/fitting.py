"""The training loop. It can be stopped at any time, and goes on from its last checkpoint."""

import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from olvido.lab.reader.examples import Example
from olvido.lab.reader.network import Network, Optimiser
from olvido.records import Progress

RATE = 1.5e-3
WARM_UP = 30
TOKENS = 800
"""In a batch. A step has `WORKERS` batches, each on a core of its own."""
WORKERS = 2
SAVE_EVERY = 50


def batches(one_pass: Callable[[], list[Example]], seed: int, most: int = 12) -> Iterator[list[Example]]:
    """Of like length, so that little is padding."""
    draw = random.Random(seed)
    while True:
        cut: list[list[Example]] = [[]]
        for example in sorted(one_pass(), key=lambda example: len(example.window.ids)):
            if len(cut[-1]) == most or len(example.window.ids) * (len(cut[-1]) + 0.5) > TOKENS:
                cut.append([])
            cut[-1].append(example)
        draw.shuffle(cut)
        yield from cut


def mixed(full: Iterator[list[Example]], brief: Iterator[list[Example]], after: int) -> Iterator[list[Example]]:
    """So many steps of full windows, and from then on a batch of brief ones after every second."""
    yield from islice(full, after * WORKERS)
    while True:
        yield from (next(full), next(full), next(brief))


def _gradients(network: Network, batch: Sequence[Example]) -> tuple[float, tuple[Tensor, ...]]:
    # Both are settings of the thread.
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    answers = torch.from_numpy(np.concatenate([example.answers for example in batch]))
    known = ~answers.isnan()
    outputs = network([example.window for example in batch])
    loss = functional.binary_cross_entropy_with_logits(outputs[known], answers[known], reduction="sum")
    loss = loss / max(40, int(known.sum()))
    return loss.item(), torch.autograd.grad(loss, list(network.delta.values()))


def fit(network: Network, stream: Iterator[list[Example]], steps: int, checkpoint: Path, progress: Progress) -> None:
    optimiser, done, losses = Optimiser(network.delta), 0, list[float]()
    state = {name: tensor.detach() for name, tensor in network.delta.items()} | optimiser.state
    if checkpoint.exists():
        done = int((saved := load_file(checkpoint)).pop("step"))
        for name, tensor in saved.items():
            state[name].copy_(tensor)
    stream = islice(stream, done * WORKERS, None)
    with ThreadPoolExecutor(WORKERS) as pool:
        for step in range(done + 1, steps + 1):
            found, each = zip(*pool.map(partial(_gradients, network), islice(stream, WORKERS)), strict=True)
            gradients = [torch.stack(parts).mean(0) for parts in zip(*each, strict=True)]
            scale = 1 / max(1, float(torch.nn.utils.get_total_norm(gradients)))
            rate = RATE * min(step / WARM_UP, (steps + 1 - step) / steps)
            optimiser.step((scale * gradient for gradient in gradients), rate, step)
            losses += found
            if step % SAVE_EVERY == 0 or step == steps:
                save_file(state | {"step": torch.tensor(step)}, draft := checkpoint.with_suffix(".part"))
                draft.replace(checkpoint)
                progress(f"Training, loss {np.mean(losses[-SAVE_EVERY * WORKERS :]):.3f}", step, steps)
