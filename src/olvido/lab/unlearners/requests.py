"""`olvido unlearn` and `olvido audit`, from files to results."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.lab.unlearners.methods import check, method_named
from olvido.memory.files.formats.pairs import read_probes
from olvido.records import Progress
from olvido.weights import attacks, audit, outside, unlearning
from olvido.weights.sets import Probe
from olvido.weights.settings import Tuning
from olvido.weights.trainer import Ranks


@dataclass(frozen=True, slots=True)
class Subject:
    """A model or an adapter, and the files of examples that concern it."""

    model: str
    base: str | None
    forget: Path
    retain: Path | None
    unseen: Path | None
    tuning: Tuning
    system: str

    def probes(self) -> tuple[list[Probe], list[Probe], list[Probe]]:
        forget, retain, unseen = (
            [Probe(*fields) for fields in read_probes(path)] if path else []
            for path in (self.forget, self.retain, self.unseen)
        )
        for name, others in (("--retain", retain), ("--unseen", unseen)):
            if both := {probe.example for probe in forget} & {probe.example for probe in others}:
                raise InputError(f"{len(both)} examples are in both --forget and {name}. Take them out of one.")
        return forget, retain, unseen


def unlearn(
    subject: Subject, out: Path, method: str, rounds: int, rate: float | None, seed: int, progress: Progress
) -> dict[str, Any] | None:
    """Write the result to `out`. Repeating an interrupted call resumes it. Of several ranks, only the first reports."""
    forget, retain, unseen = subject.probes()
    check(method, len(retain), len(unseen))
    ranks = Ranks.launched()
    run = repr((subject.model, subject.tuning, subject.system, forget, retain, unseen, method, rounds, rate, seed))
    checkpoint = outside.FolderCheckpoint(out, hashlib.sha256(run.encode()).hexdigest()[:12])
    with outside.opened(subject.model, subject.base, subject.tuning, subject.system, ranks.device) as opened:
        sets = opened.sets(forget, retain, unseen)
        before = opened.trainee.verbatim(sets.forget)
        chosen = method_named(method, opened.trainee, sets, rate)
        outcome = unlearning.unlearn(chosen, rounds, seed=seed, checkpoint=checkpoint, ranks=ranks, progress=progress)
        if ranks.rank:
            return None
        after = opened.trainee.verbatim(sets.forget)
        opened.save(out)
    checkpoint.destroy()
    found = {"status": "suppressed", "method": method, "out": str(out), "ranks": ranks.count}
    found |= {"verbatim_before": sum(before) / len(before), "verbatim_after": sum(after) / len(after)}
    return found | asdict(outcome)


def run_audit(subject: Subject, progress: Progress, before: str | None = None) -> audit.Findings:
    forget, retain, unseen = subject.probes()
    earlier = None
    if before:
        if not unseen:
            raise InputError("--before needs --unseen, to compare the forgotten examples with.")
        with outside.opened(before, subject.base, subject.tuning, subject.system, None) as opened:
            rows = [opened.trainee.row(probe.example) for probe in (*forget, *unseen)]
            earlier = attacks.mean_log_probabilities(opened.trainee, rows)
    with outside.opened(subject.model, subject.base, subject.tuning, subject.system, None) as opened:
        auditor = audit.Audit(opened.trainee, forget, opened.sets(forget, retain, unseen), unseen)
        auditor.before = earlier
        return auditor.run(progress)
