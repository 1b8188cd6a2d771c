"""A place at an address, on loopback, whose calls the standardwebhooks library checks."""

import json
import socket
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import forget_word, hashed, on_disk
from served import olvido_serve
from standardwebhooks import Webhook, WebhookVerificationError

from olvido import InputError, Memory
from olvido.forget.places import webhooks

CONFIRMED = 200, '{"status": "erased", "count": 2, "detail": "dropped the vancorex row"}'


class Crm:
    """`answers` are given in turn, and the last for ever. One is a status with a body, or "slow" or "drip"."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self.calls, self.answers = f"http://127.0.0.1:{self.port}/forget?key=hunter2", [], [CONFIRMED]

    def verified(self, secret):
        return [Webhook(secret).verify(body, headers)["data"] for _, headers, body in self.calls]

    @contextmanager
    def running(self):
        crm, stopping = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                crm.calls.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
                answer = crm.answers.pop(0) if len(crm.answers) > 1 else crm.answers[0]
                with suppress(ConnectionError):
                    while answer in ("slow", "drip") and not stopping.wait(0.05):
                        self.wfile.write(b"H" * (answer == "drip"))
                    if isinstance(answer, tuple):
                        self.send_response(answer[0])
                        self.send_header("location", "/elsewhere")
                        self.end_headers()
                        self.wfile.write(answer[1].encode())

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", self.port), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield self
            stopping.set()
            server.shutdown()


@pytest.fixture
def crm(monkeypatch):
    monkeypatch.setattr(webhooks, "PAUSES", (0.01, 0.01))
    return Crm()


def tell(memory):
    return memory.add("I am allergic to vancorex. I keep bees.", user_id="ana", infer=False)[0]


def forget(memory, **options):
    return memory.forget(user_id="ana", about="vancorex", match="literal", **options)


@pytest.mark.parametrize("text", [False, True])
def test_another_process_calls_it_signed_with_text_only_if_asked(fast, store, crm, text):
    told, secret = tell(fast), fast.register_url("crm", crm.url, text=text)
    with crm.running():
        assert (forget(fast, dry_run=True).places["crm"], crm.calls) == (2, [])
        receipt = forget_word(store, "ana")
    [sent] = crm.verified(secret)
    assert (sent["job_id"], sent["ids"], sent["redacted"]) == (receipt["job"], [told.clauses[0].id], [told.id])
    assert (sent["user_ids"], sent["whole_users"], b"vancorex" in crm.calls[0][2]) == (["ana"], [], text)
    assert (receipt["places"]["crm"]["status"], receipt["places"]["crm"]["figures"]) == ("erased", {"count": 2})
    assert on_disk(store.parent, "vancorex", "hunter2", secret, "crm") == ["crm"]
    with pytest.raises(WebhookVerificationError):
        crm.verified(fast.register_url("crm", crm.url))


def test_a_user_goes_whole_only_if_nothing_is_held(one, crm):
    told, secret = tell(one), one.register_url("crm", crm.url)
    with crm.running():
        one.hold(told, user_id="ana")
        one.forget(user_id="ana", everything=True, reference="T-1")
        assert one.forget(user_id="known only there", everything=True).outcome == "erased"
    sent = [(each["whole_users"], each["reference"]) for each in crm.verified(secret)]
    assert sent == [([], "T-1"), (["known only there"], None)]


def test_a_place_that_keeps_some_makes_it_partly_kept(fast, crm):
    tell(fast), fast.register_url("crm", crm.url)
    crm.answers = [(200, '{"status": "retained"}')]
    with crm.running():
        assert forget(fast).outcome == "partly_kept"


def test_it_is_tried_again_under_the_same_id(fast, crm):
    tell(fast), fast.register_url("crm", crm.url)
    crm.answers = [(503, ""), (429, ""), CONFIRMED]
    with crm.running():
        assert forget(fast).status == "complete"
    assert [headers["webhook-id"] for _, headers, _ in crm.calls] == [crm.calls[0][1]["webhook-id"]] * 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "could not be reached"),
        ("slow", "within 0.5 seconds"),
        ("drip", "within 0.5 seconds"),
        ((500, "no row for vancorex"), "HTTP 500"),
        ((307, ""), "redirects are not followed"),
        ((200, "<html>vancorex</html>"), "no confirmation"),
        ((204, ""), "no confirmation"),
        ((200, '{"status": "ok"}'), "no confirmation"),
        ((200, '{"status": ["erased"]}'), "no confirmation"),
        ((200, '{"status": "erased", "count": "vancorex"}'), "no confirmation"),
        ((202, '{"status": "pending"}'), "has not finished"),
        ((200, " " * 100_000), "more than 65,536 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_it_stays_pending_until_it_confirms_after_a_restart(store, crm, answer, cause):
    with Memory(store, embedder=hashed) as memory, crm.running() if answer else nullcontext():
        crm.answers, secret = [answer], memory.register_url("crm", crm.url, text=True, timeout=0.5)
        tell(memory)
        first = forget(memory)
    assert (first.outcome, first.places["records"].status) == ("pending", "erased")
    assert cause in first.places["crm"].detail and "vancorex" not in first.to_json()
    crm.answers = [CONFIRMED]
    with crm.running(), Memory(store, embedder=hashed) as memory:
        [last] = memory.resumed
    assert (last.outcome, last.follows, last.places["crm"].status) == ("erased", first.id, "erased")
    assert crm.verified(secret)[-1]["texts"] == ["I am allergic to vancorex."]
    assert {path for path, _, _ in crm.calls} == {"/forget?key=hunter2"}


def test_a_silent_place_is_waited_for_once_by_a_backlog_and_can_be_given_up(fast, crm):
    fast.register_url("crm", crm.url, timeout=0.3)
    for user in ("ana", "bo", "cy"):
        fast.forget(user_id=user, everything=True)
    crm.answers = ["slow"]
    with crm.running():
        assert ({each.status for each in fast.resume()}, len(crm.calls)) == ({"pending"}, 1)
    fast.unregister("crm")
    assert ([each.places["crm"].status for each in fast.resume()], fast.places()) == (["not_covered"] * 3, [])


def test_an_address_that_was_written_into_the_database_is_not_called(fast, tmp_path, crm):
    with Memory(tmp_path / "theirs", embedder=hashed) as theirs, fast.engine.store.writing():
        theirs.register_url("crm", crm.url, text=True)
        fast.engine.store.set_setting("places", theirs.engine.store.setting("places"))
    with crm.running():
        assert (tell(fast) and forget(fast).places["crm"].status, crm.calls) == ("pending", [])


@pytest.mark.parametrize(
    ("name", "url", "options"),
    [
        ("records", "http://127.0.0.1:9/", {}),
        ("crm", "127.0.0.1:9/forget", {}),
        ("crm", "ftp://127.0.0.1:9/", {}),
        ("crm", "http://127.0.0.1:99999/", {}),
        ("crm", "http://crm.invalid/", {"text": True}),
        ("crm", "http://127.0.0.1:9/", {"timeout": 0}),
    ],
)
def test_a_bad_place_is_refused(fast, name, url, options):
    with pytest.raises(InputError):
        fast.register_url(name, url, **options)
    assert fast.places() == []


def test_over_rest_it_takes_admin_and_the_server_keeps_calling(tmp_path, crm):
    with olvido_serve(tmp_path) as server:
        place = {"name": "crm", "url": crm.url}
        assert server.send("/v1/places/register", place).status_code == 403
        secret = server.send("/v1/places/register", place, admin := server.new_token(["admin"])).json()["secret"]
        listed = server.send("/v1/places", token=admin).json()["items"]
        assert listed == [{"name": "crm", "host": "127.0.0.1", "text": False}]
        first = server.receipt(server("forget", user_id="ana", everything=True))
        with crm.running():
            deadline = time.monotonic() + 60
            while (job := server.send(f"/v1/jobs/{first['job']}").json())["status"] != "complete":
                assert time.monotonic() < deadline
                time.sleep(0.1)
    assert (first["status"], job["receipt"]["follows"], len(crm.verified(secret))) == ("pending", first["id"], 1)
    assert "hunter2" not in (tmp_path / "log").read_text() + json.dumps(job)
