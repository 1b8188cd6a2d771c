"""A real `olvido serve` process, and a stand-in for the model behind it."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from olvido import Memory
from olvido.server.tokens import SCOPES, Tokens


class Server:
    def __init__(self, folder, url, token):
        self.folder, self.store, self.url, self.token = folder, folder / "store", url, token
        self.http = httpx2.Client(base_url=url, trust_env=False, timeout=120)

    def new_token(self, scopes=SCOPES, user_id=None):
        with Memory(self.store) as memory:
            return Tokens(memory.engine.store).create(scopes, user_id)[1]

    def send(self, path, body=None, token=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"authorization": f"Bearer {token or self.token}", "content-type": "application/json", **headers}
        content = body if body is None or not isinstance(body, dict) else json.dumps(body)
        return self.http.request("GET" if body is None else "POST", path, content=content, headers=headers)

    def __call__(self, verb, **body):
        reply = self.send(f"/v1/{verb}", body)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def texts(self, user_id, kind="episode"):
        return [record["text"] for record in self("export", user_id=user_id)["items"] if record["kind"] == kind]

    def receipt(self, job):
        while not job["receipt"]:
            time.sleep(0.05)
            job = self.send(f"/v1/jobs/{job['id']}").json()
        return job["receipt"]


@contextmanager
def olvido_serve(folder, *options):
    """All that the server prints goes to a file in `folder`, beside its store."""
    command = [sys.executable, "-m", "olvido", "serve", "--port", "0", "--store", folder / "store", *options]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not (found := re.search(r"(olv_\S+)\nServing on (\S+)\n", (folder / "log").read_text())):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            server = Server(folder, found[2], found[1])
            with server.http:
                yield server
        finally:
            process.terminate()


class Upstream:
    """`answer` maps a request to a text, to a message's fields, or to an HTTP status."""

    def __init__(self):
        self.requests, self.answer = [], lambda request: "Noted."

    def events(self, request):
        self.requests.append(request)
        answer = self.answer(request)
        if isinstance(answer, int):
            return answer, [{"error": {"message": "too long"}}]
        message = {"role": "assistant", **(answer if isinstance(answer, dict) else {"content": answer})}
        head = {"id": "1", "created": 0, "model": request["model"]}
        if not request.get("stream"):
            return 200, [head | {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}]
        deltas = (
            [message] if isinstance(answer, dict) else [{"content": word} for word in re.findall(r"\s*\S+", answer)]
        )
        return 200, [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]

    @contextmanager
    def running(self):
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200, "application/json", json.dumps({"data": [{"id": "m"}]}))

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, events = upstream.events(request)
                if status == 200 and request.get("stream"):
                    lines = [*map(json.dumps, events), "[DONE]"]
                    self.reply(status, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines))
                else:
                    self.reply(status, "application/json", json.dumps(events[0]))

            def reply(self, status, kind, text):
                self.send_response(status)
                self.send_header("content-type", kind)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/v1"
            server.shutdown()
