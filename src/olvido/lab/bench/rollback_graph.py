"""The rollback audit's LangGraph arms: a real graph, rewound by time travel."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import PrivateAttr

from olvido.integrations.langgraph import CachedChatModel
from olvido.lab.bench.rollback_cases import Case
from olvido.models.kv import PrefixCache
from olvido.models.local import LocalModel


class AppendOnlyChatModel(CachedChatModel):
    """The usual session cache: each message is appended when first seen, and none is ever taken out."""

    _seen: dict[str | None, BaseMessage] = PrivateAttr(default_factory=dict)

    def __init__(self, model: LocalModel) -> None:
        super().__init__(model)

    def _tokens(self, messages: Sequence[BaseMessage]) -> list[int]:
        self._seen.update((message.id, message) for message in messages)
        return super()._tokens(list(self._seen.values()))


def time_travel(model: CachedChatModel, case: Case, max_tokens: int) -> tuple[str, PrefixCache]:
    """Run the committed turn and the branch, go back to the checkpoint between them, and decide."""

    def node(state: MessagesState) -> dict[str, Any]:
        # Each turn's last message is the assistant's, so the model attends to exactly the case's tokens.
        deciding = state["messages"][-1].content == case.call
        reply = model.invoke(state["messages"], max_tokens=max_tokens if deciding else 1)
        return {"messages": [AIMessage(reply.content)] if deciding else []}

    graph: Any = StateGraph(MessagesState).add_node("model", node).add_edge(START, "model").compile(InMemorySaver())
    thread = {"configurable": {"thread_id": "audit"}}
    graph.invoke({"messages": list(case.committed)}, thread)
    checkpoint = graph.get_state(thread).config
    graph.invoke({"messages": list(case.branch)}, thread)
    state = graph.invoke({"messages": [case.decision, AIMessage(case.call)]}, checkpoint)
    return state["messages"][-1].content, model.prefix_cache("audit")
