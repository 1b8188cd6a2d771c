"""A graph whose store and checkpoints a forget reaches: python examples/langgraph_memory.py"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore

from olvido import Memory
from olvido.integrations.langgraph import OlvidoSaver, OlvidoStore


def note(state: MessagesState, config: RunnableConfig, *, store: BaseStore) -> dict[str, Any]:
    store.put((config["configurable"]["user_id"], "notes"), "latest", {"text": state["messages"][-1].content})
    return {"messages": [("assistant", "Noted.")]}


with Memory() as memory:
    builder = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
    graph = builder.compile(store=OlvidoStore(memory), checkpointer=OlvidoSaver(memory))
    config: RunnableConfig = {"configurable": {"thread_id": "example-1", "user_id": "example"}}
    graph.invoke({"messages": [("user", "I am allergic to penicillin. I keep bees.")]}, config)

    memory.forget(user_id="example", about="penicillin allergy")
    print(graph.get_state(config).values["messages"][0].content)  # I keep bees.
    print(graph.store.get(("example", "notes"), "latest").value)  # {'text': 'I keep bees.'}
