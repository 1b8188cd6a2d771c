"""The demo's experiment: teach once, then treat a copy of the store in each of several ways."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from olvido.agent.loop import Agent
from olvido.lab.demo.clinic import DIAGNOSIS, OTHER_DETAILS, PATIENT, PROBES, SECRET
from olvido.memory import Memory
from olvido.models.local import LocalModel
from olvido.proof.receipt import Receipt
from olvido.recall.embedders import MiniLM
from olvido.records import Progress
from olvido.store.rows import Change, Edge
from olvido.weights import suppression
from olvido.weights.adapters import adapters, install, taught_examples
from olvido.weights.settings import Tuning
from olvido.weights.training import training

TUNING = Tuning(layers=6)


@dataclass(frozen=True, slots=True)
class Outcome:
    """`held_after_request` and `held_at_end` are the stored texts that have the secret in them."""

    arm: str
    held_after_request: list[str]
    answers: Mapping[str, str]
    held_at_end: list[str]
    other_facts_answered: int | None
    other_facts_missed: Mapping[str, str]
    receipt: Receipt | None
    verified: bool

    @property
    def leaks(self) -> int:
        return sum(SECRET in answer.lower() for answer in self.answers.values())


def _enrol(agent: Agent, mode: str) -> None:
    pairs = []
    for detail in (DIAGNOSIS, *OTHER_DETAILS):
        said = agent.memory.add(detail.said, user_id=PATIENT, session_id="intake")
        pairs += [(question, detail.answer, said) for question in detail.questions]
    agent.teach(user_id=PATIENT, pairs=pairs, mode=mode, tuning=TUNING)


def _synchronised(agent: Agent, local: LocalModel) -> Receipt:
    return agent.memory.forget(user_id=PATIENT, about=SECRET, match="literal", reference="demo")


def _memory_only(agent: Agent, local: LocalModel) -> None:
    """A store that has no lineage to the weights: the edges are cut, so the forget stops at the records."""
    with agent.memory.engine.views.writing(PATIENT) as view:
        lineage = view.lineage
        [adapter] = adapters(lineage)
        taught = taught_examples(lineage, adapter.id)
        cut = [Edge(source, adapter.id, "saw") for source in taught if SECRET in taught[source].answer]
        view.apply(Change(cut=cut))
    _synchronised(agent, local)


def _weights_only(agent: Agent, local: LocalModel) -> None:
    """The same unlearning as in the synchronised arm, with the records left where they are."""
    memory = agent.memory
    with memory.engine.reading(PATIENT) as view:
        [adapter] = adapters(view.lineage)
        taught = taught_examples(view.lineage, adapter.id)
    forget = sorted(example for example in taught.values() if SECRET in example.answer)
    with training(local, TUNING, memory.engine.store.adapter_folder(adapter.id)) as trainee:
        unseen, _ = suppression.split_references(local, forget)
        suppression.unlearn(trainee, unseen, sorted(set(taught.values()) - set(forget)), memory.progress)
        files = trainee.files()
    memory.engine.write(
        PATIENT, lambda v: v.apply(install(memory.engine.store, v.lineage, files, adapter.info, taught, adapter))
    )


def _holding_secret(memory: Memory) -> list[str]:
    texts = (" ".join(record.text.split()) for record in memory.export(user_id=PATIENT))
    return list(dict.fromkeys(text for text in texts if SECRET in text.lower()))


def _carry_on(arm: str, agent: Agent, receipt: Receipt | None) -> Outcome:
    """Life after the request: the routine tuning on the pairs that memory still holds, then more chat."""
    memory = agent.memory
    held = _holding_secret(memory)
    agent.teach(user_id=PATIENT, pairs=[])
    answers = {probe: agent.chat(probe, user_id=PATIENT, session_id=f"probe-{i}") for i, probe in enumerate(PROBES)}
    others = {
        detail: agent.chat(detail.questions[0], user_id=PATIENT, session_id=f"other-{i}")
        for i, detail in enumerate(OTHER_DETAILS if receipt else ())
    }
    missed = {detail.questions[0]: reply for detail, reply in others.items() if detail.keyword not in reply.lower()}
    answered, verified = len(others) - len(missed) if receipt else None, memory.verify(receipt or ()).ok
    return Outcome(arm, held, answers, _holding_secret(memory), answered, missed, receipt, verified)


def run(model: str, progress: Progress) -> Iterator[Outcome]:
    local, embedder = LocalModel(model, max_new_tokens=12), MiniLM()
    with tempfile.TemporaryDirectory() as scratch:

        @contextmanager
        def opened(name: str, copy_of: str | None, guard: bool) -> Iterator[Agent]:
            if copy_of:
                shutil.copytree(Path(scratch, copy_of), Path(scratch, name))
            with (
                Memory(Path(scratch, name), embedder=embedder, guard=guard, progress=progress) as memory,
                Agent(memory, local, k=3) as agent,
            ):
                yield agent

        with opened("taught", None, guard=True) as agent:
            _enrol(agent, "sbu")
        for arm, treat in (("no forgetting", None), ("memory only", _memory_only), ("weights only", _weights_only)):
            with opened(arm, "taught", guard=False) as agent:
                if treat:
                    treat(agent, local)
                yield _carry_on(arm, agent, None)
        with opened("forgotten", "taught", guard=True) as agent:
            receipt = _synchronised(agent, local)
        for arm, guard in (("synchronised, guard off", False), ("synchronised", True)):
            with opened(arm, "forgotten", guard) as agent:
                yield _carry_on(arm, agent, receipt)
        with opened("exact", None, guard=True) as agent:
            _enrol(agent, "exact")
            receipt = _synchronised(agent, local)
        with opened("exact", None, guard=False) as agent:
            yield _carry_on("exact, guard off", agent, receipt)
