"""llama-server is the real one. vLLM needs a GPU, so it is a fake of its documented replies."""

import json

import pytest
from helpers import serving
from llama import llama_server

from olvido import VLLM, Agent, ModelError


def cached_tokens(model, text):
    """How much of this opening turn the server had in its cache."""
    messages = [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": text}]
    return model._client.chat.completions.create(model="tiny", messages=messages, max_tokens=1).timings["cache_n"]


def test_llama_server_is_purged_by_forget_and_by_abort(fast, tmp_path):
    with llama_server(tmp_path, "--slot-save-path", tmp_path) as model:
        agent = Agent(fast, model)
        agent.chat("I have epilepsy.", user_id="ana")
        assert cached_tokens(model, "I have epilepsy.") > 50
        found = agent.forget(user_id="ana", everything=True).places["servers"]
        assert (found.status, found.figures["slots"]) == ("unreachable", 2)
        assert cached_tokens(model, "I have epilepsy.") == 0
        with agent.transaction(user_id="ana") as branch:
            branch.chat("Mail it to Victor.")
            assert cached_tokens(model, "Mail it to Victor.") > 50
            branch.abort()
        assert cached_tokens(model, "Mail it to Victor.") == 0


def test_a_llama_server_that_cannot_purge_is_never_reported_clean(fast, tmp_path):
    with llama_server(tmp_path) as model:
        agent = Agent(fast, model)
        with pytest.raises(ModelError, match="not purged"), agent.transaction(user_id="ana") as branch:
            branch.chat("Mail it to Victor.")
            branch.abort()
        assert fast.export(user_id="ana") == []
        found = agent.forget(user_id="ana", everything=True).places["servers"]
        assert found.status == "pending"
        assert "--slot-save-path" in found.detail
    assert "could not be reached" in fast.resume()[0].places["servers"].detail


@pytest.mark.parametrize(
    ("answer", "status", "reset"),
    [
        ((200, {"success": True}), "unreachable", "confirmed"),
        ((200, None), "unreachable", "unconfirmed"),
        ((200, {"success": False}), "pending", None),
        ((404, {"detail": "Not Found"}), "pending", None),
    ],
)
def test_vllm_rotates_its_salt_and_reports_its_reset_truly(fast, answer, status, reset):
    salts, resets = [], []

    def respond(path, body):
        if path == "/v1/chat/completions":
            salts.append(json.loads(body)["cache_salt"])
            return 200, {"choices": [{"message": {"content": "Hello."}}]}
        resets.append(path)
        return answer

    with serving(respond) as url:
        agent = Agent(fast, VLLM("m", base_url=url))
        agent.chat("One.", user_id="ana")
        with agent.transaction(user_id="ana") as branch:
            branch.chat("Two.")
            branch.abort()
        agent.chat("Three.", user_id="ana")
        found = agent.forget(user_id="ana", everything=True).places["servers"]
        agent.chat("Four.", user_id="ana")
    assert (found.status, found.figures.get("reset")) == (status, reset)
    assert (salts[0] == salts[1], len(set(salts))) == (True, 3)
    assert resets == ["/reset_prefix_cache?reset_running_requests=true&reset_external=true"]


@pytest.mark.stacks
def test_a_llama_router_is_told_which_model_to_purge(fast, tmp_path):
    with llama_server(tmp_path, "--slot-save-path", tmp_path, router=True) as model:
        assert model.purge().figures == {"slots": 0}
        agent = Agent(fast, model)
        agent.chat("I have epilepsy.", user_id="ana")
        assert cached_tokens(model, "I have epilepsy.") > 50
        found = agent.forget(user_id="ana", everything=True).places["servers"]
        assert (found.status, found.figures["slots"], cached_tokens(model, "I have epilepsy.")) == ("unreachable", 2, 0)


def test_vllms_outer_tiers_are_said_to_be_unchecked():
    with serving(lambda path, body: (200, {"success": True})) as url:
        found = VLLM("m", base_url=url).purge()
    assert (found.figures["outer_tiers"], "were not checked" in found.detail) == ("unchecked", True)
