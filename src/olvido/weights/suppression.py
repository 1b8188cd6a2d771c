"""Unlearn some examples from a stored adapter, and measure what is left of them."""

from collections.abc import Sequence

from olvido.models.local import LocalModel
from olvido.places import Finding
from olvido.records import Progress
from olvido.store.bundles import Bundle
from olvido.weights import probes, sbu, stats
from olvido.weights.examples import Example
from olvido.weights.settings import Tuning
from olvido.weights.training import training

MIN_RETAINED_SHARE = 0.9
MAX_PROBED = 64


def suppress(
    local: LocalModel,
    tuning: Tuning,
    adapter: Bundle,
    forget: Sequence[Example],
    retain: Sequence[Example],
    progress: Progress,
) -> tuple[dict[str, bytes], Finding] | None:
    """Unlearn with SBU. None if the adapter still gives an answer away, or has lost the rest."""
    gone, kept = forget[:MAX_PROBED], retain[:MAX_PROBED]
    with training(local, tuning, adapter) as trainee:
        membership = probes.MembershipProbe(trainee, gone)

        def measure() -> dict[str, float]:
            return {
                "forgotten_recall": probes.recall_rate(trainee, gone, shared=retain),
                "retained_recall": probes.recall_rate(trainee, kept),
                "membership_auc": membership.auc(),
            }

        before = measure()
        steps = sbu.unlearn(trainee, forget, retain, progress)
        after = measure()
        files = trainee.files()
    if after["forgotten_recall"] or after["retained_recall"] < MIN_RETAINED_SHARE * before["retained_recall"]:
        return None
    figures = {
        **{f"{name}_before": round(value, 3) for name, value in before.items()},
        **{f"{name}_after": round(value, 3) for name, value in after.items()},
        "mia_score": round(stats.mia_score(after["membership_auc"]), 3),
        "examples_forgotten": len(forget),
        "forgotten_probed": len(gone),
        "retained_probed": len(kept),
        "decoys": membership.decoys,
        "steps": steps,
    }
    detail = (
        "Unlearnt with SBU, which is approximate: further tuning can bring it back, and a membership AUC "
        "far from 0.5 on either side shows that it was there."
    )
    return files, Finding("suppressed", detail, figures)
