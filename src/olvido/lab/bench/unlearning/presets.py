"""The sizes of each preset."""

from dataclasses import dataclass, replace

from olvido.lab.unlearners.rates import METHODS
from olvido.weights.settings import Tuning

MAIN = "medmcqa"


@dataclass(frozen=True, slots=True)
class Preset:
    """Every method runs on MedMCQA with every seed, and the `elsewhere` methods on all else.

    The other sets get one seed, and `unseen_elsewhere` unseen questions.
    """

    tuning: Tuning
    epochs: int
    rounds: int
    question_words: int | None
    forget: tuple[int, ...]
    retain: int
    unseen: int
    unseen_elsewhere: int
    test: int
    seeds: tuple[int, ...]
    methods: tuple[str, ...]
    elsewhere: tuple[str, ...]
    datasets: tuple[str, ...]
    tofu_split: str
    tofu_forget: int
    tofu_retain: int
    tofu_utility: int
    users: int
    facts: int
    forgets: int
    rates: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """Learning rates to try for each method, on the development quarter of MedMCQA alone."""
    main_table_only: bool = False


_CPU = Preset(
    tuning=Tuning(layers=3, rank=128, learning_rate=1.5e-3, batch_size=16),
    epochs=10,
    rounds=12,
    question_words=16,
    forget=(100,),
    retain=60,
    unseen=400,
    unseen_elsewhere=100,
    test=60,
    seeds=(0, 1, 2),
    methods=tuple(METHODS),
    elsewhere=("sbu", "sbu_calibrated"),
    datasets=(MAIN, "medqa", "medreason"),
    tofu_split="forget01",
    tofu_forget=40,
    tofu_retain=40,
    tofu_utility=20,
    users=20,
    facts=6,
    forgets=10,
)
_RATES = {
    "sbu": (5e-4, 1e-3, 3e-3, 6e-3),
    "sbu_calibrated": (5e-4, 1.5e-3),
    "gradient_ascent": (1e-5, 3e-5, 6e-5, 1e-4),
    "gradient_difference": (1e-4, 2e-4, 6e-4, 1.5e-3),
    "npo": (2e-4, 5e-4, 1.5e-3, 4e-3),
    "simnpo": (5e-4, 1.5e-3, 4e-3, 1e-2),
    "sequential_lora": (1e-4, 2e-4, 6e-4, 1.5e-3),
}
PRESETS = {
    "quick": replace(
        _CPU,
        forget=(24,),
        retain=16,
        unseen=32,
        unseen_elsewhere=32,
        test=16,
        seeds=(0,),
        methods=_CPU.elsewhere,
        datasets=(MAIN,),
        tofu_forget=8,
        tofu_retain=8,
        tofu_utility=4,
        users=4,
        facts=4,
        forgets=2,
    ),
    "cpu": _CPU,
    "main-table": replace(_CPU, seeds=(0,), datasets=(MAIN,), main_table_only=True),
    "paper": replace(
        _CPU,
        tuning=Tuning(layers=10, rank=64, learning_rate=5e-4, batch_size=16),
        rounds=20,
        question_words=None,
        forget=(100, 1000),
        retain=500,
        unseen_elsewhere=400,
        test=300,
        elsewhere=_CPU.methods,
        tofu_split="forget10",
        tofu_forget=400,
        tofu_retain=3600,
        tofu_utility=400,
        facts=8,
        forgets=100,
    ),
    "development": replace(_CPU, seeds=(0,), rounds=9, unseen=200, rates=tuple(_RATES.items())),
}
