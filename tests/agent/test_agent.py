import logging
import time

import pytest
from helpers import everything, on_disk, serving, texts

from olvido import Agent, ForgottenError, InputError, ModelError, OpenAIModel
from olvido.agent.loop import WITHHELD


class Scripted:
    def __init__(self, respond):
        self.respond, self.prompts = respond, []

    def __call__(self, messages):
        self.prompts.append("\n".join(message["content"] for message in messages))
        return self.respond(self.prompts[-1])


def test_it_recalls_generates_and_remembers(memory):
    memory.add("I am allergic to penicillin.", user_id="ana", session_id="old")
    model = Scripted(lambda prompt: "Avoid it.")
    agent = Agent(memory, model)
    assert agent.chat("What can I take?", user_id="ana", session_id="new") == "Avoid it."
    agent.chat("What can I take?", user_id="bo", session_id="new")
    assert ["penicillin" in prompt for prompt in model.prompts] == [True, False]
    assert texts(memory.transcript(user_id="ana", session_id="new")) == ["What can I take?", "Avoid it."]


def test_a_forget_during_generation_stops_the_reply(memory, store):
    def respond(prompt):
        assert "epilepsy" in prompt
        memory.forget(user_id="ana", about="epilepsy", match="literal")
        return "You have seizures."

    memory.add("I have epilepsy.", user_id="ana", session_id="old")
    with pytest.raises(ForgottenError):
        Agent(memory, Scripted(respond)).chat("What do I have?", user_id="ana")
    assert on_disk(store, "What do I have?", "seizures") == ["What do I have?"]


def test_the_guard_keeps_it_from_the_user_too(memory):
    memory.add("I have epilepsy.", user_id="ana")
    memory.forget(user_id="ana", about="epilepsy")
    assert Agent(memory, lambda messages: "You have epilepsy.").chat("Well?", user_id="ana") == WITHHELD
    assert everything(memory) == "Well?"


def test_forgetting_one_early_fact_leaves_a_long_conversation_intact(memory):
    def respond(prompt):
        return f"Reply {len(model.prompts)}." + (" Mind your epilepsy." if "epilepsy" in prompt else "")

    model = Scripted(respond)
    agent = Agent(memory, model)
    said = [f"On trip {turn} I walked {turn + 3} miles." for turn in range(50)]
    said[1] = "I have epilepsy."
    for message in said:
        agent.chat(message, user_id="ana", session_id="s")
    assert everything(memory).count("epilepsy") > 10
    agent.forget(user_id="ana", about="epilepsy", match="literal")
    expected = [text for turn, message in enumerate(said, 1) for text in (message, f"Reply {turn}.")]
    expected.remove("I have epilepsy.")
    assert texts(memory.transcript(user_id="ana", session_id="s")) == expected
    agent.chat("What do I have?", user_id="ana", session_id="s")
    assert "epilepsy" not in model.prompts[-1]


@pytest.fixture
def endpoint():
    """A loopback server that plays a script of replies: text, an HTTP status, or seconds of silence."""
    script = []

    def respond(path, body):
        step = script.pop(0)
        if isinstance(step, float):
            time.sleep(step)
        if isinstance(step, int):
            return step, {"error": {"message": body}}
        return 200, {"choices": [{"message": {"content": step}}]}

    with serving(respond) as url:
        yield url, script


def test_an_endpoint_is_retried_and_its_client_logs_no_prompt(fast, endpoint, caplog):
    url, script = endpoint
    script += [500, 429, None, "Hello."]
    with caplog.at_level(logging.DEBUG):
        assert Agent(fast, OpenAIModel("m", base_url=url)).chat("My canary.", user_id="ana") == "Hello."
    assert "chat/completions" in caplog.text
    assert "canary" not in caplog.text


@pytest.mark.parametrize(("step", "cause"), [(400, "HTTP 400"), (1.5, "within 0.5 s"), ("", "empty reply")])
def test_an_endpoints_failure_is_named_and_the_turn_can_be_repeated(fast, endpoint, step, cause):
    url, script = endpoint
    script += [step, "Hello."]
    with pytest.raises(ModelError, match=cause) as raised:
        Agent(fast, OpenAIModel("m", base_url=url, timeout=0.5, retries=0)).chat("My canary.", user_id="ana")
    assert "canary" not in str(raised.value)
    assert raised.value.__context__ is None
    Agent(fast, OpenAIModel("m", base_url=url)).chat("My canary.", user_id="ana")
    assert texts(fast.transcript(user_id="ana")) == ["My canary.", "Hello."]


def test_only_a_local_model_can_be_taught(fast):
    with pytest.raises(InputError, match="local model"):
        Agent(fast, str.upper).teach(user_id="ana")
