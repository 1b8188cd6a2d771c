"""`python -m olvido.lab.reader.train [--task TASK] [--data DIR] [--work DIR]`: train the local reader again.

`data/README.md` says which files it learns from. No development case and no held-out file is read.
"""

import hashlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import torch
import typer
from safetensors.numpy import save

from olvido.lab.labelled_chats import read_chats
from olvido.lab.labelled_sentences import in_passing, read_lasting
from olvido.lab.labelled_updates import read_blocks, read_messages
from olvido.lab.reader import calibration, examples, fitting, search, update_examples
from olvido.lab.reader.brief import BriefExamples
from olvido.lab.reader.network import Network, new_delta
from olvido.language.foreign import is_foreign_request
from olvido.language.readers.local import lasting, update_windows, windows
from olvido.language.readers.local.trained import ERASURE, FITTED, LASTING, UPDATES
from olvido.language.readers.protocol import URGENCY
from olvido.models.deberta import Base, load_base
from olvido.models.encoder import Encoder
from olvido.recall.embedders import MiniLM
from olvido.records import Vectors

T = TypeVar("T")
ERASURE_ROUNDS = ((1700, 1000), (1700, 850))
"""The steps of each round, and how many of them are on full windows only. The rate starts afresh in each."""
UPDATE_ROUNDS = {"training": 900, "mined": 2100, "contrasts": 1500}
"""The folder that joins the examples in each round, and its steps. Each was made from the last round's mistakes."""
LASTING_STEPS = 330
SEED = 0


class Task(StrEnum):
    ERASURE = "erasure"
    UPDATES = "updates"
    LASTING = "lasting"


def progress(task: str, done: int, total: int | None) -> None:
    print(f"{time.strftime('%X')}  {task}: {done} of {total}", flush=True)


def read_folder(folder: Path, read: Callable[[Path], list[T]]) -> list[T]:
    if not (files := sorted(folder.glob("*.txt"))):
        raise SystemExit(f"{folder} has no examples. Check --data.")
    return [each for file in files for each in read(file)]


@dataclass(frozen=True, slots=True)
class Run:
    base: Base
    data: Path
    work: Path
    steps: int | None

    def vectors(self, texts: list[str]) -> dict[str, Vectors]:
        if not (kept := self.work / f"{hashlib.sha256(repr(texts).encode()).hexdigest()[:16]}.npy").exists():
            vectors = MiniLM()(texts)
            np.save(kept, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
        return dict(zip(texts, np.load(kept), strict=True))

    def network(self, heads: int) -> Network:
        return Network(self.base, new_delta(self.base, heads, SEED), torch.bfloat16)

    def erasure(self) -> dict[str, Vectors]:
        folder, tokenizer, network = self.data / "erasure", self.base.tokenizer, self.network(len(windows.Head))
        labelled, short, unseen = (read_folder(folder / n, read_chats) for n in ("training", "short", "calibration"))
        vectors = self.vectors(examples.texts_of(labelled))
        chats = [examples.prepare(chat, tokenizer, vectors) for chat in labelled]
        # These are shown whole, so nothing in them is searched for.
        unsearched = dict.fromkeys(examples.texts_of(short), np.zeros(1, np.float32))
        whole = [examples.prepare(chat, tokenizer, unsearched) for chat in short]
        asking = [self.data / "asking" / f"{name}.jsonl" for name in ("development", "training")]
        for seed, (steps, full_only) in enumerate(ERASURE_ROUNDS):
            full = fitting.batches(examples.Examples(chats, asking[0], tokenizer, seed).one_pass, seed)
            brief = fitting.batches(BriefExamples(chats, whole, asking, tokenizer, seed).one_pass, seed, most=32)
            checkpoint = self.work / f"erasure-{seed}.safetensors"
            fitting.fit(network, fitting.mixed(full, brief, full_only), self.steps or steps, checkpoint, progress)
        delta = _rounded(network)
        encoder = Encoder(self.base, {name: array.astype(np.float32) for name, array in delta.items()})
        return _with(delta, calibration.fitted(list(calibration.cases(encoder, unseen, self.work, progress))))

    def updates(self) -> dict[str, Vectors]:
        folder, network = self.data / "updates", self.network(len(update_windows.Head))
        blocks, messages = read_folder(folder / "training", read_blocks), read_folder(folder / "claims", read_messages)
        chats = read_folder(self.data / "erasure" / "training", read_chats)
        vectors = self.vectors(update_examples.texts_of(blocks))
        fitted = search.fitted(blocks, vectors, SEED)
        for seed, (name, steps) in enumerate(UPDATE_ROUNDS.items()):
            if seed:
                more = read_folder(folder / name, read_blocks)
                blocks, vectors = blocks + more * seed, vectors | self.vectors(update_examples.texts_of(more))
            arrays = {name: array.astype(np.float32) for name, array in fitted.items()}
            source = update_examples.UpdateExamples(blocks, messages, chats, (vectors, arrays), self.base.tokenizer)
            stream, checkpoint = fitting.batches(source.one_pass, seed, 40), self.work / f"updates-{seed}.safetensors"
            fitting.fit(network, stream, self.steps or steps, checkpoint, progress)
        return _with(_rounded(network), fitted)

    def lasting(self) -> dict[str, Vectors]:
        network, draw = self.network(len(URGENCY)), random.Random(SEED)
        english = [each for each in read_lasting(self.data) if not is_foreign_request(each.text)]
        answers = np.eye(1 + len(URGENCY), dtype=np.float32)[:, None, 1:]

        def one_pass() -> list[examples.Example]:
            said = (*english, *in_passing(english, draw))
            return [examples.Example(lasting.window(self.base.tokenizer, *e[1:]), answers[e.label]) for e in said]

        checkpoint = self.work / "lasting.safetensors"
        fitting.fit(network, fitting.batches(one_pass, SEED, 64), self.steps or LASTING_STEPS, checkpoint, progress)
        return _rounded(network)


def _rounded(network: Network) -> dict[str, Vectors]:
    return {name: tensor.detach().half().numpy() for name, tensor in network.delta.items()}


def _with(delta: dict[str, Vectors], fitted: dict[str, Vectors]) -> dict[str, Vectors]:
    return delta | {FITTED + name: array for name, array in fitted.items()}


def main(
    data: Annotated[Path, typer.Option(help="The repository's data folder.")] = Path("data"),
    work: Annotated[Path, typer.Option(help="For checkpoints. Empty it to start afresh.")] = Path(".reader-training"),
    steps: Annotated[int | None, typer.Option(min=1, help="In each round, in place of the usual number.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to. Default: the package's.")] = ERASURE.parent,
    task: Annotated[Task | None, typer.Option(help="Default: all.")] = None,
) -> None:
    torch.set_num_threads(1)
    for folder in (work, out):
        folder.mkdir(parents=True, exist_ok=True)
    run = Run(load_base(), data, work, steps)
    for each, train, file in zip(
        Task, (run.erasure, run.updates, run.lasting), (ERASURE, UPDATES, LASTING), strict=True
    ):
        if task in (None, each):
            (out / file.name).write_bytes(save(train()))


if __name__ == "__main__":
    typer.run(main)
