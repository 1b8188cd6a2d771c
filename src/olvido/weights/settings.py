"""Settings for training adapters. Needs no torch."""

from dataclasses import dataclass, fields

from olvido.errors import InputError


@dataclass(frozen=True, slots=True)
class Tuning:
    """The shape of an adapter and how it is trained.

    Attributes:
        rank: The rank of the LoRA matrices.
        layers: How many of the model's top blocks get them, on their MLPs.
        learning_rate: The optimiser's learning rate.
        batch_size: How many rows a training step takes.
        max_epochs: The most passes over the examples.
        confidence: Training ends when every token of every answer has this probability.
        shards: How many adapters the knowledge that a user shares is split among.
    """

    rank: int = 16
    layers: int = 10
    learning_rate: float = 2e-3
    batch_size: int = 8
    max_epochs: int = 40
    confidence: float = 0.8
    shards: int = 4

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if not isinstance(value, int if setting.type is int else int | float) or not value > 0:
                raise InputError(f"Tuning.{setting.name} must be a positive number.")
