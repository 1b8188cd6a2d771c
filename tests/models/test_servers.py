"""llama-server is the real one. vLLM needs a GPU, so it is a fake of its documented replies."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import gguf
import numpy as np
import pytest
from helpers import serving

from olvido import VLLM, Agent, LlamaServer, ModelError


def write_gguf(path):
    """A one-layer Llama with random weights and a vocabulary of bytes, which can only write letters."""
    writer, generator = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    tokens = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]
    writer.add_context_length(4096)
    writer.add_embedding_length(32)
    writer.add_block_count(1)
    writer.add_feed_forward_length(64)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3, *[6] * 256])
    shapes = {"token_embd": (259, 32), "output": (259, 32), "blk.0.ffn_down": (32, 64)}
    shapes |= {f"blk.0.attn_{part}": (32, 32) for part in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{part}": (64, 32) for part in ("gate", "up")}
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (32,))
    for name, shape in shapes.items():
        values = generator.standard_normal(shape).astype(np.float32)
        if name == "output":
            values[: 3 + ord("a")] = values[4 + ord("z") :] = 0
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder, *flags):
    program = shutil.which("llama-server")
    if program is None:
        assert not os.environ.get("CI"), "CI must install llama-server"
        pytest.skip("llama-server is not on PATH; `make test` installs it with micromamba")
    write_gguf(folder / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fixed = "--host 127.0.0.1 -t 1 -np 2 --chat-template chatml --cache-ram 0 --cache-reuse 0 --no-context-shift"
    command = [program, "-m", folder / "tiny.gguf", "--port", str(port), *fixed.split(), *flags]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            for _ in range(300):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
            yield LlamaServer("tiny", base_url=f"http://127.0.0.1:{port}/v1", max_tokens=4, temperature=0, retries=0)
        finally:
            server.kill()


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
