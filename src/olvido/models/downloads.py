"""The models that Olvido fetches: each at one revision, with the SHA-256 of each file."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from olvido.errors import InputError, ModelError
from olvido.extras import silence_telemetry
from olvido.records import Progress

OFFLINE = "OLVIDO_MODELS"
"""The variable that names a folder which `fetch` has filled. With it, the hub is never asked."""


class Download(NamedTuple):
    repository: str
    revision: str
    hashes: Mapping[str, str]

    def path(self, file: str) -> Path:
        """A file is checked when it arrives. Reading it all again at each start would double the time to load."""
        if not (folder := os.environ.get(OFFLINE)):
            return self._from_hub(file)
        if not (path := Path(folder, self.repository, file)).is_file():
            raise ModelError(f"{OFFLINE} has no {self.repository}. Fill it with `olvido fetch FOLDER --all`.")
        return path

    def _from_hub(self, file: str) -> Path:
        silence_telemetry()
        import huggingface_hub

        if isinstance(
            cached := huggingface_hub.try_to_load_from_cache(self.repository, file, revision=self.revision), str
        ):
            return Path(cached)
        try:
            path = Path(huggingface_hub.hf_hub_download(self.repository, file, revision=self.revision))
        except Exception as error:
            raise ModelError(
                f"Could not download {self.repository} from huggingface.co. Check the network, or see `olvido fetch`."
            ) from error
        return self._checked(file, path)

    def _is_sound(self, file: str, path: Path) -> bool:
        with path.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest() == self.hashes[file]

    def _checked(self, file: str, path: Path) -> Path:
        if not self._is_sound(file, path):
            path.resolve().unlink()
            path.unlink(missing_ok=True)
            raise ModelError(f"{file} of {self.repository} had the wrong SHA-256, and was deleted. Fetch it again.")
        return path

    def copy(self, file: str, folder: Path) -> None:
        target = folder / self.repository / file
        if not (target.is_file() and self._is_sound(file, target)):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._checked(file, self._from_hub(file)), partial := target.with_suffix(".partial"))
            partial.replace(target)


EMBEDDER = Download(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    {
        "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
)
READER = Download(
    "cross-encoder/nli-deberta-v3-xsmall",
    "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    {
        "model.safetensors": "4e4fc4977f8d29d2a164255c8f69b9d6c158deeb309bb5e70445b94666ccd9e9",
        "tokenizer.json": "5124ef2ead1a10a717703bc436de7f353da76d6340e4587719b42b1693707964",
    },
)
RERANKER = Download(
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    {
        "model.safetensors": "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae",
        "tokenizer.json": "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66",
    },
)
MULTILINGUAL = Download(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    {
        "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    },
)
USUAL = (EMBEDDER, READER, RERANKER)


def fetch(folder: Path, models: Iterable[Download], progress: Progress) -> None:
    """Files that are there already are checked, and replaced if they are wrong."""
    files = [(model, file) for model in models for file in model.hashes]
    try:
        for done, (model, file) in enumerate(files):
            progress("Fetching", done, len(files))
            model.copy(file, folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another folder.") from None
    progress("Fetching", len(files), len(files))
