"""The real llama-server, with a tiny model."""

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

from olvido import LlamaServer


def write_gguf(path):
    """A one-layer Llama with random weights and a vocabulary of bytes, which can only write letters."""
    writer, generator = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    tokens = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]
    writer.add_context_length(8192)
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
def llama_server(folder, *flags, router=False):
    program = shutil.which("llama-server")
    if program is None:
        assert not os.environ.get("CI"), "CI must install llama-server"
        pytest.skip("llama-server is not on PATH; `make test` installs it with micromamba")
    write_gguf(folder / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fixed = "--host 127.0.0.1 -t 1 -np 2 --chat-template chatml --cache-ram 0 --cache-reuse 0 --no-context-shift"
    command = [
        program,
        *(("--models-dir", folder) if router else ("-m", folder / "tiny.gguf")),
        "--port",
        str(port),
        *fixed.split(),
        *flags,
    ]
    with (folder / "llama.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            for _ in range(300):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                assert server.poll() is None, (folder / "llama.log").read_text()
                time.sleep(0.1)
            # On a busy machine, a request can be lost on a kept connection that the router is just closing.
            options = {} if router else {"retries": 0}
            yield LlamaServer("tiny", base_url=f"http://127.0.0.1:{port}/v1", max_tokens=4, temperature=0, **options)
        finally:
            server.terminate() if router else server.kill()
