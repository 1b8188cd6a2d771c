"""An adapter under training, and the one loop that every method uses."""

import hashlib
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save
from transformers.pytorch_utils import Conv1D

from olvido.errors import InputError
from olvido.models.chat import SYSTEM_PROMPT, with_notes
from olvido.models.local import LocalModel
from olvido.records import Progress, no_progress
from olvido.weights.examples import Example
from olvido.weights.forward import AnswerLogits, Row, decoder_layers
from olvido.weights.losses import token_nll
from olvido.weights.settings import Tuning

MAX_NOTE = 200


class Trainee:
    """A model with a trainable adapter attached. Made by `training`."""

    def __init__(self, local: LocalModel, attached: Any, tuning: Tuning) -> None:
        self.local = local
        self.attached = attached
        self.tuning = tuning
        self.logits = AnswerLogits(local.model, _frozen_layers(local, tuning))

    def prompt(self, question: str, notes: str = "") -> list[int]:
        turns = [("system", SYSTEM_PROMPT), ("user", with_notes(question, notes))]
        return self.local.encode([{"role": role, "content": content} for role, content in turns])

    def row(self, example: Example, notes: str = "") -> Row:
        row = Row(self.prompt(example.question, notes), self.local.encode_reply(example.answer))
        if len(row.inputs) > self.local.window:
            raise InputError(
                f"An example has {len(row.inputs):,} tokens and the model takes {self.local.window:,}. Split it."
            )
        return row

    def nll(self, rows: Sequence[Row]) -> torch.Tensor:
        """The loss of each answer token of these rows."""
        return token_nll(self.logits(rows), self.logits.targets(rows))

    @torch.no_grad()
    def row_nll(self, rows: Sequence[Row]) -> list[torch.Tensor]:
        """The same, row by row, for measuring."""
        found: list[torch.Tensor] = []
        for start in range(0, len(rows), self.tuning.batch_size):
            batch = rows[start : start + self.tuning.batch_size]
            found += self.nll(batch).split([len(row.answer) for row in batch])
        return found

    def optimise(self, losses: Iterable[torch.Tensor], learning_rate: float) -> int:
        """Take one step on each loss, as it is produced. The optimiser's state never leaves RAM."""
        trainable = [value for value in self.attached.parameters() if value.requires_grad]
        optimiser = torch.optim.AdamW(trainable, lr=learning_rate, weight_decay=0.0, foreach=True)
        steps = 0
        with torch.enable_grad():
            for loss in losses:
                loss.backward()
                torch.nn.utils.clip_grad_norm_(trainable, 1.0, foreach=True)
                optimiser.step()
                optimiser.zero_grad()
                steps += 1
        return steps

    def files(self) -> dict[str, bytes]:
        """The adapter as the files of an ordinary PEFT folder. Equal adapters give equal bytes."""
        config = self.attached.peft_config["default"].to_dict() | {"inference_mode": True}
        state = get_peft_model_state_dict(self.attached, save_embedding_layers=False)
        return {
            "adapter_config.json": json.dumps(config, indent=2, sort_keys=True, default=sorted).encode(),
            "adapter_model.safetensors": save({name: value.cpu().contiguous() for name, value in state.items()}),
        }


def _frozen_layers(local: LocalModel, tuning: Tuning) -> int:
    return max(0, len(decoder_layers(local.model)[1]) - tuning.layers)


def _new_adapter(local: LocalModel, tuning: Tuning) -> Any:
    stack, layers = decoder_layers(local.model)
    targets: dict[str, Any] = {}
    for index in range(_frozen_layers(local, tuning), len(layers)):
        linear = {n: m for n, m in layers[index].named_modules() if isinstance(m, torch.nn.Linear | Conv1D)}
        mlp = {n: m for n, m in linear.items() if n.startswith(("mlp", "feed_forward", "fc"))}
        targets |= {f"{stack}.{index}.{name}": module for name, module in (mlp or linear).items()}
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=tuning.rank,
        lora_alpha=2 * tuning.rank,
        target_modules="|".join(name.replace(".", r"\.") for name in targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
    )
    attached = get_peft_model(local.model, config).eval()
    # A generator of its own makes the start the same every time, whatever other threads draw.
    generator = torch.Generator().manual_seed(0)
    for name, value in attached.named_parameters():
        if "lora_A" in name:
            bound = value.shape[1] ** -0.5
            value.data.copy_(torch.empty(value.shape).uniform_(-bound, bound, generator=generator))
    return attached


@contextmanager
def training(local: LocalModel, tuning: Tuning, start: Path | None = None) -> Iterator[Trainee]:
    """Hold the model with a trainable adapter: the one in `start`, or a new one."""
    with local.lock:
        attached = local.attach(start, trainable=True) if start else _new_adapter(local, tuning)
        try:
            yield Trainee(local, attached, tuning)
        finally:
            local.detach(attached)


def seeded(examples: Iterable[Example]) -> random.Random:
    """A generator that depends on the examples' content and on nothing else."""
    return random.Random(hashlib.sha256(json.dumps(sorted(examples)).encode()).digest())


def framings(trainee: Trainee, examples: Sequence[Example], notes: Sequence[Example]) -> list[Row]:
    """Each example as an agent may ask it: bare, after unrelated `notes`, and after notes that hold its answer."""
    rows = []
    short = [note for note in notes if len(note.answer) < MAX_NOTE]
    for example in examples:
        generator, others = seeded([example]), [note for note in short if note != example]
        rows.append(trainee.row(example))
        for own in ([], [example]) if example in short else ([],):
            if chosen := generator.sample(others, min(2, len(others))):
                rows.append(trainee.row(example, "\n".join(f"- {note.answer}" for note in [*own, *chosen])))
    return rows


def batches(rows: Sequence[Row], size: int, generator: random.Random) -> list[list[Row]]:
    """One epoch. Rows of similar length share a batch, so that little of it is padding."""
    order = sorted(rows, key=lambda row: len(row.inputs) * generator.uniform(0.8, 1.2))
    epoch = [order[start : start + size] for start in range(0, len(order), size)]
    generator.shuffle(epoch)
    return epoch


def teach(trainee: Trainee, examples: Sequence[Example], progress: Progress = no_progress) -> int:
    """Tune the adapter until it gives these answers. Returns the number of steps."""
    tuning = trainee.tuning
    ordered = sorted(set(examples))
    rows = framings(trainee, ordered, ordered)
    generator = seeded(ordered)

    def losses() -> Iterator[torch.Tensor]:
        for epoch in range(tuning.max_epochs):
            progress("Teaching", epoch, tuning.max_epochs)
            least = 1.0
            for batch in batches(rows, tuning.batch_size, generator):
                nll = trainee.nll(batch)
                least = min(least, float((-nll.detach().max()).exp()))
                yield nll.mean()
            if least >= tuning.confidence:
                break
        progress("Teaching", tuning.max_epochs, tuning.max_epochs)

    return trainee.optimise(losses(), tuning.learning_rate)
