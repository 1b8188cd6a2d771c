"""Tuning a user's adapter on stored records and question-answer pairs, and recording which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from olvido import inputs
from olvido.errors import ForgottenError, InputError
from olvido.forgetting.weights_place import weights_lock
from olvido.memory import Memory
from olvido.proof import log
from olvido.recall.rank import chain
from olvido.recall.views import View
from olvido.records import Record, new_id
from olvido.store.lineage import Lineage
from olvido.store.rows import Artifact, RecordRow
from olvido.verbs import source_ids
from olvido.weights.adapters import adapter_for, example_at, install, outdated
from olvido.weights.examples import Example, example_of
from olvido.weights.settings import Tuning
from olvido.writing import Entry, Writer

if TYPE_CHECKING:
    from olvido.models.local import LocalModel

MODES = ("exact", "sbu")
Pair: TypeAlias = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Lesson:
    """The adapter that `teach` built. `sources` are the ids of all that it has been taught."""

    adapter_id: str
    mode: str
    sources: tuple[str, ...]
    steps: int


def read_pair(pair: Pair, what: str) -> tuple[Example, tuple[str, ...]]:
    """`(question, answer)`, `(question, answer, sources)`, or a mapping with those names."""
    if isinstance(pair, Mapping):
        pair = (pair.get("question"), pair.get("answer"), pair.get("sources"))
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) not in (2, 3):
        raise InputError(f"{what} must be a question and an answer.")
    example = Example(inputs.text(pair[0], f"The question of {what}"), inputs.text(pair[1], f"The answer of {what}"))
    return example, source_ids(pair[2]) if len(pair) == 3 and pair[2] else ()


@dataclass(frozen=True, slots=True, repr=False)
class _Syllabus:
    """What a build is to be taught: nodes that are stored already, and pairs that will be stored with it."""

    sources: list[str]
    new_pairs: list[Entry]
    examples: list[Example]
    drops_stale: bool


def _syllabus(
    writer: Writer,
    view: View,
    old: Artifact | None,
    chosen: Sequence[str],
    pairs: Sequence[tuple[Example, tuple[str, ...]]],
) -> _Syllabus:
    lineage = view.lineage
    stale = outdated(lineage, old, inputs.now()) if old else []
    updates = [clause.id for clause in chain(view, stale) if clause.until is None]
    sources = _teachable(lineage, [*(lineage.sources(old.id) if old else ()), *updates, *writer.resolve(view, chosen)])
    stored = {example_at(lineage, source): source for source in _teachable(lineage, _everything(lineage))}
    new: dict[Example, Entry] = {}
    for number, (pair, cited) in enumerate(pairs, 1):
        text = pair.as_text()
        example = example_of("example", text)
        if example in stored:
            sources.append(stored[example])
        elif writer.guard.blocks(view, text):
            raise ForgottenError(f"Pair {number} restates something that was forgotten. Nothing was taught.")
        else:
            row = RecordRow(new_id(), "example", inputs.now())
            new[example] = Entry(row, text, tuple(writer.resolve(view, cited)))
    examples = [*(example_at(lineage, source) for source in sources), *new]
    if not examples:
        raise InputError("There is nothing to teach: this user has no current facts, and no pairs were given.")
    return _Syllabus(sources, list(new.values()), examples, bool(stale))


def teach(
    memory: Memory,
    local: "LocalModel",
    user_id: str,
    records: Iterable[str | Record] | None,
    pairs: Iterable[Pair] | None,
    mode: str | None,
    tuning: Tuning | None,
) -> Lesson:
    from olvido.weights import training

    if mode not in (None, *MODES):
        raise InputError(f"mode must be one of: {', '.join(MODES)}.")
    given = [read_pair(pair, f"pair {number}") for number, pair in enumerate(pairs or (), 1)]
    named = () if records is None else source_ids(records)
    store, writer = memory._store, memory._writer
    with store.claim(weights_lock(memory._views, user_id), wait=True):
        with memory._reading(user_id) as view:
            old, began = adapter_for(view.lineage, local.weights), log.position(store)
            info = _info(local, old, mode, tuning)
            chosen = named if named or pairs is not None else _everything(view.lineage)
            syllabus = _syllabus(writer, view, old, chosen, given)
        drafts = writer.draft(syllabus.new_pairs)
        # Going on from weights that hold a stale value would keep it, with no lineage left to say so.
        start = store.adapter_folder(old.id) if old and info["mode"] == "sbu" and not syllabus.drops_stale else None
        with training.training(local, Tuning(**info["tuning"]), start) as trainee:
            steps = training.teach(trainee, syllabus.examples, memory.progress)
            files = trainee.files()

        def commit(view: View) -> Lesson:
            # The new pairs were nowhere that a forget could see, so any forget at all overtakes the build.
            if log.forgets_since(store, began, user_id):
                raise ForgottenError("A forget landed during training, so the adapter was discarded. Teach again.")
            for draft in drafts:
                writer.admit(view, draft)
            cited = [*syllabus.sources, *(draft.clauses[0].id for draft in drafts)]
            taught = tuple(dict.fromkeys(writer.resolve(view, cited)))
            change = install(store, view.lineage, files, info, taught, old)
            view.apply(change)
            lesson = Lesson(change.artifacts[0].id, info["mode"], taught, steps)
            facts = {"users": [store.keys.user_tag(user_id)], "adapter": lesson.adapter_id, "examples": len(taught)}
            log.append(store, "teach", facts)
            return lesson

        try:
            return memory._write(user_id, commit)
        finally:
            store.sweep()


def _info(local: "LocalModel", old: Artifact | None, mode: str | None, tuning: Tuning | None) -> dict[str, Any]:
    if old is None:
        base: dict[str, Any] = {
            "line": new_id(),
            "model": local.name,
            "weights": local.weights,
            "taints": [],
            "outcomes": {},
        }
        return base | {"mode": mode or "exact", "tuning": asdict(tuning or Tuning())}
    if old.info["taints"]:
        raise InputError("This user's adapter is waiting to be cleaned. Run `olvido resume` first.")
    info: dict[str, Any] = old.info | {
        "mode": mode or old.info["mode"],
        "tuning": asdict(tuning) if tuning else old.info["tuning"],
    }
    if info["mode"] == "sbu" and any(info["tuning"][n] != old.info["tuning"][n] for n in ("rank", "layers")):
        raise InputError('In mode "sbu" an adapter keeps its rank and layers. Use mode "exact" to build it afresh.')
    return info


def _everything(lineage: Lineage) -> list[str]:
    """What is taught when nothing is named: facts and earlier pairs, and never replies."""
    return [row.id for row in lineage.records.values() if row.kind in ("fact", "example")]


def _teachable(lineage: Lineage, nodes: Iterable[str]) -> list[str]:
    """Clause by clause, so that forgetting one claim of a message unlearns only that claim."""
    now = inputs.now()
    clauses = (clause for node in nodes for clause in lineage.wording(node) if clause.until is None)
    current = (clause for clause in clauses if not lineage.has_expired(clause.id, now))
    return list(dict.fromkeys(lineage.fact_of(clause.id) or clause.id for clause in current))
