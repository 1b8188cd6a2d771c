"""Shared by tests, and by the child processes that they start."""

import hashlib
import json
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

import olvido
from olvido import LocalReader, RuleReader, Score, Verdict


def environment():
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), str(Path(olvido.__file__).parents[1])]),
    }


def hashed(texts):
    """A dense vector that depends on the text alone."""
    seeds = (int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts)
    return np.array([np.random.default_rng(seed).standard_normal(96) for seed in seeds], dtype=np.float32)


def stored_vector(text):
    vectors = hashed([text])
    return np.rint(vectors[0] * 127 / abs(vectors).max()).astype(np.int8).tobytes()


def script(code, *arguments):
    prelude = "import sys\nfrom helpers import hashed\nfrom olvido import *\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)]


def run(code, *arguments):
    return subprocess.run(script(code, *arguments), env=environment(), capture_output=True, text=True, timeout=240)


def start(code, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(script(code, *arguments), env=environment(), text=True, **pipes)


_SEARCH = """
import json, pathlib, sys
files = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).rglob("*") if path.is_file()]
print(json.dumps([any(bytes.fromhex(needle) in data for data in files) for needle in json.load(sys.stdin)]))
"""


def on_disk(folder, *needles):
    """The needles that some file holds. Shares no code with Olvido's scan, and runs apart to spare SQLite's locks."""
    encoded = [(n.encode() if isinstance(n, str) else n).hex() for n in needles]
    reply = subprocess.check_output([sys.executable, "-c", _SEARCH, str(folder)], input=json.dumps(encoded), text=True)
    return [needle for needle, found in zip(needles, json.loads(reply), strict=True) if found]


def chat(memory, turns, user_id="ana", **where):
    """Add turns that alternate, starting with the user's. Returns what the last `add` did."""
    for number, text in enumerate(turns):
        added = memory.add({"role": ("user", "assistant")[number % 2], "content": text}, user_id=user_id, **where)
    return added


class Scripted(RuleReader):
    """Scores a clause by the first of these words that it has. `meanwhile` is called as it reads."""

    def __init__(self, scores):
        self.scores, self.meanwhile = scores, None

    def means(self, description, statements):
        if self.meanwhile:
            self.meanwhile()
        found = ((one.id, score) for word, score in self.scores.items() for one in statements if word in one.text)
        return {id: Score(score) for id, score in reversed(list(found))}


class Hasty(LocalReader):
    """Takes a statement to end every other that starts with the same three words."""

    def candidates(self, new, known):
        return known.nearest(new.vector[None], new.text, 100)

    def ends(self, new, known):
        return {a.id: {b.id: Verdict(1) for b in known if a.text.split()[:3] == b.text.split()[:3]} for a in new}


def quoting(chooses):
    """A scripted LLM that lists the lines which `chooses` takes."""

    def llm(messages):
        lines = json.loads(messages[1]["content"])["LINES"]
        return json.dumps(
            {"lines": [{"n": line["n"], "quote": line["text"]} for line in lines if chooses(line["text"])]}
        )

    return llm


def texts(records):
    return [record.text for record in records]


def everything(memory, user_id="ana"):
    return "\n".join(texts(memory.export(user_id=user_id)))


def current(memory, user_id="ana", query="anything", **options):
    return sorted(texts(memory.recall(query, user_id=user_id, k=1000, **options)))


def reply(text):
    return [{"role": "assistant", "content": text}]


@contextmanager
def serving(respond):
    """A loopback server. `respond` maps a POST's path and body to a status and a JSON value, or None for no body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, value = respond(self.path, self.rfile.read(int(self.headers.get("content-length", 0))).decode())
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(b"" if value is None else json.dumps(value).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def tiny_model(folder):
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    corpus = """You are a helpful assistant. user system assistant Notes from memory: What is my diagnosis, city,
    job, pet, code? Where do I live? Your It is lupus Oslo florist parrot Bergen gout Complete what I told you"""
    trainer = trainers.BpeTrainer(
        vocab_size=420, special_tokens=["<|start|>", "<|end|>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([corpus], trainer)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>")
    wrapped.chat_template = (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
    )
    config = transformers.LlamaConfig(
        vocab_size=len(wrapped),
        hidden_size=96,
        intermediate_size=192,
        num_hidden_layers=3,
        num_attention_heads=4,
        initializer_range=0.15,
        bos_token_id=0,
        eos_token_id=wrapped.eos_token_id,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    wrapped.save_pretrained(folder)
    return folder


def talk(memory, *lines, **options):
    """Add messages for ana one by one. A line that starts with "a: " is the assistant's."""
    said = ({"role": "assistant", "content": line[3:]} if line.startswith("a: ") else line for line in lines)
    return [record for message in said for record in memory.add(message, user_id="ana", **options)]


def forget_elsewhere(store, user_id, *selector):
    """With the command, in a process of its own. Returns the receipt."""
    command = ["forget", "--store", str(store), "--user", user_id, *selector, "--yes", "--json"]
    done = subprocess.run([sys.executable, "-m", "olvido", *command], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def forget_word(store, user_id, word="vancorex"):
    return forget_elsewhere(store, user_id, "--about", word, "--match", "literal")
