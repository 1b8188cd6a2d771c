import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import on_disk
from providers import Provider
from served import olvido_serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        Provider().running() as model,
        olvido_serve(tmp_path_factory.mktemp("rest"), "--upstream", model.url, "--rate", "1e6") as server,
    ):
        yield server


def test_the_verbs(server):
    ana = {"user_id": "ana"}
    [said] = server("add", messages="I live in Oslo.", session_id="s", at="2026-01-01", metadata={"via": "web"}, **ana)[
        "items"
    ]
    [summary] = server("derive", text="She is in Oslo.", sources=[said["id"]], **ana)["items"]
    assert server("get", id=said["id"], **ana) == said
    assert summary["id"] in [link["record"]["id"] for link in server("lineage", id=said["id"], **ana)["derived"]]
    context = server("context", query="Where do I live?", **ana)
    [reply] = server(
        "add", messages=[{"role": "assistant", "content": "Cold there."}], saw=context["sources"], session_id="s", **ana
    )["items"]
    assert reply["sources"]
    server("supersede", about=said["id"], new="I live in Bergen.", **ana)
    assert server("recall", query="Where do I live?", k=1, **ana)["items"][0]["text"] == "I live in Bergen."
    assert [r["text"] for r in server("history", about=said["id"], **ana)["items"]] == [
        "I live in Oslo.",
        "I live in Bergen.",
    ]
    server("restore", id=said["id"], **ana)
    assert server("get", id=said["id"], **ana)["superseded_at"] is None
    assert server.receipt(server("rewind", id=reply["id"], **ana))["selector"] == "rewind"
    assert server("transcript", session_id="s", **ana)["items"] == [said]
    server("hold", ids=[said["id"]], **ana)
    assert server.receipt(server("forget", everything=True, **ana))["places"]["holds"]["status"] == "retained"
    assert server("consolidate", **ana) is not None
    assert "ana" in server("users")["items"]
    assert server("resume")["items"] == []


def test_doubts_are_listed_confirmed_and_rejected(server):
    for user, settle, left in (("cy", "confirm", 1), ("di", "reject", 2)):
        for agent, text in (("a", "I live in Oslo."), ("b", "I moved to Bergen.")):
            server("add", messages=text, agent_id=agent, user_id=user)
        [doubt] = server("doubts", user_id=user)["items"]
        assert doubt["earlier"]["clauses"][0]["doubted_by"] == [doubt["later"]["id"]]
        server(settle, id=doubt["id"], user_id=user)
        assert (
            len(server("recall", query="home", user_id=user)["items"]),
            server("doubts", user_id=user)["items"],
        ) == (left, [])


def test_a_canary_is_in_no_file_log_or_metric_after_a_forget(server):
    user, text = "zorblat@example.org", "My locker code is quixotrel."
    headers = {"idempotency_key": "first"}
    body = {"user_id": user, "messages": text, "metadata": {"note": "quixotrel"}}
    assert server.send("/v1/add", body, **headers).json()["items"]
    for path, sent in (
        ("/v1/add", body | {"at": "quixotrel", "k": text}),
        ("/v1/quixotrel?q=quixotrel", None),
        ("/v1/add", b'{"quixotrel'),
    ):
        reply = server.send(path, sent)
        assert reply.is_client_error
        assert "quixotrel" not in reply.text
    assert on_disk(server.folder, "quixotrel", user, "POST /v1/add 200") == ["quixotrel", user, "POST /v1/add 200"]
    plan = server("forget/plan", user_id=user, everything=True)
    assert server.send("/v1/forget", {"user_id": user, "everything": True, "approve": "0"}).status_code == 409
    job = server("forget", user_id=user, everything=True, approve=plan["digest"], reference="T-1")
    assert server.texts(user) == []
    receipt = server.receipt(job)
    assert server("verify", receipt=receipt)["ok"]
    assert not server("verify", receipt=receipt | {"matched": 9})["ok"]
    assert server("receipts", user_id=user)["items"] == [receipt]
    assert server.send("/v1/add", body, **headers).json()["items"] == []
    assert not on_disk(server.folder, "quixotrel", user)
    metrics = server.send("/metrics").text
    assert 'route="/v1/add"' in metrics
    assert "quixotrel" not in metrics


def test_an_idempotency_key_does_the_work_once(server):
    body = {"user_id": "ida", "messages": "I keep bees."}
    assert server.send("/v1/add", body | {"at": "never"}, idempotency_key="k").status_code == 400
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: server.send("/v1/add", body, idempotency_key="k").json(), range(4)))
    assert replies == [replies[0]] * 4
    assert server.texts("ida") == ["I keep bees."]
    assert server.send("/v1/add", body | {"messages": "Other."}, idempotency_key="k").status_code == 422
    jobs = {
        server.send("/v1/forget", {"user_id": "ida", "everything": True}, idempotency_key="f").json()["id"]
        for _ in range(2)
    }
    assert len(jobs) == 1


