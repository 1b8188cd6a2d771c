import json

import openai
import pytest
from helpers import on_disk
from served import Upstream, olvido_serve

CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "book", "arguments": '{"note": "allergic to vancorex", "day": 3}'},
}
TOOLS = [{"type": "function", "function": {"name": "book", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    upstream = Upstream()
    with upstream.running() as url, olvido_serve(tmp_path_factory.mktemp("proxy"), "--upstream", url) as server:
        yield server, upstream


@pytest.fixture
def server(stack):
    return stack[0]


@pytest.fixture
def upstream(stack):
    stack[1].__init__()
    return stack[1]


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token, max_retries=0) as client:
        yield client


def user(text):
    return {"role": "user", "content": text}


def ask(client, user_id, messages, stream=False, **options):
    found = client.chat.completions.create(model="m", messages=messages, user=user_id, stream=stream, **options)
    pieces = [chunk.choices[0].delta.content for chunk in found] if stream else [found.choices[0].message.content]
    return {"role": "assistant", "content": "".join(pieces)}


@pytest.mark.parametrize("stream", [False, True])
def test_memory_is_added_and_history_is_stored_once(client, server, upstream, stream):
    name, history = f"ana-{stream}", [{"role": "system", "content": "Be brief."}]
    for number, text in enumerate(("I keep bees.", "Yes.", "Yes.")):
        upstream.answer = lambda _, number=number: f"Reply number {number}."
        history.append(user(text))
        history.append(ask(client, name, history, stream, temperature=0.5))
    assert server.texts(name) == [message["content"] for message in history[1:]]
    assert upstream.requests[-1] == {"model": "m", "messages": history[:-1], "stream": stream, "temperature": 0.5}
    for asker, knows in ((name, True), ("stranger", False)):
        ask(client, asker, [user([{"type": "text", "text": "What do I keep?"}])], stream)
        assert ("I keep bees." in json.dumps(upstream.requests[-1])) == knows


def test_a_retry_after_a_failure_stores_the_message_once(client, server, upstream):
    for status, error, said in (
        (500, openai.InternalServerError, "too long"),
        (400, openai.BadRequestError, "too long"),
    ):
        upstream.answer = lambda _, status=status: status
        with pytest.raises(error, match=said):
            ask(client, "rey", [user("I sail.")])
    assert server.texts("rey") == ["I sail."]
    assert [model.id for model in client.models.list()] == ["m"]
    with pytest.raises(openai.UnprocessableEntityError, match="user"):
        client.chat.completions.create(model="m", messages=[user("Whose?")])


@pytest.mark.parametrize("stream", [False, True])
def test_tool_calls_pass_through(client, upstream, stream):
    upstream.answer = lambda _: {"content": None, "tool_calls": [CALL | {"index": 0}]}
    found = client.chat.completions.create(
        model="m", messages=[user("Book it.")], user="tom", tools=TOOLS, stream=stream
    )
    [call] = (next(iter(list(found))).choices[0].delta if stream else found.choices[0].message).tool_calls
    assert call.function.arguments == CALL["function"]["arguments"]
    assert upstream.requests[-1]["tools"] == TOOLS


def test_erased_text_in_resent_history_reaches_neither_the_model_nor_the_store(client, server, upstream):
    upstream.answer = lambda _: "So you react to vancorex. Anything else?"
    history = [user("I am allergic to vancorex. I keep bees. I am ill.")]
    history += [ask(client, "una", history), {"role": "assistant", "tool_calls": [CALL]}]
    history += [
        {"role": "tool", "tool_call_id": "c1", "content": "Booked. Patient allergic to vancorex."},
        user("Thanks."),
    ]
    ask(client, "una", history)
    assert json.dumps(upstream.requests[-1]).count("vancorex") >= 4
    assert on_disk(server.folder, "vancorex")
    for about in ("allergic to vancorex", "I am ill"):
        server.receipt(server("forget", user_id="una", about=about, match="literal"))
    upstream.answer = lambda _: "You are allergic to vancorex. Bees are fine."
    assert ask(client, "una", [*history, user("And now?")])["content"] == "[withheld] Bees are fine."
    sent = upstream.requests[-1]["messages"]
    assert "vancorex" not in json.dumps(sent)
    assert [message.get("content") for message in sent[:4]] == ["I keep bees.", "Anything else?", None, "Booked."]
    assert json.loads(sent[2]["tool_calls"][0]["function"]["arguments"])["day"] == 3
    assert not on_disk(server.folder, "vancorex")
    ask(client, "una", [*history, user("I am allergic to vancorex.")])
    assert "I am allergic to vancorex." in server.texts("una")


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_overtaken_by_a_forget_is_an_error_and_is_not_stored(client, server, upstream, stream):
    def answer(request):
        server.receipt(server("forget", user_id="ola", everything=True, scan=False))
        return "Something about gout."

    upstream.answer = answer
    with pytest.raises(openai.APIError, match="forgotten"):
        ask(client, "ola", [user("I have gout.")], stream)
    assert server.texts("ola") == []


@pytest.mark.parametrize("selector", [{"everything": True}, {"session_id": "s"}])
def test_history_is_caught_after_a_whole_user_or_session_went(client, server, upstream, selector):
    name, session = f"eli-{len(str(selector))}", {"extra_headers": {"X-Olvido-Session": "s"}}
    upstream.answer = lambda _: "Sorry to hear about the vancorex."
    history = [{"role": "system", "content": "Be brief."}, user("im allergic to vancorex")]
    history += [ask(client, name, history, **session), {"role": "assistant", "tool_calls": [CALL]}]
    history += [{"role": "tool", "tool_call_id": "c1", "content": "Flagged vancorex."}]
    assert server.receipt(server("forget", user_id=name, **selector))["counts"]["word_fingerprints"] == 0
    upstream.answer = lambda _: "Hello."
    raw = client.chat.completions.with_raw_response.create(model="m", messages=[*history, user("Hi.")], user=name)
    sent = json.dumps(upstream.requests[-1])
    assert ("vancorex" in sent, "Be brief." in sent, server.texts(name)) == (False, True, ["Hi.", "Hello."])
    assert int(raw.headers["x-olvido-erased-from-history"]) >= 4


def test_advice_reaches_the_client_and_what_is_withheld_is_marked_and_counted(client, server, upstream):
    ask(client, "ivo", [user("I take insulin.")])
    server.receipt(server("forget", user_id="ivo", about="insulin", match="literal"))
    advice = "Call 999 now. Do not give insulin to someone who is unconscious."
    upstream.answer = lambda _: f"{advice} You take insulin."
    raw = client.chat.completions.with_raw_response.create(model="m", messages=[user("He collapsed!")], user="ivo")
    assert (raw.parse().choices[0].message.content, raw.headers["x-olvido-withheld"]) == (f"{advice} [withheld]", "1")
    assert server.texts("ivo")[-1] == advice


def test_a_request_to_forget_is_named_in_a_header_and_names_are_kept(server, client, upstream):
    history = [user("I was in rehab last year.") | {"name": "Kit"}, {"role": "assistant", "content": "I see."}]
    raw = client.chat.completions.with_raw_response.create(
        model="m", messages=[*history, user("please forget that")], user="kit"
    )
    assert server("transcript", user_id="kit")["items"][0]["name"] == "Kit"
    server.receipt(server("forget", user_id="kit", asked_in=raw.headers["x-olvido-forget-asked-in"]))
    ask(client, "kit", [*history, user("hello")])
    assert "rehab" not in str(server.texts("kit")) and "rehab" not in str(upstream.requests[-1])
    assert "Kit" in str(upstream.requests[0]) and "Kit" not in str(upstream.requests[-1])


def test_a_server_that_carries_requests_out_does_so_before_the_model_is_asked(tmp_path):
    upstream = Upstream()
    with upstream.running() as url, olvido_serve(tmp_path, "--upstream", url, "--forget-requests", "erase") as server:
        said = [user("I was in rehab last year."), {"role": "assistant", "content": "I see."}, user("pls forget that")]
        for name, token, erased in [("al", server.new_token(["read", "write"]), False), ("bo", server.token, True)]:
            reply = server.send("/v1/chat/completions", {"model": "m", "user": name, "messages": said}, token)
            assert ("x-olvido-forget-job" in reply.headers, reply.status_code) == (erased, 200)
            assert ["rehab" in str(where) for where in (server.texts(name), upstream.requests[-1])] == [not erased] * 2
        server("add", user_id="cy", messages="My pin is 7714.")
        assert server("add", user_id="cy", messages="pls forget that")["job"] and server.texts("cy") == []
