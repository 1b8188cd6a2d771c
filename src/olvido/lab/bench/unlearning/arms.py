"""One tuned adapter, taken through each way of forgetting."""

import random
import time
from collections.abc import Iterator, Sequence

from olvido.lab.bench.unlearning.presets import Preset
from olvido.lab.unlearners.methods import method_named
from olvido.weights.forward import Row
from olvido.weights.sets import Sets
from olvido.weights.trainer import assign, per_token, snapshot
from olvido.weights.training import Trainee, batches
from olvido.weights.unlearning import decayed, unlearn


def fine_tune(trainee: Trainee, rows: Sequence[Row], preset: Preset, seed: int) -> None:
    trainer = trainee.trainer(preset.tuning.learning_rate)
    for epoch in trainer.rounds(preset.epochs):
        trainer.set_learning_rate(decayed(preset.tuning.learning_rate, epoch, preset.epochs))
        for batch in batches(rows, preset.tuning.batch_size, random.Random(f"{seed} {epoch}")):
            trainer.step(per_token(batch))


def arms(
    trainee: Trainee, sets: Sets, preset: Preset, methods: Sequence[str], seed: int
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yields each arm while the trainee holds its weights. `olvido` is training again without the forget set."""
    fresh = snapshot(trainee.parameters)
    fine_tune(trainee, sets.forget + sets.retain, preset, seed)
    tuned, before = snapshot(trainee.parameters), max(1, sum(trainee.verbatim(sets.retain)))
    yield "original", {"retained_share": 1.0}
    retrained = None
    for arm in ("olvido", *methods):
        began = time.monotonic()
        assign(trainee.parameters, fresh if arm == "olvido" else tuned)
        if arm == "olvido":
            fine_tune(trainee, sets.retain, preset, seed)
        else:
            unlearn(method_named(arm, trainee, sets), preset.rounds, seed=seed)
        figures = {"seconds": time.monotonic() - began, "retained_share": sum(trainee.verbatim(sets.retain)) / before}
        if retrained is None:
            retrained = trainee.files()
        else:
            figures["identical_to_retrained"] = float(trainee.files() == retrained)
        yield arm, figures
