"""A transaction over an agent's transcript, memory and KV cache together."""

from collections.abc import Callable
from typing import NamedTuple

from olvido.agent.caches import Conversation
from olvido.memory.branch import Branch
from olvido.memory.engine import Engine
from olvido.memory.verbs import Verbs


class Hooks(NamedTuple):
    """What the agent does for its branch. Once the branch has ended, they read the memory in its place."""

    chat: Callable[[Verbs, str, Conversation], str]
    roll_back: Callable[[Verbs, Conversation], None]
    settle: Callable[[Verbs, Conversation], None]


class AgentBranch(Branch):
    """A `Branch` that can also chat. Whatever it rolls back is zeroed in the cache at once."""

    def __init__(self, engine: Engine, conversation: Conversation, hooks: Hooks) -> None:
        super().__init__(engine, conversation[0])
        self._conversation, self._hooks, self._chatted = conversation, hooks, False

    def chat(self, message: str) -> str:
        """As `Agent.chat`, in the session that the transaction was opened for."""
        self._chatted = True
        return self._hooks.chat(self, message, self._conversation)

    def _rolled_back(self) -> None:
        if self._chatted:
            self._hooks.roll_back(self, self._conversation)

    def _committed(self) -> None:
        if self._chatted:
            # The cache has attended to records that only now exist to be cited.
            self._hooks.settle(self, self._conversation)
