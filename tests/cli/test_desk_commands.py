"""A privacy officer's day, and an auditor's, on the command line."""

import json
from pathlib import Path

import pytest
from helpers import on_disk
from typer.testing import CliRunner

from olvido import OlvidoError
from olvido.cli import app


@pytest.fixture
def olvido(memory, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLVIDO_STORE", str(store))

    def call(line, *more, status=0, input=None):
        result = CliRunner().invoke(app, [*line.split(), *more], input=input)
        assert result.exit_code == status, result.output
        if isinstance(result.exception, OlvidoError):
            return str(result.exception)
        return json.loads(result.stdout) if "--json" in line else result.stdout

    memory.add("I take vancorex. I keep bees.", user_id="ana-berg", infer=False, at="2020-01-01", metadata={"tier": 1})
    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_erasure_is_checked_by_the_person_and_by_an_auditor_with_no_store(olvido, store, monkeypatch, encoding):
    def save(name, text):
        Path(name).write_text(text, encoding, newline="\r\n")

    olvido("requests open --kind erasure --user ana-berg --reference T-1 --wording", "delete me pls")
    assert olvido("requests list").split()[:2] == ["T-1", "erasure"]
    save("key.pem", olvido("key")), save("march", olvido("checkpoint")), save("slip", olvido("requests slip T-1"))
    olvido("key --rotate")
    save("receipt", json.dumps(receipt := olvido("forget --user ana-berg --everything --reference T-1 --yes --json")))
    assert olvido("receipts --reference T-1 --outcome erased --since 2020-01-01 --json") == [receipt]
    assert f"receipt {receipt['id']}: erased" in olvido("requests close --reference T-1")
    assert olvido("requests show T-1 --json")["user_id"] is None and not on_disk(store, "ana-berg", "delete me")
    save("proof", olvido("prove --reference T-1 --since march"))
    assert "only grown" in olvido("verify --checkpoint march")

    monkeypatch.setenv("OLVIDO_STORE", "nowhere")
    assert "only grown" in olvido("verify --proof proof --checkpoint march --public-key key.pem --receipt receipt")
    assert "about you and your request T-1" in olvido("verify --slip slip --proof proof --user ana-berg")
    assert "not about this user" in olvido("verify --slip slip --proof proof --user bo", status=1)
    assert "ask for a proof" in olvido("verify --slip slip --receipt receipt --user ana-berg", status=1)
    assert "slip: That is not a proof" in olvido("verify --proof slip --public-key key.pem", status=1)


def test_access_correction_and_restriction(olvido, memory):
    for number, kind in enumerate(("access", "correction", "restriction")):
        olvido(f"requests open --kind {kind} --user ana-berg --reference T-{number}")
    olvido("access --user ana-berg --reference T-0 --out ana.html --out ana.json")
    assert all("vancorex" in Path(name).read_text("utf-8") for name in ("ana.html", "ana.json"))
    assert "another user's" in olvido("access --user bo --reference T-0 --out bo.html", status=1)
    bees = memory.export(user_id="ana-berg")[0].clauses[1].id
    olvido(f"supersede --user ana-berg --reference T-1 {bees}", "I keep hens.")
    olvido("forget --user ana-berg --about vancorex --match literal --restrict --reference T-2", input="y\n")
    done = [(each["steps"][-1]["name"], len(each["receipts"])) for each in olvido("requests list --json")]
    assert done == [("exported", 0), ("corrected", 0), ("opened", 1)]
    assert memory.scan("vancorex").found and "vancorex" not in olvido("recall vancorex --user ana-berg")


def test_a_rule_is_tried_saved_and_applied_by_resume(olvido, memory):
    assert "1 record(s) of 1 user(s)" in olvido("retention set old --days 365 --metadata tier=1 --dry-run")
    assert olvido("resume --json") == olvido("retention list --json") == []
    assert "KEY=VALUE" in olvido("retention set old --days 365 --metadata tier", status=1)
    olvido("retention set old --days 365 --metadata tier=1 --metadata", '{"role": "user"}')
    assert (olvido("retention apply --dry-run --json")[0]["records"], memory.users()) == (1, ["ana-berg"])
    assert ([receipt["outcome"] for receipt in olvido("resume --json")], memory.users()) == (["erased"], [])


def test_a_place_is_registered_and_listed_without_its_secrets(olvido):
    assert olvido("places --register crm --url http://me:hunter2@127.0.0.1:9/x").startswith("whsec_")
    assert (olvido("places"), olvido("places --json")) == ("crm  at 127.0.0.1, no text\n", ["crm"])
    assert "go together" in olvido("places --url http://127.0.0.1:9/", status=1)
