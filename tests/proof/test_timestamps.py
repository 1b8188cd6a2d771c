"""Timestamps from `openssl ts` on loopback, checked by it too."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from olvido import OlvidoError
from olvido.cli import app

CONFIGURATION = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = {}
ess_cert_id_alg = sha256
"""


@pytest.fixture
def authority(tmp_path):
    def openssl(*words):
        return subprocess.run(["openssl", *words], cwd=tmp_path, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["content-length"]))
            if self.path != "/replayed":
                (tmp_path / "query").write_bytes(asked)
            (tmp_path / "tsa.cnf").write_text(CONFIGURATION.format("sha512" if self.path == "/refusing" else "sha256"))
            reply = openssl("ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query").stdout
            self.send_response(404 if self.path == "/missing" else 200)
            self.end_headers()
            self.wfile.write(b"<html>" if self.path == "/page" else reply)

        def log_message(self, *arguments):
            pass

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tsa.key -out tsa.pem -subj /CN=tsa".split()
    assert not openssl("req", "-x509", *key, "-addext", "extendedKeyUsage=critical,timeStamping").returncode
    (tmp_path / "serial").write_text("01")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", openssl
        server.shutdown()


def test_openssl_verifies_the_timestamp_of_this_checkpoint_and_no_other(fast, store, authority, tmp_path):
    url, openssl = authority

    def checkpoint(name, path=""):
        options = ["--store", str(store), "--out", str(tmp_path / name), "--timestamp", url + path]
        return CliRunner().invoke(app, ["checkpoint", *options]).exit_code

    assert checkpoint("first") == 0
    fast.forget(user_id="ana", everything=True)
    assert (checkpoint("second"), checkpoint("third", "/missing"), list(tmp_path.glob("third*"))) == (0, 1, [])
    checks = (
        ["ts", "-verify", "-data", name, "-in", "first.tsr", "-CAfile", "tsa.pem"] for name in ("first", "second")
    )
    assert [openssl(*words).stdout.strip() for words in checks] == [b"Verification: OK", b"Verification: FAILED"]


@pytest.mark.parametrize("path", ["/replayed", "/refusing", "/page", "/missing"])
def test_anything_but_a_timestamp_of_this_request_is_an_error(fast, authority, path):
    assert fast.checkpoint().timestamp(authority[0])
    with pytest.raises(OlvidoError, match="The timestamp authority"):
        fast.checkpoint().timestamp(authority[0] + path)
