"""The SBU paper's experiment: tune on medical questions, unlearn some, and measure accuracy and membership."""

import hashlib
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.lab.bench.parts import data_file
from olvido.lab.bench.unlearning import pathways
from olvido.lab.bench.unlearning.arms import arms, fine_tune
from olvido.lab.bench.unlearning.presets import MAIN, Preset
from olvido.lab.unlearners.methods import method_named
from olvido.models.local import LocalModel
from olvido.weights import attacks, audit
from olvido.weights.outside import Outside
from olvido.weights.sets import Probe, Sets
from olvido.weights.trainer import assign, snapshot
from olvido.weights.training import Trainee, training
from olvido.weights.unlearning import unlearn

FILES = {
    "medmcqa": "medical/medmcqa_sample.jsonl",
    "medqa": "medical/medqa_test.jsonl",
    "medreason": "medical/medreason_sample.jsonl",
}


def questions(data: Path | None, name: str, words: int | None, *, development: bool = False) -> list[Probe]:
    """A quarter of MedMCQA, chosen by a hash of the question, is for development and is never reported."""
    found = {}
    for number, line in enumerate(data_file(data, FILES[name]).read_text(encoding="utf-8-sig").splitlines(), 1):
        try:
            item = json.loads(line)
            text, options, right = item["question"], item["options"], item.get("answer_idx") or item["answer_letter"]
            wrong = tuple(option for letter, option in options.items() if letter != right)
            probe = Probe(" ".join(text.split()[-(words or 0) :]), options[right], wrong=wrong)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{FILES[name]}, line {number}: expected question, options and answer_idx.") from None
        if name != MAIN or (hashlib.sha256(text.encode()).digest()[0] % 4 == 0) == development:
            found[probe.question] = probe
    return list(found.values())


@dataclass(frozen=True, slots=True)
class Split:
    """A method stops by the `calibration` questions, and is scored against the `unseen` ones."""

    forget: list[Probe]
    retain: list[Probe]
    unseen: list[Probe]
    calibration: list[Probe]

    @classmethod
    def of(cls, pool: list[Probe], preset: Preset, size: int, seed: int) -> "Split":
        order = random.Random(seed).sample(pool, len(pool))
        retain = min(preset.retain, (len(pool) - size) // 4)
        unseen = min(preset.unseen, (len(pool) - size - retain) * 2 // 3)
        rest = order[size + retain :]
        return cls(order[:size], order[size : size + retain], rest[:unseen], rest[unseen:][: preset.unseen])


def has_room(pool: Sequence[Probe], size: int) -> bool:
    return len(pool) >= 1.25 * size + 4


def _prepared(trainee: Trainee, split: Split) -> tuple[Sets, Sets]:
    """The sets that a method may use, and those that it is scored on."""
    outside = Outside(trainee, is_adapter=True, base=None)
    both = outside.sets(split.forget, split.retain, split.unseen + split.calibration)
    cut = len(split.unseen)
    return Sets(both.forget, both.retain, both.unseen[cut:]), Sets(both.forget, both.retain, both.unseen[:cut])


def run(model: str, data: Path, preset: Preset, name: str, size: int, seed: int) -> dict[str, Any]:
    """Accuracies, attacks and the pathway ablations are for the first seed."""
    preset = preset if name == MAIN else replace(preset, unseen=preset.unseen_elsewhere)
    split = Split.of(questions(data, name, preset.question_words), preset, size, seed)
    first = seed == preset.seeds[0]
    in_full = first and name == MAIN and not preset.main_table_only
    with training(LocalModel(model), preset.tuning) as trainee:
        usable, scored = _prepared(trainee, split)
        auditor = audit.Audit(trainee, split.forget, scored, split.unseen)
        other = questions(data, "medqa" if name == MAIN else MAIN, preset.question_words)
        tests = {
            "forget": split.forget,
            "retain": split.retain,
            "test": split.unseen[: preset.test],
            "generalisation": other[: preset.test],
        }
        choices = {part: attacks.options_of(trainee, cases) for part, cases in tests.items() if first}
        results, weights = {}, {}
        for arm, figures in arms(trainee, usable, preset, preset.methods if name == MAIN else preset.elsewhere, seed):
            found = auditor.extraction() | auditor.membership()
            if in_full:
                auditor.before = auditor.before or auditor.likelihoods()
                found |= auditor.attacks() | auditor.unfitted()
            results[arm] = {
                "mia_score": audit.mia_score(found),
                **figures,
                **{f"{part}_accuracy": attacks.choice(trainee, rows).value for part, rows in choices.items()},
                **{metric: estimate.value for metric, estimate in found.items()},
                "intervals": {metric: estimate.to_dict() for metric, estimate in found.items()},
            }
            weights[arm] = snapshot(trainee.parameters)
        sizes = {part: len(getattr(split, part)) for part in Split.__slots__}
        report: dict[str, Any] = {"arms": results, "sizes": sizes}
        if in_full:
            report["pathways"] = pathways.run(trainee, preset, split.forget, split.retain, usable, weights)
        return report


def tune(model: str, data: Path, preset: Preset, methods: Sequence[str]) -> dict[str, Any]:
    """Each method at each learning rate, on development questions."""
    pool = questions(data, MAIN, preset.question_words, development=True)
    size, results = preset.forget[0], {}
    split = Split(pool[:size], pool[size:][: preset.retain], [], pool[size + preset.retain :][: preset.unseen])
    with training(LocalModel(model), preset.tuning) as trainee:
        usable, _ = _prepared(trainee, split)
        fine_tune(trainee, usable.forget + usable.retain, preset, 0)
        start = snapshot(trainee.parameters)
        for method in methods:
            for rate in dict(preset.rates)[method]:
                assign(trainee.parameters, start)
                outcome = unlearn(method_named(method, trainee, usable, rate), preset.rounds)
                figures = {"mia_score": outcome.mia_score, "retained_share": outcome.retained_share}
                results[f"{method} at {rate:g}"] = figures
    return {"arms": results}
