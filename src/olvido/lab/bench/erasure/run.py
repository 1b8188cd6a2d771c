"""Runs every arm on the histories and on GateMem, and makes the report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeVar

from olvido.lab.bench.erasure import gatemem, metrics
from olvido.lab.bench.erasure.arms import MOST_LOST, NEAR_MISSES, Arm, CachedEmbedder, CosineArm, memory_arm, threshold
from olvido.lab.bench.erasure.histories import History, clause_ids, label, read_histories
from olvido.lab.bench.report import Report, Results, make_report
from olvido.language.readers.rules import RuleReader
from olvido.recall.embedders import Embedder, MiniLM
from olvido.records import Progress

T = TypeVar("T")


def _arms(embedder: Embedder, cosine: float) -> dict[str, AbstractContextManager[Arm]]:
    return {
        "olvido": memory_arm(embedder),
        "rules": memory_arm(embedder, RuleReader()),
        "cosine": nullcontext(CosineArm(embedder, cosine)),
    }


def _tallies(history: History, arm: Arm) -> Iterator[tuple[str, metrics.Tally]]:
    """Each request's kind and outcome, on a copy of its own."""
    for turn in history.turns:
        arm.add(turn)
    for case in history.cases:
        with arm.copy() as copy:
            labels = label(case, copy.export())
            doubts = copy.forget(case.about)
            yield case.kind, metrics.tally(labels, clause_ids(copy.export()), *doubts)


def _must_stay(history: History, arm: CosineArm) -> Iterator[float]:
    """For each snippet that must stay, the cosine at which it would be lost."""
    records = [record for turn in history.turns for record in arm.add(turn)]
    for case in history.cases:
        scores = arm.cosines(case.about)
        yield from (max(scores[id] for id in ids) for ids in label(case, records).stay)


def _summed(
    outcomes: Mapping[str, Sequence[tuple[str, T]]], figures: Callable[[list[T]], dict[str, float]], title: str
) -> tuple[Results, dict[str, Results]]:
    """From each arm's outcomes, each with its group: the figures over all of them, and a table for each group."""
    tables: dict[str, Results] = defaultdict(dict)
    for arm, found in outcomes.items():
        for group in dict(found):
            tables[f"{title}: {group}"][arm] = figures([one for its, one in found if its == group])
    return {arm: figures([one for _, one in found]) for arm, found in outcomes.items()}, tables


def run(preset: str, data: Path, progress: Progress, embedder: Embedder | None = None) -> Report:
    histories, folder = read_histories(preset, data), data / "gatemem"
    episodes = gatemem.read_episodes(folder) if folder.is_dir() else []
    cached = CachedEmbedder(embedder or MiniLM())
    must_stay = [list(_must_stay(history, CosineArm(cached))) for history in histories]
    thresholds = [
        threshold(score for other in must_stay if other is not scores for score in other) for scores in must_stay
    ]
    on_all = threshold(score for scores in must_stay for score in scores)

    kinds: dict[str, list[tuple[str, metrics.Tally]]] = defaultdict(list)
    languages: dict[str, list[tuple[str, metrics.Tally]]] = defaultdict(list)
    for number, (history, cosine) in enumerate(zip(histories, thresholds, strict=True), 1):
        for name, opening in _arms(cached, cosine).items():
            with opening as arm:
                tallies = list(_tallies(history, arm))
            kinds[name] += tallies
            languages[name] += ((history.language, tally) for _, tally in tallies)
        progress("Erasing from histories", number, len(histories))

    deletions: dict[str, list[tuple[str, gatemem.Deletion]]] = defaultdict(list)
    for number, episode in enumerate(episodes, 1):
        for name, opening in _arms(cached, on_all).items():
            with opening as arm:
                deletions[name] += ((episode.domain, one) for one in gatemem.play(episode, arm))
        progress("Erasing from GateMem", number, len(episodes))

    results, by_kind = _summed(kinds, metrics.figures, "Kind of request")
    _, by_language = _summed(languages, metrics.figures, "Language")
    public, by_domain = _summed(deletions, gatemem.figures, "GateMem")
    settings = {
        "preset": preset,
        "embedder": cached.name,
        "histories": len(histories),
        "gatemem_episodes": len(episodes),
        "near_misses": NEAR_MISSES,
    }
    notes = [
        f"cosine: each history's threshold is the lowest that loses at most {MOST_LOST:.0%} of the other sentences "
        f"in the rest of the histories. They run from {min(thresholds):.3f} to {max(thresholds):.3f}.",
        f"GateMem is from rzhub/GateMem (MIT). It is scored on stored text, so not comparable with its paper. "
        f"The cosine threshold for it, {on_all:.3f}, was chosen on all the histories."
        if episodes
        else f"GateMem was left out: there is no folder {folder}.",
    ]
    results = {arm: found | public.get(arm, {}) for arm, found in results.items()}
    return make_report("erasure", settings, results, tables=by_kind | by_language | by_domain, notes=notes)
