"""Scenario QA: agents act on items, and four-option questions follow several edges of the graph that results."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from olvido.errors import InputError
from olvido.lab.bench import names
from olvido.lab.bench.editing.cases import OVERWRITTEN, Case
from olvido.weights.editing.edits import Edit

SUBGRAPH_NODES = 20
MAX_OVERLAP = 0.2
_ITEMS = "kettle lamp violin ladder clock compass helmet basket mirror camera saddle anchor drum teapot".split()
_PLACES = "attic barn cellar garage kitchen office shed porch library stable".split()
_TRADES = "baker miner pilot nurse judge tailor farmer sailor doctor painter".split()

# What each question's edges lead to, and its wordings: the prompt, two variants, and a rewording.
_QUESTIONS = {
    "place": (
        _PLACES,
        "Where is the {item} that {agent} gave away kept?",
        "In which place is the {item} that {agent} handed over?",
        "Where was the {item} stored after {agent} gave it?",
        "At what location did the {item} from {agent} get put?",
    ),
    "trade": (
        _TRADES,
        "What is the job of the person {agent} gave the {item} to?",
        "Which trade has whoever got the {item} from {agent}?",
        "What work does the receiver of {agent}'s {item} do?",
        "Name the occupation of the one who was handed the {item} by {agent}.",
    ),
    "passed": (
        _ITEMS,
        "What gift came from the person {agent} gave the {item} to?",
        "Which object was given away by whoever got the {item} from {agent}?",
        "What present did the receiver of {agent}'s {item} make?",
        "Name the thing donated by the one who was handed the {item} by {agent}.",
    ),
}


@dataclass(slots=True, repr=False)
class World:
    """Each agent gives one item to a neighbour, who keeps it somewhere. An item is named by its giver."""

    trade: dict[str, str] = field(default_factory=dict)
    item: dict[str, str] = field(default_factory=dict)
    receiver: dict[str, str] = field(default_factory=dict)
    place: dict[str, str] = field(default_factory=dict)

    def answer(self, agent: str, kind: str) -> str:
        """Two or three edges: the agent to the item, the item to who holds it, and on from there."""
        holder = self.receiver[agent]
        return {"place": self.place[agent], "trade": self.trade[holder], "passed": self.item[holder]}[kind]

    def subgraph(self, agent: str) -> tuple[list[str], set[str]]:
        """The agents along the gifts from this one, and their nodes, until there are enough."""
        members: list[str] = []
        while agent not in members and 2 * len(members) < SUBGRAPH_NODES:
            members.append(agent)
            agent = self.receiver[agent]
        return members, {node for member in members for node in (member, f"item of {member}")}


def simulate(agents: list[str], generator: random.Random) -> World:
    world = World()
    for number, agent in enumerate(agents):
        world.trade[agent], world.item[agent] = generator.choice(_TRADES), generator.choice(_ITEMS)
        world.receiver[agent] = agents[(number + generator.randint(1, 2)) % len(agents)]
        world.place[agent] = generator.choice(_PLACES)
    return world


def subgraphs(world: World, generator: random.Random) -> Iterator[list[str]]:
    """No two share more than a fifth of their nodes."""
    taken: list[set[str]] = []
    for agent in generator.sample(list(world.trade), len(world.trade)):
        members, nodes = world.subgraph(agent)
        if all(len(nodes & other) <= MAX_OVERLAP * len(nodes) for other in taken):
            taken.append(nodes)
            yield members


def scenario_qa(count: int, seed: int) -> list[Case]:
    """An edit writes a question's answer, and not the edges behind it. A later move of the item overwrites one."""
    if count > names.CAPACITY // 8:
        raise InputError(f"Scenario QA has names for {names.CAPACITY // 8:,} edits.")
    generator = random.Random(seed)
    agents = list(itertools.islice(names.people(generator), 4 * count + 40))
    world = simulate(agents, generator)
    # The last member's gift leaves the subgraph, so nothing is asked of them.
    askable = iter(dict.fromkeys(agent for members in subgraphs(world, generator) for agent in members[:-1]))
    movable: dict[str, list[str]] = {}
    cases = []

    def options_for(agent: str, kind: str) -> list[str]:
        answer = world.answer(agent, kind)
        return generator.sample([answer, *generator.sample([v for v in _QUESTIONS[kind][0] if v != answer], 3)], 4)

    def ask(wording: int, kind: str, agent: str, item: str, options: list[str]) -> str:
        return f"{str(_QUESTIONS[kind][wording]).format(agent=agent, item=item)} Options: {', '.join(options)}."

    old: tuple[str, ...]
    for _ in range(count):
        if movable and generator.random() < OVERWRITTEN:
            agent, kind = generator.choice(list(movable)), "place"
            options, old = movable[agent], (world.place[agent],)
            world.place[agent] = generator.choice([option for option in options if option not in old])
        else:
            agent, kind = next(askable), generator.choice(list(_QUESTIONS))
            options, old = options_for(agent, kind), ()
            movable |= {agent: options} if kind == "place" else {}
        item, other = world.item[agent], generator.choice([name for name in _QUESTIONS if name != kind])
        asked = [ask(i, kind, agent, item, options if i == 1 else generator.sample(options, 4)) for i in range(1, 5)]
        neighbours = (
            ask(1, other, agent, item, options_for(agent, other)),
            ask(1, kind, names.similar(agent, set(agents), generator), item, options),
        )
        edit = Edit(asked[0], world.answer(agent, kind), agent, tuple(asked[1:3]))
        cases.append(Case(edit, (asked[3],), neighbours, old, tuple(options)))
    return cases
