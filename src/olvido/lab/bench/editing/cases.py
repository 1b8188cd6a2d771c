"""The streams of edits: concept QA, CounterFact, and a user's own."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from olvido import inputs
from olvido.errors import InputError
from olvido.lab.bench import names
from olvido.lab.bench.editing.attributes import REPORTED, Attribute
from olvido.memory.files.formats.pairs import named_fields
from olvido.memory.files.formats.rows import located
from olvido.weights.editing.edits import Edit

OVERWRITTEN = 0.1
"""The share of a generated stream that gives an earlier edit a new value."""


@dataclass(frozen=True, slots=True, repr=False)
class Case:
    """An edit and how it is tested. No editor sees the rewordings, the neighbours or the other values.

    `neighbours` are prompts whose answers must not change. `old` are the values that the edit replaces.
    With `edges`, those are written and `edit` is only asked, since its answer follows from them.
    """

    edit: Edit
    rewordings: tuple[str, ...] = ()
    neighbours: tuple[str, ...] = ()
    old: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()
    edges: tuple[Edit, ...] = ()

    @property
    def written(self) -> tuple[Edit, ...]:
        return self.edges or (self.edit,)


def concept_qa(count: int, seed: int, attributes: Sequence[Attribute] = REPORTED) -> list[Case]:
    """Invented people with one attribute each, whose old and new values are drawn independently.

    The neighbours are another attribute of the same person, and the same attribute of someone with a similar name.
    """
    if count > names.CAPACITY // 4:
        raise InputError(f"Concept QA has names for {names.CAPACITY // 4:,} edits.")
    generator = random.Random(seed)
    unused = names.people(generator)
    people = [next(unused) for _ in range(count)]
    told: dict[str, tuple[Attribute, tuple[str, ...]]] = {}
    cases = []
    for person in people:
        if told and generator.random() < OVERWRITTEN:
            person = generator.choice(list(told))
        fresh = generator.choice(attributes)
        attribute, old = told.get(person, (fresh, (generator.choice(fresh.values),)))
        value = generator.choice([value for value in attribute.values if value != old[-1]])
        told[person] = attribute, (*old, value)
        asked = [wording.format(person) for wording in attribute.wordings]
        other = generator.choice([a for a in attributes if a != attribute])
        neighbours = (
            generator.choice(other.wordings).format(person),
            generator.choice(attribute.wordings).format(names.similar(person, set(people), generator)),
        )
        edit = Edit(asked[0], value, person)
        cases.append(Case(edit, tuple(asked[1:]), neighbours, tuple(v for v in old if v != value), attribute.values))
    return cases


_COLUMNS = {
    "text": ("prompt", "question"),
    "answer": ("answer", "targetnew", "target"),
    "subject": ("subject",),
    "reworded": ("reworded", "rephraseprompt", "paraphrasedquestion"),
    "neighbour": ("neighbour", "neighbor", "localityprompt"),
    "old": ("old", "groundtruth"),
}


def read_cases(path: Path) -> list[Case]:
    """JSON, JSON Lines or CSV with prompt and answer, and perhaps subject, reworded, neighbour and old.

    CounterFact, as EasyEdit flattens it, is such a file.
    """
    cases = []
    for where, fields in named_fields(path, _COLUMNS):
        with located(where):
            prompt = inputs.text(fields.get("text", ""), "prompt", 10_000)
            answer = inputs.text(fields.get("answer", ""), "answer", 10_000)
            subject, reworded, neighbour, old = (
                (inputs.text(fields[name], name, 10_000),) if fields.get(name) else () for name in list(_COLUMNS)[2:]
            )
            if subject and subject[0] not in prompt:
                raise InputError("the subject is not part of the prompt. Spell it as the prompt does.")
        cases.append(Case(Edit(prompt, answer.strip(), "".join(subject)), reworded, neighbour, old))
    return cases
