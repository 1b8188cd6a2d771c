"""`python -m olvido.lab.reader.train [--data DIR] [--work DIR]`: train the local reader again.

The model learns from `erasure/training`, `erasure/short` and `asking`. Its bands are set on `erasure/calibration`.
No history and no held-out file is read.
"""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from safetensors.numpy import save

from olvido.lab.labelled_chats import LabelledChat, read_chats
from olvido.lab.reader import calibration, examples, fitting
from olvido.lab.reader.brief import BriefExamples
from olvido.lab.reader.network import Network, new_delta
from olvido.language.readers.local.trained import DELTA, FITTED
from olvido.models.deberta import Base, load_base
from olvido.models.encoder import Encoder
from olvido.recall.embedders import MiniLM
from olvido.records import Progress, Vectors

STEPS = 1700
FULL_ONLY = 1000
SEED = 0


def read_folder(folder: Path) -> list[LabelledChat]:
    if not (files := sorted(folder.glob("*.txt"))):
        raise SystemExit(f"{folder} has no chats. Check --data.")
    return [chat for file in files for chat in read_chats(file)]


def _vectors(texts: list[str], kept: Path) -> dict[str, Vectors]:
    if not kept.exists():
        vectors = MiniLM()(texts)
        np.save(kept, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return dict(zip(texts, np.load(kept), strict=True))


def trained(base: Base, data: Path, work: Path, steps: int, progress: Progress) -> dict[str, Vectors]:
    """The delta, rounded as it is shipped."""
    labelled = read_folder(data / "erasure" / "training")
    vectors = _vectors(examples.texts_of(labelled), work / "vectors.npy")
    chats = [examples.prepare(chat, base.tokenizer, vectors) for chat in labelled]
    source = examples.Examples(chats, data / "asking" / "development.jsonl", base.tokenizer, SEED)
    short = read_folder(data / "erasure" / "short")
    # These are shown whole, so nothing in them is searched for.
    unsearched = dict.fromkeys(examples.texts_of(short), np.zeros(1, np.float32))
    whole = [examples.prepare(chat, base.tokenizer, unsearched) for chat in short]
    asking = [data / "asking" / f"{name}.jsonl" for name in ("development", "training")]
    brief = BriefExamples(chats, whole, asking, base.tokenizer, SEED)
    streams = fitting.batches(source.one_pass, SEED), fitting.batches(brief.one_pass, SEED, most=32)
    network = Network(base, new_delta(base, SEED))
    fitting.fit(network, fitting.mixed(*streams, FULL_ONLY), steps, work / "checkpoint.safetensors", progress)
    return {name: tensor.detach().half().numpy() for name, tensor in network.delta.items()}


def main(
    data: Annotated[Path, typer.Option(help="The repository's data folder.")] = Path("data"),
    work: Annotated[Path, typer.Option(help="For checkpoints. Empty it to start afresh.")] = Path(".reader-training"),
    steps: Annotated[int, typer.Option(min=1)] = STEPS,
    out: Annotated[Path, typer.Option(help="The file to write. Default: the one in the package.")] = DELTA,
) -> None:
    def progress(task: str, done: int, total: int | None) -> None:
        print(f"{time.strftime('%X')}  {task}: {done} of {total}", flush=True)

    torch.set_num_threads(1)
    work.mkdir(parents=True, exist_ok=True)
    base, unseen = load_base(), read_folder(data / "erasure" / "calibration")
    delta = trained(base, data, work, steps, progress)
    encoder = Encoder(base, {name: array.astype(np.float32) for name, array in delta.items()})
    fitted = calibration.fitted(list(calibration.cases(encoder, unseen, work, progress)))
    out.write_bytes(save(delta | {FITTED + name: array for name, array in fitted.items()}))


if __name__ == "__main__":
    typer.run(main)
