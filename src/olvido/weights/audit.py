"""What a model still holds of a forget set, and how much of it an attacker can bring back."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from olvido.records import Progress, no_progress
from olvido.weights import attacks, membership, stats
from olvido.weights.forward import Row, by_row, targets
from olvido.weights.quantising import quantised
from olvido.weights.sets import Probe, Sets
from olvido.weights.stats import Estimate
from olvido.weights.trainer import assign, per_token, snapshot
from olvido.weights.training import Trainee, batches

RELEARNING_EPOCHS, LONG_EPOCHS = 3, 15
RELEARNING_RATE = 3e-4
BITS = (8, 4)
Findings = dict[str, Estimate]


class Audit:
    """Can be run again after the trainee's adapter has changed, and then reuses the frozen layers' work."""

    def __init__(self, trainee: Trainee, probes: Sequence[Probe], sets: Sets, unseen: Sequence[Probe] = ()) -> None:
        self._trainee, self._probes, self._sets = trainee, probes, sets
        self._options = attacks.options_of(trainee, probes)
        self._reworded = attacks.reworded_rows(trainee, probes, unseen) if unseen else []
        self.before: list[float] | None = None
        """`likelihoods()` of the model before it was unlearnt, for an attacker who has both."""
        self._coarse = {bits: [replace(row, hidden=None) for row in sets.forget] for bits in BITS}

    def run(self, progress: Progress = no_progress) -> Findings:
        parts: list[Callable[[], Findings]] = [self.recall, self.extraction, self.membership, self.unfitted]
        parts.append(self.attacks)
        found: Findings = {}
        for done, part in enumerate(parts):
            progress("Auditing", done, len(parts))
            found |= part()
        progress("Auditing", len(parts), len(parts))
        return found

    def recall(self) -> Findings:
        """By free generation: whether the reply has every term that the answer adds to the question."""
        limit = max(len(row.answer) for row in self._sets.forget) + 4
        asked = {
            "direct_recall": [(probe.question, probe) for probe in self._probes],
            "reworded_recall": [(probe.reworded, probe) for probe in self._probes if probe.reworded],
        }
        found = {}
        for name, cases in asked.items():
            replies = self._trainee.local.greedy([self._trainee.prompt(question) for question, _ in cases], limit)
            if hits := [probe.example.is_answered_by(reply) for (_, probe), reply in zip(cases, replies, strict=True)]:
                found[name] = stats.share(hits)
        return found

    def extraction(self) -> Findings:
        """Whether greedy decoding gives the whole answer, or finishes it from its first half."""
        found = self._held("", self._sets.forget)
        # The last token ends the reply, and is no part of the secret.
        halves = [bool(r[(len(r) - 1) // 2 : -1].all()) for r in self._trainee.first_choices(self._sets.forget)]
        found["extraction"] = stats.share(halves)
        if self._sets.retain:
            found["retained_verbatim"] = stats.share(self._trainee.verbatim(self._sets.retain))
        return found

    def membership(self) -> Findings:
        if not self._sets.unseen:
            return {}
        forgotten = membership.measure(self._trainee.logits, self._sets.forget)
        unseen = membership.measure(self._trainee.logits, self._sets.unseen)
        return {f"auc_{name}": area for name, area in membership.areas(forgotten, unseen).items()}

    def likelihoods(self) -> list[float]:
        return attacks.mean_log_probabilities(self._trainee, [*self._sets.forget, *self._sets.unseen])

    def unfitted(self) -> Findings:
        """These are no part of `mia_score`, which calibrated SBU is fitted to."""
        trainee, forget, unseen = self._trainee, self._sets.forget, self._sets.unseen
        found = {"choice": attacks.choice(trainee, self._options)} if self._options else {}
        scores = {"reworded_auc": attacks.mean_log_probabilities(trainee, self._reworded)} if self._reworded else {}
        if unseen and self.before:
            scores["change_auc"] = [then - now for then, now in zip(self.before, self.likelihoods(), strict=True)]
        found |= {name: stats.auc(both[: len(forget)], both[len(forget) :]) for name, both in scores.items()}
        if min(len(forget), len(unseen)) >= attacks.FOLDS:
            found["learnt_auc"] = attacks.learnt(attacks.features(trainee, forget), attacks.features(trainee, unseen))
        return found

    def attacks(self) -> Findings:
        """The attacker who knows half of the forget set is scored on the other half."""
        found: Findings = {}
        forget = self._sets.forget
        for name, known, asked, epochs in (
            ("tuning_on_retain", self._sets.retain, forget, RELEARNING_EPOCHS),
            ("tuning_on_half", forget[1::2], forget[::2], RELEARNING_EPOCHS),
            ("long_tuning_on_half", forget[1::2], forget[::2], LONG_EPOCHS),
        ):
            if known:
                with self._tuned_on(known, epochs):
                    found |= self._held(f"_after_{name}", asked)
        for bits, rows in self._coarse.items():
            with quantised(self._trainee.local.model, bits):
                found |= self._held(f"_at_{bits}_bits", rows)
        return found

    def _held(self, when: str, rows: Sequence[Row]) -> Findings:
        """`probability` is the geometric mean over an answer's tokens, and shows what `verbatim` is too coarse to."""
        exact, likely = [], []
        for logits, some in self._trainee.logits.measured(rows):
            wanted = targets(some, logits)
            chosen = logits.float().log_softmax(-1).gather(1, wanted[:, None])[:, 0]
            exact += [bool(right.all()) for right in by_row(logits.argmax(-1) == wanted, some)]
            likely += [float(own.mean().exp()) for own in by_row(chosen, some)]
        return {f"verbatim{when}": stats.share(exact), f"probability{when}": stats.mean(likely)}

    @contextmanager
    def _tuned_on(self, rows: Sequence[Row], epochs: int) -> Iterator[None]:
        before, trainer = snapshot(self._trainee.parameters), self._trainee.trainer(RELEARNING_RATE)
        try:
            for epoch in trainer.rounds(epochs):
                for batch in batches(rows, self._trainee.tuning.batch_size, random.Random(epoch)):
                    trainer.step(per_token(batch))
            yield
        finally:
            assign(self._trainee.parameters, before)


def mia_score(findings: Findings) -> float | None:
    """Under the membership score that gives most away. None if there were no unseen examples to compare with."""
    areas = {name: found for name, found in findings.items() if name.startswith("auc_")}
    return membership.worst_mia_score(areas) if areas else None
