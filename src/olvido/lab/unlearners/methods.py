"""The choice of a way of unlearning by its name."""

from olvido.errors import InputError
from olvido.lab.unlearners import baselines
from olvido.lab.unlearners.rates import METHODS
from olvido.weights.sets import Sets
from olvido.weights.training import Trainee
from olvido.weights.unlearning import CalibratedSbu, Method, Sbu

MIN_UNSEEN = 4
_CLASSES: dict[str, type[Method]] = {
    "sbu": Sbu,
    "sbu_calibrated": CalibratedSbu,
    "gradient_ascent": baselines.GradientAscent,
    "gradient_difference": baselines.GradientDifference,
    "npo": baselines.Npo,
    "simnpo": baselines.SimNpo,
    "sequential_lora": baselines.SequentialLora,
}


def check(method: str, retain: int, unseen: int) -> None:
    """Refuse a method that these numbers of examples cannot serve."""
    if method not in METHODS:
        raise InputError(f"method must be one of: {', '.join(METHODS)}.")
    if not retain and method != "gradient_ascent":
        raise InputError(f"{method} needs examples to retain. Give them with --retain.")
    if unseen < MIN_UNSEEN and (unseen or method == "sbu_calibrated"):
        raise InputError(f"Calibration needs at least {MIN_UNSEEN} examples that the model never saw, in --unseen.")


def method_named(name: str, trainee: Trainee, sets: Sets, learning_rate: float | None = None) -> Method:
    check(name, len(sets.retain), len(sets.unseen))
    return _CLASSES[name](trainee, sets, learning_rate or METHODS[name])
