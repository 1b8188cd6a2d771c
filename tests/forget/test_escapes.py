"""Matching and the scan see through JSON, URL and HTML escapes."""

import html
import json
from urllib.parse import quote, urlencode

import pytest
from helpers import everything
from langgraph.graph import START, MessagesState, StateGraph

from olvido.integrations.langgraph import OlvidoSaver
from olvido.language.terms import terms
from olvido.lineage.postings import Postings

NAME = "Søren Ødegård"
ESCAPED = [
    (json.dumps({"patient": NAME}), NAME),
    (json.dumps({"result": json.dumps({"patient": NAME})}), NAME),
    (json.dumps({"notes": "seen today\nsarcoidosis confirmed"}), "sarcoidosis"),
    (f"GET https://example.com/p?{urlencode({'who': NAME})}", NAME),
    (f"saved to /files/{quote('Zoë Müller')}/scan", "Zoë Müller"),
    ("<td>S&oslash;ren &Oslash;deg&aring;rd</td>", NAME),
    (f"<b>{html.escape('Siobhan O’Neil').encode('ascii', 'xmlcharrefreplace').decode()}</b>", "Siobhan O’Neil"),
    (r"opened C:\Users\nadezhda\tax", "nadezhda"),
]


@pytest.mark.parametrize("match", ["meaning", "literal"])
@pytest.mark.parametrize(("stored", "about"), ESCAPED)
def test_in_a_tool_message(memory, stored, about, match):
    memory.add([{"role": "tool", "content": stored}, {"role": "user", "content": "I sail."}], user_id="ana")
    assert memory.scan(about).found
    assert memory.forget(user_id="ana", about=about, match=match, scan=False).matched == 1
    assert (set(everything(memory).split("\n")), memory.scan(about).found) == ({"I sail."}, False)


@pytest.mark.parametrize(("stored", "about"), ESCAPED[:4])
def test_in_a_thread_and_in_metadata(fast, stored, about):
    steps = StateGraph(MessagesState).add_node("tool", lambda state: {"messages": [("ai", stored)]})
    graph = steps.add_edge(START, "tool").compile(checkpointer=OlvidoSaver(fast))
    graph.invoke(
        {"messages": [("user", "Look it up.")]}, config := {"configurable": {"thread_id": "1", "user_id": "ana"}}
    )
    [record] = fast.add("I sail.", user_id="ana", metadata={"raw": stored, "n": 1})
    assert fast.scan(about).found
    fast.forget(user_id="ana", about=about, match="literal", scan=False)
    assert [message.content for message in graph.get_state(config).values["messages"]] == ["Look it up.", "[erased]"]
    assert (fast.get(record.id).metadata, fast.scan(about).found) == ({"n": 1}, False)


def test_a_large_index_sees_through_them_too():
    (postings := Postings()).add(0, [*["nothing to see"] * 40, ESCAPED[2][0]])
    assert postings.with_all(terms("sarcoidosis")) == [40]
