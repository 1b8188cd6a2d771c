"""Tuning a user's adapter on stored records and question-answer pairs, and recording which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.memory.engine import Engine
from olvido.memory.verbs import source_ids
from olvido.proof import log
from olvido.reasons import Cause
from olvido.records import Record, new_id
from olvido.store.protocol import Store
from olvido.store.rows import Artifact, Change, RecordRow
from olvido.upkeep.supersession import retire
from olvido.upkeep.writing import Entry, Writer
from olvido.weights.adapters import (
    adapter_for,
    current_sources,
    example_at,
    install,
    outdated,
    shard_of,
    taught_examples,
    teachable,
)
from olvido.weights.examples import Example, example_of
from olvido.weights.settings import Tuning

if TYPE_CHECKING:
    from olvido.models.local import LocalModel

MODES = ("exact", "sbu", "edit")
Pair: TypeAlias = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Lesson:
    """What `teach` built.

    Attributes:
        adapter_id: The adapter's id. For shared knowledge it is the first shard's.
        mode: How it will forget: `exact`, `sbu` or `edit`.
        sources: The ids of all that it has been taught.
        steps: How many training steps this call took.
        shards: For shared knowledge, the ids of all the adapters that hold it.
    """

    adapter_id: str
    mode: str
    sources: tuple[str, ...]
    steps: int
    shards: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, repr=False)
class Course:
    """Whose weights are taught, and how. None keeps what the adapter has."""

    user_id: str
    mode: str | None
    tuning: Tuning | None
    shared: bool


def read_pair(pair: Pair, what: str) -> tuple[Example, tuple[str, ...]]:
    """`(question, answer)`, `(question, answer, sources)`, or a mapping with those names."""
    if isinstance(pair, Mapping):
        pair = (pair.get("question"), pair.get("answer"), pair.get("sources"))
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) not in (2, 3):
        raise InputError(f"{what} must be a question and an answer.")
    example = Example(inputs.text(pair[0], f"The question of {what}"), inputs.text(pair[1], f"The answer of {what}"))
    return example, source_ids(pair[2]) if len(pair) == 3 and pair[2] else ()


@dataclass(slots=True, repr=False)
class _Build:
    """One adapter to be. `taught` maps stored nodes, and the ids of pairs that will be stored with it, to examples."""

    old: Artifact | None
    info: dict[str, Any]
    taught: dict[str, Example]
    files: dict[str, bytes] | None = None  # None if it stays as it is


def teach(
    engine: Engine,
    local: "LocalModel",
    course: Course,
    records: Iterable[str | Record] | None,
    pairs: Iterable[Pair] | None,
) -> Lesson:
    if course.mode not in (None, *MODES):
        raise InputError(f"mode must be one of: {', '.join(MODES)}.")
    if course.shared and (course.mode not in (None, "exact") or (records is None and pairs is None)):
        raise InputError('Shared knowledge is taught in mode "exact", and only from records or pairs that are named.')
    given = [read_pair(pair, f"pair {number}") for number, pair in enumerate(pairs or (), 1)]
    named = () if records is None else source_ids(records)
    store, writer, builds, user_id = engine.store, engine.writer, engine.builds, course.user_id
    with builds.lease(user_id, wait=True):
        began = log.position(store)
        with engine.reading(user_id) as view:
            lineage, now = view.lineage, inputs.now()
            olds = _present(lineage, local, course)
            chosen = writer.resolve(view, named if named or pairs is not None else _everything(lineage))
            kept = [source for old in olds for source in current_sources(lineage, old, now)]
            known, new = _sort_pairs(writer, view, given)
            stored = {
                source: example_at(lineage, source) for source in teachable(lineage, [*kept, *chosen, *known], now)
            }
            replaced = _replaced(lineage, new)
            stored = {source: example for source, example in stored.items() if source not in replaced}
            planned = _plan(local, course, olds, stored | {entry.record.id: example for example, entry in new.items()})
            stale = {old.id for old in olds if outdated(lineage, old, now) or replaced.keys() & lineage.sources(old.id)}
            same = {old.id: taught_examples(lineage, old.id) for old in olds if course.shared}
        drafts, steps = writer.draft(list(new.values())), 0
        for build in planned:
            old = build.old
            if not build.taught or (old and old.info == build.info and same.get(old.id) == build.taught):
                continue
            # Going on from weights that hold a stale value would keep it, with no lineage left to say so.
            start = old if old and build.info["mode"] == "sbu" and old.id not in stale else None
            examples = list(build.taught.values())
            build.files, taken = builds.build(
                user_id, build.info, examples, sources=list(stored), began=began, progress=engine.progress, start=start
            )
            steps += taken

        def commit(view: View) -> Lesson:
            # The new pairs were nowhere that a forget could see, so any forget at all overtakes the build.
            if log.forgets_since(store, began, user_id):
                raise ForgottenError("A forget landed during training, so the adapter was discarded. Teach again.")
            for draft in drafts:
                writer.admit(view, draft)
            clause_of = {draft.entry.record.id: draft.clauses[0].id for draft in drafts}
            for old_pair, new_pair in replaced.items():
                if old_pair in view.lineage:
                    retire(
                        view, view.lineage.clauses[old_pair], view.lineage.clauses[clause_of[new_pair]], Cause.CALLER
                    )
            ids, sources = [], []
            for build in planned:
                cited = writer.resolve(view, [clause_of.get(node, node) for node in build.taught])
                ids += _put_in_place(store, view, build, cited)
                sources += cited
            log.append(
                store, "teach", {"users": [store.keys.user_tag(user_id)], "adapters": ids, "examples": len(sources)}
            )
            return Lesson(ids[0], planned[0].info["mode"], tuple(sources), steps, tuple(ids) if course.shared else ())

        try:
            return engine.write(user_id, commit)
        finally:
            store.sweep()


def _present(lineage: Lineage, local: "LocalModel", course: Course) -> list[Artifact]:
    """The adapters that this teaching replaces."""
    if course.shared:
        olds = [shard for shard in lineage.of_kind("shard") if shard.info["weights"] == local.weights]
    else:
        olds = list(filter(None, [adapter_for(lineage, local.weights, edits=course.mode == "edit")]))
    if any(old.info["taints"] for old in olds):
        raise InputError("This user's adapter is waiting to be cleaned. Run `olvido resume` first.")
    return olds


def _sort_pairs(
    writer: Writer, view: View, pairs: Sequence[tuple[Example, tuple[str, ...]]]
) -> tuple[list[str], dict[Example, Entry]]:
    """The ids of the pairs that are stored already, and entries for the rest."""
    lineage, now = view.lineage, inputs.now()
    stored = {example_at(lineage, source): source for source in teachable(lineage, _everything(lineage), now)}
    known: list[str] = []
    new: dict[Example, Entry] = {}
    for number, (pair, cited) in enumerate(pairs, 1):
        text = pair.as_text()
        example = example_of("example", text)
        if example in stored:
            known.append(stored[example])
        elif writer.guard.blocks(view, text):
            raise ForgottenError(f"Pair {number} restates something that was forgotten. Nothing was taught.")
        else:
            new[example] = Entry(RecordRow(new_id(), "example", now), text, tuple(writer.resolve(view, cited)))
    return known, new


def _replaced(lineage: Lineage, new: Mapping[Example, Entry]) -> dict[str, str]:
    """A new answer to a question supersedes the one taught before: the old pair's clause, and the new one's record."""
    asked = {example.question: entry.record.id for example, entry in new.items()}
    pairs = teachable(lineage, (row.id for row in lineage.records.values() if row.kind == "example"), inputs.now())
    return {pair: asked[question] for pair in pairs if (question := example_at(lineage, pair).question) in asked}


def _plan(local: "LocalModel", course: Course, olds: list[Artifact], taught: dict[str, Example]) -> list[_Build]:
    if not taught:
        raise InputError("There is nothing to teach: this user has no current facts, and no pairs were given.")
    first = olds[0] if olds else None
    tuning = course.tuning or (Tuning(**first.info["tuning"]) if first else Tuning())
    if not course.shared:
        return [_Build(first, _info(local, first, course.mode, tuning), taught)]
    groups: dict[int, dict[str, Example]] = {old.info["shard"]: {} for old in olds}
    for node, example in taught.items():
        groups.setdefault(shard_of(course.user_id, example, tuning.shards), {})[node] = example
    old_of = {old.info["shard"]: old for old in olds}
    return [
        _Build(old_of.get(number), _info(local, old_of.get(number), "exact", tuning) | {"shard": number}, group)
        for number, group in sorted(groups.items())
    ]


def _info(local: "LocalModel", old: Artifact | None, mode: str | None, tuning: Tuning) -> dict[str, Any]:
    new: dict[str, Any] = {
        "line": new_id(),
        "model": local.name,
        "weights": local.weights,
        "taints": [],
        "outcomes": {},
    }
    info: dict[str, Any] = (old.info if old else new | {"mode": "exact"}) | {"tuning": asdict(tuning)}
    info["mode"] = mode or info["mode"]
    if old and info["mode"] == "sbu" and any(info["tuning"][n] != old.info["tuning"][n] for n in ("rank", "layers")):
        raise InputError('In mode "sbu" an adapter keeps its rank and layers. Use mode "exact" to build it afresh.')
    return info


def _put_in_place(store: Store, view: View, build: _Build, sources: list[str]) -> list[str]:
    """The id of the adapter that stands afterwards, if one does."""
    if build.files is not None:
        change = install(store, view.lineage, build.files, build.info, sources, build.old)
        view.apply(change)
        return [change.artifacts[0].id]
    assert build.old is not None, "an adapter with no files was there before"
    if not sources:
        view.apply(Change(removed=[build.old.id]))
    return [build.old.id] if sources else []


def _everything(lineage: Lineage) -> list[str]:
    """What is taught when nothing is named: facts and earlier pairs, and never replies."""
    return [row.id for row in lineage.records.values() if row.kind in ("fact", "example")]
