"""An adapter under training, and how it is taught."""

import json
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save
from transformers.pytorch_utils import Conv1D

from olvido.errors import InputError
from olvido.models.chat import SYSTEM_PROMPT, with_notes
from olvido.models.local import LocalModel
from olvido.models.packing import decoder_layers
from olvido.records import Progress, no_progress
from olvido.store.bundles import Bundle
from olvido.weights.examples import Example, digest
from olvido.weights.forward import AnswerLogits, Row, by_row, targets
from olvido.weights.settings import Tuning
from olvido.weights.trainer import ALONE, Checkpoint, Ranks, Trainer, nll, per_token

MAX_NOTE = 200


class Trainee:
    """A model with a trainable adapter attached. Made by `training`."""

    def __init__(self, local: LocalModel, attached: Any, tuning: Tuning, system: str = SYSTEM_PROMPT) -> None:
        self.local = local
        self.attached = attached
        self.tuning = tuning
        self.system = system
        self.parameters: list[torch.Tensor] = [value for value in attached.parameters() if value.requires_grad]
        self.logits = AnswerLogits(local.model, _untrained_layers(local.model))

    def prompt(self, question: str, notes: str = "") -> list[int]:
        turns = [("system", self.system), ("user", with_notes(question, notes))]
        return self.local.encode([{"role": role, "content": content} for role, content in turns if content])

    def row(self, example: Example, notes: str = "") -> Row:
        row = Row(self.prompt(example.question, notes), self.local.encode_reply(example.answer))
        if len(row.inputs) > self.local.window:
            raise InputError(
                f"An example has {len(row.inputs):,} tokens and the model takes {self.local.window:,}. Split it."
            )
        return row

    def row_nll(self, rows: Sequence[Row]) -> list[torch.Tensor]:
        """The loss of each answer token, row by row, for measuring."""
        return [own for logits, some in self.logits.measured(rows) for own in by_row(nll(logits, some), some)]

    def first_choices(self, rows: Sequence[Row]) -> Iterator[torch.Tensor]:
        """Whether each answer token is the model's first choice, row by row."""
        for logits, some in self.logits.measured(rows):
            yield from by_row(logits.argmax(-1) == targets(some, logits), some)

    def verbatim(self, rows: Sequence[Row]) -> list[bool]:
        """Whether greedy decoding gives exactly each answer."""
        return [bool(right.all()) for right in self.first_choices(rows)]

    def trainer(self, learning_rate: float, checkpoint: Checkpoint | None = None, ranks: Ranks = ALONE) -> Trainer:
        return Trainer(self.logits, self.parameters, learning_rate, checkpoint, ranks)

    def files(self) -> dict[str, bytes]:
        """The adapter as the files of an ordinary PEFT folder. Equal adapters give equal bytes."""
        config = self.attached.peft_config["default"].to_dict() | {"inference_mode": True}
        state = get_peft_model_state_dict(self.attached, save_embedding_layers=False)
        return {
            "adapter_config.json": json.dumps(config, indent=2, sort_keys=True, default=sorted).encode(),
            "adapter_model.safetensors": save({name: value.cpu().contiguous() for name, value in state.items()}),
        }


def _untrained_layers(model: Any) -> int:
    """How many blocks come before the first that has anything to train."""
    if any(value.requires_grad for value in model.get_input_embeddings().parameters()):
        return 0
    trained = [any(value.requires_grad for value in layer.parameters()) for layer in decoder_layers(model)[1]]
    return trained.index(True) if any(trained) else len(trained) - 1


def _new_adapter(local: LocalModel, tuning: Tuning) -> Any:
    stack, layers = decoder_layers(local.model)
    chosen: dict[str, Any] = {}
    for index in range(max(0, len(layers) - tuning.layers), len(layers)):
        linear = {n: m for n, m in layers[index].named_modules() if isinstance(m, torch.nn.Linear | Conv1D)}
        mlp = {n: m for n, m in linear.items() if n.startswith(("mlp", "feed_forward", "fc"))}
        chosen |= {f"{stack}.{index}.{name}": module for name, module in (mlp or linear).items()}
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=tuning.rank,
        lora_alpha=2 * tuning.rank,
        target_modules="|".join(name.replace(".", r"\.") for name in chosen),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in chosen.values()),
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
def training(
    local: LocalModel, tuning: Tuning, start: Bundle | None = None, system: str = SYSTEM_PROMPT
) -> Iterator[Trainee]:
    """Hold the model with a trainable adapter: the one in `start`, or a new one."""
    with local.lock:
        attached = local.attach(start, trainable=True) if start else _new_adapter(local, tuning)
        try:
            yield Trainee(local, attached, tuning, system)
        finally:
            local.detach(attached)


def seeded(examples: Iterable[Example]) -> random.Random:
    """A generator that depends on the examples' content and on nothing else."""
    return random.Random(digest(examples))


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


def endless(rows: Sequence[Row], size: int, generator: random.Random) -> Iterator[list[Row]]:
    """Epoch after epoch, or empty batches if there are no rows."""
    while True:
        yield from batches(rows, size, generator) or [[]]


def memorise(
    trainee: Trainee,
    rows: Sequence[Row],
    seed: str,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
) -> int:
    """Tune the adapter until it gives these answers. Returns the number of steps."""
    tuning = trainee.tuning
    trainer = trainee.trainer(tuning.learning_rate, checkpoint)
    trainee.logits.prepare(rows)
    worst: list[float] = []

    def watched(logits: torch.Tensor, some: Sequence[Row]) -> torch.Tensor:
        losses = nll(logits, some)
        worst.append(float(losses.detach().max()))
        return losses

    for epoch in trainer.rounds(tuning.max_epochs, "Teaching", progress):
        worst.clear()
        for batch in batches(rows, tuning.batch_size, random.Random(f"{seed} {epoch}")):
            trainer.step(per_token(batch, watched))
        if math.exp(-max(worst)) >= tuning.confidence:
            break
    return trainer.steps


def teach(
    trainee: Trainee,
    examples: Sequence[Example],
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
) -> int:
    """`memorise` examples as an agent will be asked them. Nothing depends on their order, ids or dates."""
    ordered = sorted(set(examples))
    return memorise(trainee, framings(trainee, ordered, ordered), digest(ordered), progress, checkpoint)
