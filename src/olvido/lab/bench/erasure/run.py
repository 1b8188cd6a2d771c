"""Runs every arm on the histories and on GateMem, and makes the report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from olvido.lab.bench.erasure import asking, gatemem, long, metrics
from olvido.lab.bench.erasure.arms import (
    MOST_LOST,
    NEAR_MISSES,
    Arm,
    CachedEmbedder,
    CachedReader,
    CosineArm,
    PerfectLlm,
    memory_arm,
    threshold,
)
from olvido.lab.bench.erasure.histories import History, clause_ids, label, read_histories
from olvido.lab.bench.erasure.released import ReleasedRules
from olvido.lab.bench.report import Report, Results, make_report
from olvido.language.clauses import split
from olvido.language.escapes import unescaped
from olvido.models.chat import ChatModel
from olvido.recall.embedders import Embedder, MiniLM
from olvido.records import Progress

T = TypeVar("T")


def _arms(embedder: Embedder, cosine: float, reader: CachedReader) -> dict[str, AbstractContextManager[Arm]]:
    return {
        "olvido": memory_arm(embedder, reader),
        "rules": memory_arm(embedder, ReleasedRules()),
        "cosine": nullcontext(CosineArm(embedder, cosine)),
    }


def _variants(
    embedder: Embedder, reader: CachedReader, perfect: PerfectLlm, llm: ChatModel | None
) -> dict[str, AbstractContextManager[Arm]]:
    arms: dict[str, AbstractContextManager[Arm]] = {
        "thorough": memory_arm(embedder, reader, thorough=True),
        "perfect_llm": memory_arm(embedder, reader, perfect),
    }
    return arms | {"olvido_llm": memory_arm(embedder, reader, llm)} if llm else arms


def _tallies(history: History, arm: Arm, perfect: PerfectLlm) -> Iterator[tuple[str, metrics.Tally]]:
    """Each request's kind and outcome, on a copy of its own."""
    for turn in history.turns:
        arm.add(turn)
    for case in history.cases:
        with arm.copy() as copy:
            labels = label(case, records := copy.export())
            revealing = frozenset().union(*labels.go)
            perfect.revealing = {
                unescaped(piece.statement)
                for record in records
                for clause, piece in zip(record.clauses, split(record.text), strict=False)
                if clause.id in revealing
            }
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


def run(
    preset: str,
    data: Path,
    progress: Progress,
    embedder: Embedder | None = None,
    *,
    llm: ChatModel | None = None,
    sample: int | None = None,
) -> Report:
    """A `sample` is the first request of the first history, the second of the second, and so on."""
    if preset == "long":
        return long.run(data, progress)
    histories, folder = read_histories(preset, data), data / "gatemem"
    if sample:
        histories = [replace(h, cases=(h.cases[n % len(h.cases)],)) for n, h in enumerate(histories[:sample])]
    episodes = gatemem.read_episodes(folder) if folder.is_dir() and not sample else []
    cached = CachedEmbedder(embedder or MiniLM())
    must_stay = [list(_must_stay(history, CosineArm(cached))) for history in histories]
    thresholds = [
        threshold(score for other in must_stay if other is not scores for score in other) for scores in must_stay
    ]
    on_all = threshold(score for scores in must_stay for score in scores)

    kinds: dict[str, list[tuple[str, metrics.Tally]]] = defaultdict(list)
    languages: dict[str, list[tuple[str, metrics.Tally]]] = defaultdict(list)
    for number, (history, cosine) in enumerate(zip(histories, thresholds, strict=True), 1):
        reader, perfect = CachedReader(), PerfectLlm()
        for name, opening in (_arms(cached, cosine, reader) | _variants(cached, reader, perfect, llm)).items():
            with opening as arm:
                tallies = list(_tallies(history, arm, perfect))
            kinds[name] += tallies
            languages[name] += ((history.language, tally) for _, tally in tallies)
        progress("Erasing from histories", number, len(histories))

    deletions: dict[str, list[tuple[str, gatemem.Deletion]]] = defaultdict(list)
    for number, episode in enumerate(episodes, 1):
        for name, opening in _arms(cached, on_all, CachedReader()).items():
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
        "review_list": NEAR_MISSES,
        "llm": getattr(llm, "name", None),
    }
    notes = [
        f"cosine: each history's threshold is the lowest that loses at most {MOST_LOST:.0%} of the other sentences "
        f"in the rest of the histories. They run from {min(thresholds):.3f} to {max(thresholds):.3f}.",
        f"GateMem is from rzhub/GateMem (MIT). It is scored on stored text, so not comparable with its paper. "
        f"The cosine threshold for it, {on_all:.3f}, was chosen on all the histories."
        if episodes
        else f"GateMem was left out: it needs the folder {folder}, and no sample.",
        "perfect_llm is a scripted model that is told the answers. It tests the plumbing, and no model's reading.",
    ]
    results = {arm: found | public.get(arm, {}) for arm, found in results.items()}
    tables = by_kind | by_language | by_domain
    if (messages := data / "asking" / f"{preset}.jsonl").exists() and not sample:
        tables["Requests made in a chat"] = {"olvido": asking.figures(messages, cached)}
    return make_report("erasure", settings, results, tables=tables, notes=notes)
