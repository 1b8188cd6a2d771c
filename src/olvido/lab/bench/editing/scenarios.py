"""Scenario QA: agents act on items. Edits write the edges of the graph that results, and a question needs several."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from olvido.errors import InputError
from olvido.lab.bench import names
from olvido.lab.bench.editing.cases import OVERWRITTEN, Case
from olvido.weights.editing.edits import Edit

SUBGRAPH_NODES = 20
MAX_OVERLAP = 0.2
_VALUES = {
    "item": "kettle lamp violin ladder clock compass helmet basket mirror camera saddle anchor drum teapot".split(),
    "place": "attic barn cellar garage kitchen office shed porch library stable".split(),
    "trade": "baker miner pilot nurse judge tailor farmer sailor doctor painter".split(),
}
# No setting of any editor was chosen on these wordings, or on a scenario.
_EDGES = {
    "receiver": "Who got a present from {}?",
    "item": "Which object did {} give away?",
    "place": "In which room does {} store things?",
    "trade": "What is the trade of {}?",
}
# The edges that a question follows from its agent, its wording, and a rewording.
_QUESTIONS = {
    "place": (
        ("receiver", "place"),
        "In which room are things stored by the person who got a present from {}?",
        "Where does the one whom {} gave a gift keep things?",
    ),
    "trade": (
        ("receiver", "trade"),
        "What is the trade of the person who got a present from {}?",
        "What work is done by the one whom {} gave a gift?",
    ),
    "passed": (
        ("receiver", "item"),
        "Which object was given away by the person who got a present from {}?",
        "What thing was donated by the one whom {} gave a gift?",
    ),
    "onward": (
        ("receiver", "receiver", "trade"),
        "{} gave someone a present, who gave a present to a third person. What is the trade of that third person?",
        "What work is done by whoever had a gift from the one whom {} gave a gift?",
    ),
}

Edge = tuple[str, str]
"""An agent and a relation."""


@dataclass(slots=True, repr=False)
class World:
    """Each agent has a trade and a room for storing things, and gives one item to a neighbour."""

    trade: dict[str, str] = field(default_factory=dict)
    item: dict[str, str] = field(default_factory=dict)
    receiver: dict[str, str] = field(default_factory=dict)
    place: dict[str, str] = field(default_factory=dict)

    def value(self, edge: Edge) -> str:
        return str(getattr(self, edge[1])[edge[0]])

    def path(self, agent: str, kind: str) -> list[Edge]:
        """The edges that a question follows."""
        first, *further = _QUESTIONS[kind][0]
        edges = [(agent, first)]
        for relation in further:
            edges.append((self.value(edges[-1]), relation))
        return edges

    def answer(self, agent: str, kind: str) -> str:
        return self.value(self.path(agent, kind)[-1])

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
        world.receiver[agent] = agents[(number + generator.randint(1, 2)) % len(agents)]
        for relation, values in _VALUES.items():
            getattr(world, relation)[agent] = generator.choice(values)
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
    """Each case is a question with four options, and the edges that it needs. Its answer is never written.

    Now and then an agent takes another room, which changes the answer to an earlier question.
    """
    if count > names.CAPACITY // 8:
        raise InputError(f"Scenario QA has names for {names.CAPACITY // 8:,} edits.")
    generator = random.Random(seed)
    agents = list(itertools.islice(names.people(generator), 4 * count + 40))
    world = simulate(agents, generator)
    # The gifts of the last two members lead out of the subgraph, so nothing is asked of them.
    askable = iter(dict.fromkeys(agent for members in subgraphs(world, generator) for agent in members[:-2]))
    about_rooms: dict[str, list[str]] = {}
    cases = []
    old: tuple[str, ...]
    for _ in range(count):
        # A move that changed two answers would spoil one of them unseen.
        askers = Counter(world.receiver[agent] for agent in about_rooms)
        movable = [agent for agent in about_rooms if askers[world.receiver[agent]] == 1]
        if movable and generator.random() < OVERWRITTEN:
            agent, kind = generator.choice(movable), "place"
            options, old = about_rooms[agent], (world.answer(agent, kind),)
            world.place[world.receiver[agent]] = generator.choice([option for option in options if option not in old])
        else:
            agent, kind, old = next(askable), generator.choice(list(_QUESTIONS)), ()
            right = world.answer(agent, kind)
            others = generator.sample([value for value in _VALUES[_QUESTIONS[kind][0][-1]] if value != right], 3)
            options = generator.sample([right, *others], 4)
            about_rooms |= {agent: options} if kind == "place" else {}
        path, (_, wording, rewording) = world.path(agent, kind), _QUESTIONS[kind]
        edges = tuple(Edit(_EDGES[edge[1]].format(edge[0]), world.value(edge), edge[0]) for edge in path)
        neighbours = (
            _EDGES[generator.choice(list(_VALUES))].format(agent),
            _EDGES["receiver"].format(names.similar(agent, set(agents), generator)),
        )
        question = Edit(f"{wording.format(agent)} Options: {', '.join(options)}.", world.answer(agent, kind), agent)
        reworded = f"{rewording.format(agent)} Options: {', '.join(generator.sample(options, 4))}."
        cases.append(Case(question, (reworded,), neighbours, old, tuple(options), edges))
    return cases
