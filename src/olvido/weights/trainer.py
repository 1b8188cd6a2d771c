"""The one training loop: steps on sums of losses, on one device or several, in rounds that can be resumed."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from safetensors.torch import load, save

from olvido.models.packing import packs
from olvido.records import Progress, no_progress
from olvido.store.files import write_private
from olvido.weights.forward import AnswerLogits, Row, targets
from olvido.weights.losses import token_nll

SAVE_EVERY = 30.0
"""Seconds between checkpoints, at least."""

Loss = Callable[[torch.Tensor, Sequence[Row]], torch.Tensor]
"""From the answer logits of some rows to values that are summed."""


class Term(NamedTuple):
    """`scale` times the sum of `loss` over `rows`. Being a sum, it can be shared out among devices."""

    rows: Sequence[Row]
    loss: Loss
    scale: float


def nll(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    return token_nll(logits, targets(rows, logits))


def per_token(rows: Sequence[Row], loss: Loss = nll, weight: float = 1.0) -> Term:
    return Term(rows, loss, weight / max(1, sum(len(row.answer) for row in rows)))


def per_row(rows: Sequence[Row], loss: Loss, weight: float = 1.0) -> Term:
    return Term(rows, loss, weight / max(1, len(rows)))


class Checkpoint(Protocol):
    """Somewhere that keeps the latest state of one run."""

    def load(self) -> bytes | None: ...

    def save(self, state: bytes) -> None: ...


class FileCheckpoint:
    def __init__(self, file: Path) -> None:
        self._file = file

    def load(self) -> bytes | None:
        return self._file.read_bytes() if self._file.is_file() else None

    def save(self, state: bytes) -> None:
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(self._file, state)


@dataclass(frozen=True, slots=True)
class Ranks:
    """This process's place among those that `accelerate launch` started."""

    rank: int = 0
    count: int = 1
    device: str | None = None

    @classmethod
    def launched(cls) -> "Ranks":
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls()
        from accelerate import PartialState

        state = PartialState(cpu=not torch.cuda.is_available())
        return cls(state.process_index, state.num_processes, str(state.device))

    def total(self, values: Sequence[torch.Tensor]) -> None:
        """Replace each tensor with its sum over all ranks."""
        if self.count > 1:
            flat = torch.cat([value.reshape(-1) for value in values])
            torch.distributed.all_reduce(flat)
            for value, summed in zip(values, flat.split([value.numel() for value in values]), strict=True):
                value.copy_(summed.view_as(value))


ALONE = Ranks()


class Trainer:
    """AdamW on some parameters. `notes` (JSON values) and `kept` (a copy of the parameters) are checkpointed too."""

    def __init__(
        self,
        logits: AnswerLogits,
        parameters: Sequence[torch.Tensor],
        learning_rate: float,
        checkpoint: Checkpoint | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self._logits, self._parameters = logits, list(parameters)
        self._checkpoint, self._ranks = checkpoint, ranks
        self._optimiser = torch.optim.AdamW(
            self._parameters, lr=learning_rate, betas=(0.9, 0.95), weight_decay=0.0, fused=True
        )
        self.steps = self._round = 0
        self.notes: dict[str, Any] = {}
        self.kept: list[torch.Tensor] = []
        if state := checkpoint and checkpoint.load():
            self._restore(state)

    def rounds(self, total: int, task: str = "", progress: Progress = no_progress) -> Iterator[int]:
        """Numbers the rounds that are left. A round that draws its randomness from its number resumes bit for bit."""
        saved = time.monotonic()
        try:
            while self._round < total:
                progress(task, self._round, total)
                yield self._round
                self._round += 1
                if time.monotonic() - saved >= SAVE_EVERY:
                    self.save()
                    saved = time.monotonic()
        finally:
            progress(task, total, total)

    def save(self) -> None:
        """Between rounds."""
        if self._checkpoint and self._ranks.rank == 0:
            self._checkpoint.save(self._state())

    def set_learning_rate(self, rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = rate

    def accumulate(self, *terms: Term) -> None:
        """Add the gradient of these terms, a pack at a time, so that memory does not grow with the batch."""
        for term in terms:
            rows = term.rows[self._ranks.rank :: self._ranks.count]
            for part, _ in packs([row.inputs for row in rows]):
                with torch.enable_grad():
                    (term.scale * term.loss(self._logits(rows[part]), rows[part]).sum()).backward()

    def step(self, *terms: Term) -> None:
        self.accumulate(*terms)
        for value in self._parameters:
            value.grad = torch.zeros_like(value) if value.grad is None else value.grad
        self._ranks.total([value.grad for value in self._parameters if value.grad is not None])
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.steps += 1

    def _state(self) -> bytes:
        notes = json.dumps({"round": self._round, "steps": self.steps, "notes": self.notes}).encode()
        tensors = {"notes": torch.tensor(list(notes), dtype=torch.uint8)}
        for number, value in enumerate(self._parameters):
            tensors[f"value.{number}"] = value
            tensors |= {f"adam.{number}.{name}": moment for name, moment in self._optimiser.state[value].items()}
        tensors |= {f"kept.{number}": value for number, value in enumerate(self.kept)}
        return save({name: value.detach().cpu().contiguous() for name, value in tensors.items()})

    def _restore(self, state: bytes) -> None:
        tensors = load(state)
        notes = json.loads(bytes(tensors["notes"].tolist()))
        self._round, self.steps, self.notes = notes["round"], notes["steps"], notes["notes"]
        numbers = range(len(self._parameters))
        assign(self._parameters, [tensors[f"value.{number}"] for number in numbers])
        self.kept = [tensors[f"kept.{number}"] for number in numbers if f"kept.{number}" in tensors]
        moments = {
            number: {name: tensors[f"adam.{number}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
            for number in numbers
            if f"adam.{number}.step" in tensors
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def snapshot(parameters: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [value.detach().clone() for value in parameters]


def assign(parameters: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> None:
    for parameter, value in zip(parameters, values, strict=True):
        parameter.data.copy_(value)
