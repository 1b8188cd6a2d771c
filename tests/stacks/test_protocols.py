"""The proxy's three protocols, each with its own client."""

import json
import socket
import threading

import anthropic
import openai
import providers
import pytest
from helpers import forget_word, on_disk
from llama import llama_server
from openai.lib.streaming.chat import ChatCompletionStreamState
from providers import Answer, Provider
from served import olvido_serve

pytestmark = pytest.mark.stacks
SECRET, ECHO = "btw im allergic to vancorex. i keep bees", "You are allergic to vancorex."
SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}, "day": {"type": "integer"}}}
BOOKING = ("book", {"note": ECHO, "day": 3})


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Provider().running() as provider:
        options = "--upstream", provider.url, "--upstream-timeout", "3"
        with olvido_serve(tmp_path_factory.mktemp("proxy"), *options) as server:
            yield server, provider


@pytest.fixture
def server(stack):
    return stack[0]


@pytest.fixture
def provider(stack):
    stack[1].answers.clear()
    return stack[1]


class Completions:
    """A program that keeps its own history. `say` returns all that the client was given."""

    def __init__(self, server, user, stream=False):
        self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token, max_retries=0)
        self.user, self.stream, self.history, self.system = user, stream, [], "Be brief."

    def say(self, text):
        self.history += [{"role": "user", "content": text}] if text else []
        return str(self.ask())

    def ask(self):
        messages = [{"role": "system", "content": self.system}, *self.history]
        options = {"model": "m", "messages": messages, "safety_identifier": self.user}
        options["tools"] = [{"type": "function", "function": {"name": "book", "parameters": SCHEMA}}]
        if self.stream:
            seen, state = list(self.client.chat.completions.create(**options, stream=True)), ChatCompletionStreamState()
            for chunk in seen:
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        else:
            seen, reply = [], self.client.chat.completions.create(**options)
        self.history.append((message := reply.choices[0].message).model_dump(exclude_none=True))
        self.text, self.arguments = (
            message.content,
            [json.loads(c.function.arguments) for c in message.tool_calls or ()],
        )
        self.history += [{"role": "tool", "tool_call_id": "call_1", "content": ECHO} for _ in self.arguments]
        return seen, reply


class Responses(Completions):
    def ask(self):
        options = {"model": "m", "input": self.history, "instructions": self.system, "user": self.user}
        options["tools"] = [{"type": "function", "name": "book", "parameters": SCHEMA}]
        if self.stream:
            seen = list(self.client.responses.create(**options, stream=True))
            reply = seen[-1].response
            # llama-server does not number its events.
            assert [event.sequence_number for event in seen] in (list(range(len(seen))), [None] * len(seen))
            assert "".join(e.delta for e in seen if e.type == "response.output_text.delta") == reply.output_text
        else:
            seen, reply = [], self.client.responses.create(**options)
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        self.text = reply.output_text
        self.arguments = [json.loads(item.arguments) for item in reply.output if item.type == "function_call"]
        self.history += [{"type": "function_call_output", "call_id": "call_1", "output": ECHO} for _ in self.arguments]
        return seen, reply


