"""A transaction over an agent's transcript, memory and KV cache together."""

from typing import TYPE_CHECKING

from olvido.agent.caches import Conversation
from olvido.branch import Branch

if TYPE_CHECKING:
    from olvido.agent.loop import Agent


class AgentBranch(Branch):
    """A `Branch` that can also chat. Whatever it rolls back is zeroed in the cache at once."""

    def __init__(self, agent: "Agent", user_id: str, session_id: str | None) -> None:
        memory = agent.memory
        super().__init__(memory._views, memory._writer, user_id, memory._write)
        self._agent = agent
        self._conversation: Conversation = (user_id, session_id)
        self._chatted = False

    def chat(self, message: str) -> str:
        """`Agent.chat`, in the session that the transaction was opened for."""
        self._chatted = True
        return self._agent._chat(self, message, self._conversation)

    def _rolled_back(self) -> None:
        if self._chatted:
            self._agent._roll_back(self, self._conversation)

    def _committed(self) -> None:
        if self._chatted:
            # The cache has attended to records that only now exist to be cited.
            self._agent._settle(self._agent.memory, self._conversation)
