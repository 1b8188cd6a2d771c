from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from olvido.integrations.langgraph import CachedChatModel
from olvido.models.local import LocalModel


def test_the_cache_follows_time_travel_and_a_forget_wipes_it(tiny, fast):
    local = LocalModel(tiny, max_new_tokens=5)
    model = CachedChatModel(local)
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph = graph.add_edge(START, "model").compile(InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": "My job is florist."}, thread)
    checkpoint = graph.get_state(thread).config
    graph.invoke({"messages": "My diagnosis is lupus."}, thread)
    cache = model.prefix_cache("t")
    reused = cache.reused
    assert "lupus" in local.tokenizer.decode(cache.tokens)
    *history, answer = graph.invoke({"messages": "Where do I live?"}, checkpoint)["messages"]
    assert "lupus" not in local.tokenizer.decode(cache.tokens)
    assert cache.reused > reused
    assert answer.content == CachedChatModel(local).invoke(history).content
    fast.register(model.as_place())
    assert fast.forget(user_id="ana", everything=True).places["chat_model"].status == "erased"
    assert cache.tokens == ()
