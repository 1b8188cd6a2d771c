"""The agent's verbs, to be awaited."""

from typing import Any

from olvido.agent.loop import Agent
from olvido.memory import Memory
from olvido.memory.asynchronous import AsyncMemory, Threaded, threaded


class AsyncAgent(Threaded[Agent]):
    """As `Agent`, with calls to be awaited. `memory` may also be an `AsyncMemory`.

    Attributes:
        sync: The ordinary `Agent`.
    """

    def __init__(self, memory: AsyncMemory | Memory, model: Any, **options: Any) -> None:
        self.sync = Agent(memory.sync if isinstance(memory, AsyncMemory) else memory, model, **options)

    chat = threaded(Agent.chat)
    teach = threaded(Agent.teach)
    notes = threaded(Agent.notes)
    forget = threaded(Agent.forget)
    rewind = threaded(Agent.rewind)
    edit = threaded(Agent.edit)
    regenerate = threaded(Agent.regenerate)