class Messages(Completions):
    def __init__(self, server, user, stream=False):
        super().__init__(server, user, stream)
        self.client = anthropic.Anthropic(base_url=server.url, api_key=server.token, max_retries=0)

    def ask(self):
        options = {"model": "m", "max_tokens": 4, "messages": self.history, "system": self.system}
        options |= {"metadata": {"user_id": self.user}, "tools": [{"name": "book", "input_schema": SCHEMA}]}
        if self.stream:
            with self.client.messages.stream(**options) as events:
                seen, reply = list(events), events.get_final_message()
        else:
            seen, reply = [], self.client.messages.create(**options)
        self.history.append({"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in reply.content]})
        self.text = "".join(block.text for block in reply.content if block.type == "text")
        self.arguments = [block.input for block in reply.content if block.type == "tool_use"]
        result = {"type": "tool_result", "tool_use_id": "call_1", "content": ECHO}
        self.history += [{"role": "user", "content": [result]} for _ in self.arguments]
        return seen, reply


PROGRAMS = pytest.mark.parametrize("program", [Completions, Responses, Messages])
STREAMED = pytest.mark.parametrize("stream", [False, True])


@PROGRAMS
@STREAMED
def test_a_secret_is_remembered_and_then_goes_neither_up_nor_down(server, provider, program, stream):
    chat = program(server, user := f"{program.__name__}-{stream}", stream)
    provider.answers += [Answer("Hello.", "A greeting."), Answer("Booking.", ECHO, BOOKING), Answer("Done.", "Good.")]
    chat.say("hi")
    assert "vancorex" in chat.say(SECRET) and chat.arguments == [BOOKING[1]]
    chat.say(None)
    assert provider.last.count('"sig"') == 2, "Nothing has been changed yet."
    assert server.texts(user) == ["hi", "Hello.", SECRET, "Booking.", "Done."]
    program(server, user, stream).say("what am i allergic to?")
    assert "vancorex" in provider.last and on_disk(server.folder, "vancorex")

    forget_word(server.store, user)
    provider.answers.append(Answer(f"Fine\u2028then. {ECHO} Bees are fine.", f"Well. {ECHO}", BOOKING))
    chat.system += f" {ECHO}" * stream
    shown = chat.say("and now?")
    assert "vancorex" not in provider.last + shown and "i keep bees" in provider.last
    # Only what is readable and comes before the first change is still signed.
    assert provider.last.count('"sig"') == (program is not Responses and not stream)
    assert (chat.text, chat.arguments) == (
        "Fine\u2028then. [withheld] Bees are fine.",
        [{"note": "[withheld]", "day": 3}],
    )
    assert "'sig'" not in shown
    chat.say(None)
    assert "vancorex" not in provider.last and not on_disk(server.folder, "vancorex")
    assert server.texts(user)[-3:] == ["and now?", "Fine\u2028then. Bees are fine.", "Noted."]


@STREAMED
def test_a_reply_that_was_begun_for_the_model_is_stored_once(server, provider, stream):
    chat = Messages(server, user := f"pia{stream}", stream)
    chat.history += [{"role": "user", "content": "a colour?"}, {"role": "assistant", "content": "I like"}]
    provider.answers.append(Answer(" blue."))
    chat.say(None)
    chat.history[1:] = [{"role": "assistant", "content": "I like blue."}]
    chat.say("ok")
    assert server.texts(user) == ["a colour?", "I like blue.", "ok", "Noted."]


def forgetful(server, user):
    server("add", user_id=user, messages="im allergic to vancorex")
    server.receipt(server("forget", user_id=user, about="vancorex", match="literal"))
    return Completions(server, user).client


def test_a_sentence_is_sent_as_soon_as_the_next_begins(server, provider):
    received, (_, chunks) = threading.Event(), providers.completions(Answer("Bees are fine. So are wasps."))

    def haltingly(handler):
        providers.begin(handler, "text/event-stream")
        providers.write_events(handler, chunks[:5])
        providers.write_events(handler, chunks[5:] if received.wait(2.5) else [])

    provider.answers.append(haltingly)
    said = ""
    ask = forgetful(server, "sam").chat.completions.create
    for chunk in ask(model="m", messages=[{"role": "user", "content": "hi"}], user="sam", stream=True):
        if (said := said + (chunk.choices[0].delta.content or "")) == "Bees are fine.":
            received.set()
    assert said == "Bees are fine. So are wasps."


@STREAMED
def test_json_stays_json_and_a_prediction_is_cleaned(server, provider, stream):
    provider.answers.append(Answer(json.dumps({"about": f"Hello. {ECHO}", "pets": ["bees"]})))
    found = forgetful(server, user := f"jay{stream}").chat.completions.create(
        model="m",
        messages=[{"role": "user", "content": "as json pls"}],
        prediction={"type": "content", "content": f"Hello. {ECHO}"},
        user=user,
        stream=stream,
    )
    text = "".join(c.choices[0].delta.content or "" for c in found) if stream else found.choices[0].message.content
    assert json.loads(text) == {"about": "Hello. [withheld]", "pets": ["bees"]}
    assert provider.requests[-1]["prediction"] == {"type": "content", "content": "Hello."}


@pytest.mark.parametrize("guarded", [False, True])
def test_of_several_choices_in_parts_one_text_is_stored(server, provider, guarded):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [[thought], [{"type": "text", "text": "Number {}"}], " it is."]
    deltas = [(n, json.loads(json.dumps(part).replace("{}", str(n)))) for part in parts for n in range(3)]
    chunks = [{"choices": [{"index": n, "delta": {"content": content}}]} for n, content in deltas]
    provider.answers.append(lambda handler: providers.stream(handler, chunks))
    client = forgetful(server, "nia") if guarded else Completions(server, "").client
    user = "nia" if guarded else "noa"
    list(
        client.chat.completions.create(
            model="m", messages=[{"role": "user", "content": "hi"}], user=user, stream=True, n=3
        )
    )
    assert server.texts(user) == ["hi", "Number 0 it is."]


@PROGRAMS
@pytest.mark.parametrize("status", [429, 529])
def test_a_failure_is_relayed_whole(server, provider, program, status):
    error = {"message": "slow down", "type": "rate_limit_error", "code": "tpm", "param": "model"}
    headers = {"retry-after-ms": "20", "x-should-retry": "true"}
    provider.answers.append(lambda handler: providers.send(handler, {"error": error}, status, headers))
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as raised:
        program(server, "eve").say("hi")
    reply = raised.value.response
    assert (reply.status_code, reply.json(), raised.value.request_id) == (status, {"error": error}, "req_7")
    assert {name: reply.headers[name] for name in headers} == headers


@STREAMED
def test_a_client_that_leaves_closes_the_call(server, provider, stream):
    reached, closed = threading.Event(), threading.Event()

    def hang(handler):
        if stream:
            providers.begin(handler, "text/event-stream")
        reached.set()
        handler.connection.settimeout(2)
        if handler.connection.recv(1) == b"":
            closed.set()

    provider.answers.append(hang)
    body = json.dumps({"model": "m", "user": "lea", "stream": stream, "messages": [{"role": "user", "content": "hi"}]})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {server.token}\r\n"
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as connection:
        connection.sendall(
            f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert reached.wait(60)
    assert closed.wait(3)


def test_a_silent_upstream_times_out_and_a_broken_stream_stores_nothing(server, provider):
    provider.answers.append(lambda handler: handler.connection.recv(1))
    with pytest.raises(openai.APIStatusError, match="upstream-timeout"):
        Completions(server, "tim").say("hi")
    provider.answers.append(lambda handler: providers.stream(handler, providers.messages(Answer("Half of it"))[1][:3]))
    with pytest.raises(anthropic.APIError, match="broke off"):
        Messages(server, "tim", True).say("hi")
    assert server.texts("tim") == ["hi"]


def test_the_upstream_keeps_no_conversation_unless_it_is_told_to(server, provider):
    ask = Responses(server, "").client.responses.create
    for options, kept in (({}, False), ({"store": True}, True)):
        ask(model="m", input="hi", user="kim", **options)
        assert provider.requests[-1] == {"model": "m", "input": [{"role": "user", "content": "hi"}], "store": kept}
    for options in ({"previous_response_id": "r"}, {"conversation": "c"}, {"input": [{"id": "msg_1"}]}):
        with pytest.raises(openai.BadRequestError, match="no forget can reach"):
            ask(**{"model": "m", "input": "hi", "user": "kim"} | options)
    assert (
        "stored responses"
        in server.receipt(server("forget", user_id="kim", everything=True))["places"]["outside"]["detail"]
    )


@pytest.mark.parametrize(("url", "told"), [("https://api.openai.com/v1", True), ("https://notopenai.com/v1", False)])
def test_openai_itself_is_told_not_to_store_a_completion(url, told):
    from olvido.server.proxy.completions import Completions
    from olvido.server.proxy.upstream import Upstream

    request = Completions({}).request
    assert ("store" in request({}, [], Upstream(url, None, None))) == told
    assert request({"store": True}, [], Upstream(url, None, None))["store"] is True


def test_other_routes_pass_through_and_a_token_can_name_the_user(server, provider):
    forgetful(server, "ola")
    token, said = server.new_token(user_id="ola"), [{"role": "user", "content": f"Hello. {ECHO}"}]
    theirs = anthropic.Anthropic(base_url=server.url, api_key=token, max_retries=0)
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=token, max_retries=0)
    assert theirs.messages.count_tokens(model="m", messages=said).input_tokens == 7
    assert (provider.headers[-1]["x-api-key"], provider.headers[-1]["authorization"]) == ("unused", None)
    assert client.responses.input_tokens.count(model="m", input=said).input_tokens == 7
    assert client.embeddings.create(model="m", input=["Bees.", ECHO]).data[0].embedding == [0.5]
    assert "Hello." in str(provider.requests[-3:]) and "vancorex" not in str(provider.requests[-3:])
    assert (client.models.retrieve("org/m").id, server.texts("ola")) == ("m", [])
    newcomer = anthropic.Anthropic(base_url=server.url, api_key=server.new_token(user_id="new one"))
    newcomer.messages.create(model="m", max_tokens=4, messages=[{"role": "user", "content": "hi"}])
    assert server.texts("new one") == ["hi", "Noted."]
    with pytest.raises(anthropic.PermissionDeniedError):
        theirs.messages.create(model="m", max_tokens=4, messages=said, extra_headers={"X-Olvido-User": "new one"})


def test_llama_server_in_each_protocol(tmp_path):
    with (
        llama_server(tmp_path, "-n", "4", "--verbose") as model,
        olvido_serve(tmp_path, "--upstream", f"{model.address}/v1") as server,
    ):
        log = tmp_path / "llama.log"
        chats = [
            program(server, "ana", stream) for program in (Completions, Responses, Messages) for stream in (False, True)
        ]
        for chat in chats:
            chat.say(SECRET)
            assert chat.text and chat.text in server.texts("ana")
        before = log.read_text(errors="replace")
        assert "vancorex" in before
        forget_word(server.store, "ana")
        for chat in chats:
            chat.say("what else?")
            assert chat.text
        # It also logs the earlier prompts that its slots still have.
        after = str([line for line in log.read_text(errors="replace")[len(before) :].splitlines() if "else?" in line])
        assert "i keep bees" in after and "vancorex" not in after and not on_disk(server.store, "vancorex")
