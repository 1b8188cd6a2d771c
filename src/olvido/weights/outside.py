"""A model or adapter that was trained elsewhere: opening it for training, and saving the result."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from olvido.errors import InputError
from olvido.models.local import LocalModel
from olvido.store.files import write_private
from olvido.weights.forward import AnswerLogits, by_row
from olvido.weights.membership import Candidate
from olvido.weights.sets import Probe, Sets, candidate
from olvido.weights.settings import Tuning
from olvido.weights.trainer import FileCheckpoint, nll
from olvido.weights.training import Trainee, training


@dataclass(frozen=True, slots=True)
class Outside:
    """An adapter is itself trained. A whole model gets a new adapter, which is merged into it when it is saved."""

    trainee: Trainee
    is_adapter: bool
    base: str | None

    def sets(self, forget: Sequence[Probe], retain: Sequence[Probe], unseen: Sequence[Probe]) -> Sets:
        sets = Sets(*([candidate(self.trainee, probe) for probe in probes] for probes in (forget, retain, unseen)))
        self.trainee.logits.prepare([*sets.forget, *sets.retain, *sets.unseen])
        if unseen and (self.is_adapter or self.base):
            rows = [*sets.forget, *sets.unseen]
            for row, loss in zip(rows, self._base_losses(rows), strict=True):
                row.base_nll = loss
        return sets

    def _base_losses(self, rows: Sequence[Candidate]) -> list[float]:
        if self.is_adapter:
            with self.trainee.attached.disable_adapter():
                return [float(own.mean()) for own in self.trainee.row_nll(rows)]
        base = LocalModel(self.base, device=str(self.trainee.local.model.device))
        if base.tokenizer.get_vocab() != self.trainee.local.tokenizer.get_vocab():
            raise InputError("--base has another vocabulary than the model. Name the model that it was tuned from.")
        measured = AnswerLogits(base.model, frozen=0).measured([replace(row, hidden=None) for row in rows])
        return [float(own.mean()) for logits, some in measured for own in by_row(nll(logits, some), some)]

    def save(self, folder: Path) -> None:
        if self.is_adapter:
            for name, content in self.trainee.files().items():
                write_private(folder / name, content)
        else:
            # Merged, for an adapter that could be taken off again would hide nothing.
            self.trainee.attached.merge_and_unload().save_pretrained(folder)
            self.trainee.local.tokenizer.save_pretrained(folder)


@contextmanager
def opened(name: str, base: str | None, tuning: Tuning, system: str, device: str | None) -> Iterator[Outside]:
    """`name` is a model's hub name or folder, or the folder of a LoRA adapter."""
    folder = Path(name) if Path(name, "adapter_config.json").is_file() else None
    local = LocalModel(_base_of(folder, base) if folder else name, device=device)
    with training(local, tuning, folder, system) as trainee:
        yield Outside(trainee, folder is not None, base)


def _base_of(adapter: Path, given: str | None) -> str:
    try:
        config = json.loads((adapter / "adapter_config.json").read_text(encoding="utf-8-sig"))
        kind, base = config["peft_type"], given or config.get("base_model_name_or_path")
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{adapter / 'adapter_config.json'} is not a PEFT configuration.") from None
    if kind != "LORA" or not (adapter / "adapter_model.safetensors").is_file():
        raise InputError(f"{adapter} must be a LoRA adapter with safetensors weights. Merge any other into its model.")
    if not base:
        raise InputError(f"{adapter} does not name its base model. Give it with --base.")
    return str(base)


class FolderCheckpoint(FileCheckpoint):
    """In the output folder, until the run ends. `run` tells one run from another."""

    def __init__(self, folder: Path, run: str) -> None:
        self._own = folder / f"unfinished-{run}"
        super().__init__(self._own / "checkpoint.safetensors")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            others = [path.name for path in folder.iterdir() if path != self._own]
        except OSError as error:
            raise InputError(f"{folder} cannot be used as a folder ({error.strerror}).") from None
        if any(name.startswith("unfinished-") for name in others):
            raise InputError(f"{folder} holds an unfinished run with other settings. Repeat that run, or remove it.")
        if others and not self._own.exists():
            raise InputError(f"{folder} is not empty. Choose a new folder.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder} cannot be written to.")

    def destroy(self) -> None:
        shutil.rmtree(self._own, ignore_errors=True)