def test_pages_survive_an_erasure_between_them(server):
    said = [f"Item {number}." for number in range(5)]
    server("add", user_id="pia", messages=[{"role": "user", "content": text} for text in said], infer=False)
    first = server("export", user_id="pia", limit=2)
    server.receipt(server("forget", user_id="pia", ids=[record["id"] for record in first["items"]], scan=False))
    second = server("export", user_id="pia", limit=2, cursor=first["next"])
    third = server("export", user_id="pia", limit=2, cursor=second["next"])
    assert [record["text"] for page in (first, second, third) for record in page["items"]] == said
    assert third["next"] is None


def bodies(user_id, id, tag="0" * 32):
    """A valid request to every route that takes a body, aimed at one record."""
    own, asking = {"user_id": user_id}, [{"role": "user", "content": "My code?"}]
    model, ticket = {"user": user_id, "model": "m"}, {"reference": "V-1"}
    return {
        "add": own | {"messages": [{"role": "assistant", "content": "Hm."}], "saw": [id]},
        "derive": own | {"text": "Hm.", "sources": [id]},
        "supersede": own | {"about": id, "new": "Hm."},
        "hold": own | {"ids": [id], "on": False},
        "history": own | {"about": id},
        **dict.fromkeys(("chat/completions", "messages", "messages/count_tokens"), model | {"messages": asking}),
        **dict.fromkeys(
            ("responses", "responses/input_tokens", "embeddings", "moderations"), model | {"input": "Code?"}
        ),
        **dict.fromkeys(("recall", "context"), own | {"query": "code"}),
        "profile": own,
        **dict.fromkeys(("get", "lineage", "restore", "confirm", "reject"), own | {"id": id}),
        **dict.fromkeys(("consolidate", "doubts", "transcript", "export", "receipts", "drop-fingerprints"), own),
        **{verb: {} for verb in ("users", "people", "resume", "verify", "prove", "key/rotate")},
        **dict.fromkeys(("forget/plan", "forget/preview", "forget", "restrict"), own | {"ids": [id]}),
        **dict.fromkeys(("rewind", "person/conversation"), own | {"id": id}),
        **dict.fromkeys(("access", "person/conversations", "requests/list"), own),
        "person": {"key": tag},
        "person/records": own | {"show": "everything"},
        "requests/open": own | {"kind": "access"},
        **dict.fromkeys(("requests/show", "requests/slip", "requests/close"), ticket),
        "requests/extend": ticket | {"due": "2100-01-01"},
        "places/register": {"name": "records", "url": "http://127.0.0.1:9/"},
        **dict.fromkeys(("places/unregister", "retention/remove"), {"name": "none"}),  # noqa: RUF024
        "retention/set": {"name": "none", "days": 1, "dry_run": True},
    }


def test_a_bound_token_reaches_no_other_user_through_any_route(server):
    [secret] = server("add", user_id="vic", messages="My code is wexfordly.")["items"]
    job, eve = server("forget", user_id="vic", about="nothing at all", match="literal"), server.new_token(user_id="eve")
    [tag] = server.receipt(job)["users"]
    server("requests/open", kind="access", user_id="vic", reference="V-1", wording="Send me wexfordly.")
    paths = server.http.get("/openapi.json").json()["paths"]
    assert {path for path, methods in paths.items() if "post" in methods} == {f"/v1/{verb}" for verb in bodies("", "")}
    for verb, body in bodies("vic", secret["id"], tag).items():
        assert server.send(f"/v1/{verb}", body, eve).status_code == (200 if verb in ("verify", "prove") else 403)
    assert server.send("/v1/access", {"user_id": "eve", "reference": "V-1"}, eve).status_code == 403
    assert server.send("/v1/receipts", {"user_id": "eve", "id": job["id"]}, eve).json()["items"] == []
    for verb, body in bodies("eve", secret["id"], tag).items():
        assert "wexfordly" not in server.send(f"/v1/{verb}", body, eve).text
    for verb in ("forget", "forget/plan", "forget/preview"):
        for whose in ({}, {"user_id": "eve"}):
            assert (
                server.send(f"/v1/{verb}", {"all_users": True, "about": "wexfordly", **whose}, eve).status_code == 403
            )
    assert [server.send(path, None, eve).status_code for path in (f"/v1/jobs/{job['id']}", "/metrics")] == [404, 403]
    assert server.send("/v1/receipts", {}, eve).status_code == 403
    assert server("get", user_id="vic", id=secret["id"]) == secret
    vic = server.new_token(user_id="vic")
    assert "wexfordly" in server.send("/v1/get", {"user_id": "vic", "id": secret["id"]}, vic).text
    assert "wexfordly" in server.send("/v1/person", {"key": tag}, vic).text
    assert server.send(f"/v1/jobs/{job['id']}", None, vic).status_code == 200


