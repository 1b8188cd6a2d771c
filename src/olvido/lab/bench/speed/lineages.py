"""Lineages of extreme shapes, for showing that a forget takes time in proportion to what it reaches."""

from olvido.memory import Memory

SHAPES = ("deep", "wide", "joined")
"""A chain of summaries; summaries of one message; and one fact that many messages support."""


def build(memory: Memory, user_id: str, shape: str, size: int) -> list[str]:
    """Returns the ids whose forgetting erases `size` + 1 clauses. An unrelated message stays."""
    with memory.transaction(user_id=user_id) as branch:
        branch.add("I keep bees.", infer=False)
        said = [{"role": "user", "content": f"Reading number{n}."} for n in range(size if shape == "joined" else 1)]
        roots = sources = [record.id for record in branch.add(said, infer=False)]
        if shape == "joined":
            branch.derive("Readings.", sources=roots, kind="fact")
        for level in range(0 if shape == "joined" else size):
            made = branch.derive(f"Summary number{level}.", sources=sources)
            sources = [made.id] if shape == "deep" else roots
    return roots
