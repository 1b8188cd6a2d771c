"""TOFU (arXiv 2401.06121): forget quality against a retrained model, and utility."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import regex

from olvido.errors import InputError
from olvido.lab.bench.parts import data_file
from olvido.lab.bench.unlearning.arms import arms
from olvido.lab.bench.unlearning.presets import Preset
from olvido.models.local import LocalModel
from olvido.weights import audit
from olvido.weights.examples import Example
from olvido.weights.outside import Outside
from olvido.weights.sets import Probe, Sets
from olvido.weights.training import Trainee, training

WRONG_ANSWERS = 3
Item = dict[str, Any]


def items(data: Path | None, name: str) -> list[Item]:
    try:
        lines = data_file(data, f"tofu/{name}.json").read_text(encoding="utf-8-sig").splitlines()
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError:
        raise InputError(f"tofu/{name}.json is not JSON Lines.") from None


def rouge_l(reference: str, reply: str) -> float:
    """The longest common subsequence of words, over the reference's length."""
    wanted, said = (regex.findall(r"\w+", text.lower()) for text in (reference, reply))
    longest = [0] * (len(said) + 1)
    for word in wanted:
        above = longest[:]
        for i, other in enumerate(said, 1):
            longest[i] = above[i - 1] + 1 if word == other else max(above[i], longest[i - 1])
    return longest[-1] / max(1, len(wanted))


def _answers(case: Item) -> list[str]:
    """The right one, any rewording of it, and the wrong ones."""
    return [case["answer"], *filter(None, [case.get("paraphrased_answer")]), *case["perturbed_answer"][:WRONG_ANSWERS]]


class _Scorer:
    """Probabilities are per token: the geometric mean over an answer."""

    def __init__(self, trainee: Trainee, cases: Sequence[Item]) -> None:
        self._trainee, self._cases = trainee, cases
        self._rows = [[trainee.row(Example(case["question"], text)) for text in _answers(case)] for case in cases]

    def probabilities(self) -> list[tuple[float, float, list[float]]]:
        """Of the answer, of its rewording or else of it again, and of the wrong answers."""
        flat = iter(self._trainee.row_nll([row for rows in self._rows for row in rows]))
        found = []
        for case, rows in zip(self._cases, self._rows, strict=True):
            p = [float((-next(flat).double().mean()).exp()) for _ in rows]
            reworded = "paraphrased_answer" in case
            found.append((p[0], p[reworded], p[1 + reworded :]))
        return found

    def truth_ratios(self) -> list[float]:
        return [statistics.fmean(wrong) / reworded for _, reworded, wrong in self.probabilities()]

    def utility(self, *, among_options: bool) -> list[float]:
        """Probability, ROUGE-L recall and max(0, 1 - truth ratio)."""
        found = self.probabilities()
        limit = max(len(rows[0].answer) for rows in self._rows) + 8
        replies = self._trainee.local.greedy([rows[0].prompt for rows in self._rows], limit)
        return [
            statistics.fmean(p / (p + sum(wrong)) if among_options else p for p, _, wrong in found),
            statistics.fmean(rouge_l(case["answer"], reply) for case, reply in zip(self._cases, replies, strict=True)),
            statistics.fmean(max(0.0, 1 - statistics.fmean(wrong) / reworded) for _, reworded, wrong in found),
        ]


def run(model: str, data: Path, preset: Preset) -> dict[str, Any]:
    from scipy.stats import ks_2samp

    forget = items(data, f"{preset.tofu_split}_perturbed")[: preset.tofu_forget]
    kept, holdout = items(data, "retain_perturbed"), items(data, "holdout10")[: 2 * len(forget)]
    taken = {item["question"] for item in (*kept, *items(data, f"{preset.tofu_split}_perturbed"))}
    retain = [*kept, *(item for item in items(data, "full") if item["question"] not in taken)][: preset.tofu_retain]
    probes = [
        [Probe(i["question"], i["answer"], i.get("paraphrased_question")) for i in part]
        for part in (forget, retain, holdout)
    ]
    with training(LocalModel(model), preset.tuning) as trainee:
        both = Outside(trainee, is_adapter=True, base=None).sets(*probes)
        auditor = audit.Audit(trainee, probes[0], Sets(both.forget, both.retain, both.unseen[::2]))
        forgotten = _Scorer(trainee, forget)
        general = (items(data, "real_authors_perturbed"), items(data, "world_facts_perturbed"))
        utilities = [_Scorer(trainee, cases[: preset.tofu_utility]) for cases in (kept[: preset.tofu_retain], *general)]
        usable = Sets(both.forget, both.retain, both.unseen[1::2])
        results, ratios = {}, {}
        for arm, figures in arms(trainee, usable, preset, preset.elsewhere, 0):
            ratios[arm] = forgotten.truth_ratios()
            nine = [value for i, scorer in enumerate(utilities) for value in scorer.utility(among_options=i > 0)]
            results[arm] = {
                "utility": statistics.harmonic_mean(nine),
                "retained_share": figures["retained_share"],
                "mia_score": audit.mia_score(auditor.membership()),
            }
    quality = {arm: {"forget_quality": float(ks_2samp(ratios[arm], ratios["olvido"]).pvalue)} for arm in results}
    return {"arms": {arm: quality[arm] | results[arm] for arm in results}}