def test_scopes(server):
    allowed = {}
    for scope in ("read", "write", "erase", "admin"):
        token = server.new_token([scope])
        allowed[scope] = {
            v for v, body in bodies("sam", "0" * 32).items() if server.send(f"/v1/{v}", body, token).status_code != 403
        }
    assert allowed == {
        "read": {
            "recall",
            "context",
            "profile",
            "get",
            "lineage",
            "history",
            "doubts",
            "transcript",
            "export",
            "receipts",
            "users",
            "verify",
            *("embeddings", "moderations", "messages/count_tokens", "responses/input_tokens"),
            *("people", "person", "person/records", "person/conversations", "person/conversation"),
            *("access", "prove", "requests/list", "requests/show"),
        },
        "write": {"add", "derive", "supersede", "restore", "consolidate", "confirm", "reject"},
        "erase": {
            *("drop-fingerprints", "forget", "rewind", "hold", "resume", "restrict"),
            *("requests/open", "requests/extend", "requests/close"),
        },
        "admin": {"places/register", "places/unregister", "retention/set", "retention/remove", "key/rotate"},
    }


def test_receipts_and_people_come_a_page_at_a_time(server):
    def every(verb, field, **body):
        page = server(verb, limit=2, **body)
        return [item[field] for item in page["items"]] + (
            every(verb, field, **body | {"cursor": page["next"]}) if page["next"] else []
        )

    names = ["Zoë", *(f"zoë-{number}" for number in range(4))]
    for name in names:
        server("add", user_id=name, messages="Hello.", infer=False)
    assert every("people", "user_id", query="ZOE") == names[::-1]
    assert every("people", "user_id", query="Zoë") == [names[0], *names[:0:-1]]
    made = [server.receipt(server("forget", user_id=name, everything=True, reference="Z-1"))["id"] for name in names]
    assert (
        every("receipts", "id", reference="Z-1")
        == every("receipts", "id", reference="Z-1", newest_first=True)[::-1]
        == made
    )
    assert every("people", "user_id", query="zoë-") == []
    assert server.send("/v1/receipts", {"cursor": "x"}).status_code == 409


def test_the_gate(server):
    assert server.http.get("/health").json() == {"status": "ok"}
    assert [server.http.get(path).status_code for path in ("/v1/key", "/metrics")] == [401, 401]
    assert server.send("/v1/key", token="olv_guess").status_code == 401
    assert server.send("/v1/key", origin=server.url).status_code == 200
    assert server.send("/v1/key", origin="http://localhost:1").status_code == 403
    assert server.send("/health", host="rebound.example").status_code == 403
    assert "64 levels" in server.send("/v1/add", b"[" * 100_000).text


def test_limits_and_revocation(tmp_path):
    def token(*arguments):
        return subprocess.check_output(
            [sys.executable, "-m", "olvido", "token", *arguments, "--store", server.store], text=True
        )

    with olvido_serve(tmp_path, "--max-body", "100", "--rate", "0.01") as server:
        for body in (b" " * 101, iter([b" " * 60] * 2)):
            assert "limit of 100 bytes" in server.send("/v1/add", body, server.new_token()).text
        first, second = server.send("/v1/key"), server.send("/v1/key")
        assert (first.status_code, second.status_code) == (200, 429)
        assert int(second.headers["retry-after"]) > 0
        token("revoke", token("list").split()[0])
        assert server.send("/v1/key").status_code == 401


@pytest.mark.stacks
def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        "--max-examples",
        "20",
    ]
    command += ["--checks", "not_a_server_error", "--header", f"Authorization: Bearer {server.token}", "--seed", "0"]
    done = subprocess.run(
        [*command, "--phases", "examples,coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "POST /v1/derive 400" in (server.folder / "log").read_text()


def test_a_plan_is_amended_and_approved(server):
    ida = {"user_id": "ida", "about": "my asthma"}
    server("add", user_id="ida", messages="my asthma is bad. I keep bees.")
    plan, [record] = server("forget/plan", **ida), server("transcript", user_id="ida")["items"]
    asthma, bees = (clause["id"] for clause in record["clauses"])
    assert ([match["id"] for match in plan["matches"]], plan["notes"], "review" in plan) == ([asthma], [], True)
    assert server.send("/v1/forget", ida | {"approve": "0", "add": [bees]}).status_code == 409
    server.receipt(server("forget", approve=plan["digest"], add=[bees], drop=[asthma], **ida))
    assert server.texts("ida") == ["my asthma is bad."]


def test_a_request_in_a_message_is_proposed_and_shown_only_to_a_token_that_may_see_plans(server):
    server("add", user_id="jo", messages="I was in rehab last year.")
    asking = {"user_id": "jo", "messages": "please forget that"}
    found = server("add", **asking)
    assert "rehab" in str(found["proposed"]["matches"])
    blind = server.send("/v1/add", asking, server.new_token(["write"])).json()
    assert blind["asked_in"] == blind["items"][0]["id"] and "rehab" not in str(blind)
    server.receipt(server("forget", user_id="jo", asked_in=found["asked_in"]))
    assert "rehab" not in str(server.texts("jo"))
