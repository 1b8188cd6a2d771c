"""`olvido bench fleet`: what a PostgreSQL store takes up, and what one and two servers in front of it carry."""

import http.client
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from statistics import median
from typing import Any

from olvido.errors import InputError, OlvidoError
from olvido.lab.bench.parts import preset_named
from olvido.lab.bench.report import Report, make_report
from olvido.lab.bench.speed.corpus import Corpus
from olvido.lab.bench.speed.phases import milliseconds, name_of
from olvido.memory import Memory
from olvido.records import Progress
from olvido.server.tokens import SCOPES, Tokens
from olvido.store.sealed import RING, SealedStore

PRESETS = {"quick": (Corpus(80, 4), 1.0), "cpu": (Corpus(8000, 8), 15.0)}
"""What is stored, and the seconds for which each verb is sent. Each user is one client."""
Post = Callable[..., Any]


@contextmanager
def _server(url: str) -> Iterator[int]:
    command = [sys.executable, "-m", "olvido", "serve", "--port", "0", "--rate", "1e6", "--store", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            if not process.stdout or not (line := process.stdout.readline()):
                raise OlvidoError("The server did not start. Run `olvido serve` on this store to see why.")
            yield int(line.rsplit(":", 1)[1])
        finally:
            process.terminate()


@contextmanager
def _client(port: int, token: str, user: str) -> Iterator[Post]:
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

        def post(verb: str, **body: Any) -> Any:
            connection.request("POST", f"/v1/{verb}", json.dumps({"user_id": user, **body}).encode(), headers)
            reply = connection.getresponse()
            if reply.status >= 300:
                raise OlvidoError(f"The server answered {verb} with status {reply.status}.")
            return json.loads(reply.read())

        yield post


def _throughput(memory: Memory, url: str, corpus: Corpus, servers: int, seconds: float) -> dict[str, float]:
    token, users = Tokens(memory.engine.store).create(SCOPES)[1], range(corpus.users)
    queries = corpus.queries(0, 100)
    stored = [[record.id for record in memory.transcript(user_id=name_of(user))] for user in users]
    with ExitStack() as stack, ThreadPoolExecutor(corpus.users) as pool:
        ports = [stack.enter_context(_server(url)) for _ in range(servers)]

        def rate(send: Callable[[Post, int, int], object], most: int | None = None) -> float:
            def drive(user: int) -> int:
                with _client(ports[user % servers], token, name_of(user)) as post:
                    turns = itertools.islice(itertools.count(), most)
                    going = itertools.takewhile(lambda _: time.monotonic() < began + seconds, turns)
                    return len([send(post, user, turn) for turn in going])

            began = time.monotonic()
            done = sum(pool.map(drive, users))
            # A forget counts once it is signed.
            while memory.engine.store.job_ids():
                time.sleep(0.02)
            return done / (time.monotonic() - began)

        def recall(post: Post, user: int, turn: int) -> object:
            return post("recall", query=queries[turn % len(queries)])

        def add(post: Post, user: int, turn: int) -> object:
            number = servers * 100_000 + turn
            return post("add", messages=corpus.texts(user, number, number + 1)[0])

        rate(recall, 20)
        return {
            "recalls_per_s": rate(recall),
            "adds_per_s": rate(add),
            "forgets_per_s": rate(lambda post, user, turn: post("forget", ids=[stored[user][turn]]), corpus.each // 20),
        }


def _sizes(store: SealedStore, messages: int) -> dict[str, float]:
    with store.reading():
        [(database,)] = store.database.run(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
            "WHERE relkind = 'r' AND relnamespace = 'olvido'::regnamespace"
        )
    folders = [f"{store.setting(RING)}/users/{account.tag}" for account in store.accounts()]
    pages = [store.keyring.read(f"{folder}/{page}").value for folder in folders for page in store.keyring.names(folder)]
    return {
        "database_bytes_a_message": float(database) / messages,
        "keyring_bytes_a_message": sum(len(page or "") for page in pages) / messages,
        "keyring_pages_a_user": len(pages) / len(folders),
    }


def run(preset: str, url: str, progress: Progress) -> Report:
    """The keyring is `OLVIDO_KEYRING`. The store must be empty, and is left as the run made it."""
    corpus, seconds = preset_named(PRESETS, preset)
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("This benchmark needs --store with the URL of an empty PostgreSQL database.")
    with Memory(url) as memory:
        if memory.users() or not isinstance(store := memory.engine.store, SealedStore):
            raise InputError("This benchmark needs an empty PostgreSQL database.")
        for user, texts in corpus.chunks():
            memory.add([{"role": "user", "content": text} for text in texts], user_id=name_of(user))
            progress("Storing", user + 1, corpus.users)
        memory.engine.views.clear()
        cold = milliseconds(partial(memory.recall, "note", user_id=name_of(user)) for user in range(corpus.users))
        sizes = _sizes(store, corpus.records) | {"first_recall_ms": median(cold)}
        servers = {"olvido": 1, "two_servers": 2}
        results = {name: _throughput(memory, url, corpus, count, seconds) for name, count in servers.items()}
    settings = {"preset": preset, "messages": corpus.records, "users": corpus.users, "seconds": seconds}
    return make_report("fleet", settings, results, tables={"The store": {"olvido": sizes}})
