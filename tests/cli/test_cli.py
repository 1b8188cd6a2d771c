import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from helpers import run

from olvido.cli import app

ROOT = Path(__file__).parents[2]


@pytest.fixture
def olvido(store, tmp_path):
    def call(*arguments, status=0, input=""):
        result = subprocess.run(
            [sys.executable, "-m", "olvido", *map(str, arguments)],
            env={**os.environ, "OLVIDO_STORE": str(store)},
            cwd=tmp_path,
            input=input,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout + result.stderr

    return call


def test_from_import_to_a_receipt_verified_elsewhere(olvido, tmp_path, store):
    (tmp_path / "notes.txt").write_text("I have epilepsy.\n\nI keep bees.")
    assert olvido("import", "notes.txt", "--user", "ana", "--json")["added"] == 2
    assert olvido("recall", "seizures", "--user", "ana", "--json")[0]["text"] == "I have epilepsy."
    assert "Found in" in olvido("scan", "epilepsy", status=1)
    forget = ("forget", "--user", "ana", "--about", "epilepsy")
    assert "I have epilepsy." in olvido(*forget, input="n\n", status=1)
    assert "has changed" in olvido(*forget, "--approve", "0000", status=1)
    receipt = olvido(*forget, "--approve", olvido(*forget, "--dry-run", "--json")["digest"], "--json")
    assert not olvido("scan", "epilepsy", "--json")["found"]
    assert olvido("receipts", "--user", "ana", "--json") == [receipt]
    assert {record["text"] for record in olvido("export", "--user", "ana", "--json")} == {"I keep bees."}
    assert olvido("resume", "--json") == []
    (tmp_path / "receipt.json").write_text(json.dumps(receipt))
    (tmp_path / "key.pem").write_text(olvido("key"))
    assert olvido("verify", "--receipt", "receipt.json", "--json")["entries"] == 2
    store.rename(tmp_path / "gone")
    alone = ("verify", "--receipt", "receipt.json", "--public-key", "key.pem")
    assert "signature is good" in olvido(*alone)
    (tmp_path / "receipt.json").write_text(json.dumps(receipt | {"matched": 9}))
    assert "changed" in olvido(*alone, status=1)


def test_from_a_backup_through_a_file_of_requests_to_a_sealed_store(olvido, tmp_path, store):
    olvido("add", "I have epilepsy. I keep bees. I sail.", "--user", "ana")
    assert "elsewhere" in olvido("backup", "monday", "--journal", "elsewhere")
    (tmp_path / "requests.csv").write_text("user,about\nana,epilepsy\nana,bees\n")
    assert "I keep bees." in olvido("forget", "--file", "requests.csv", input="n\n", status=1)
    receipts = olvido("forget", "--file", "requests.csv", "--yes", "--actor", "dpo", "--json")
    assert [(receipt["matched"], receipt["actor"]) for receipt in receipts] == [(1, "dpo")] * 2
    shutil.rmtree(store)
    assert "--journal" in olvido("restore", "monday", status=1)
    assert receipts[-1]["job"] in olvido("restore", "monday", "--journal", "elsewhere")
    (store / "keys" / "signing.pem").chmod(0o644)
    assert "signing.pem" in olvido("doctor", status=1)
    assert olvido("doctor", "--fix", "--json")["ok"]
    assert olvido("migrate", "sealed", "--keyring", "ring", "--json")["users"] == 1
    assert {record["text"] for record in olvido("export", "--user", "ana", "--store", "sealed", "--json")} == {
        "I sail."
    }


def test_errors_are_one_line(olvido, tmp_path):
    assert re.fullmatch(r"olvido: There is no store in .*\n", olvido("verify", status=1))
    (tmp_path / "bad.csv").write_text("text,date\nHello,never")
    assert re.fullmatch(r"olvido: bad.csv: row 2: .*\n", olvido("import", "bad.csv", "--user", "ana", status=1))


def test_stored_text_cannot_drive_the_terminal(olvido):
    shown = olvido("add", "[red]Hi \x1b[2Jthere.", "--user", "ana")
    assert "[red]Hi \\x1b[2Jthere." in shown


def test_teach_and_chat(olvido, tiny, tmp_path):
    (tmp_path / "pairs.csv").write_text("Question;Answer\nWhere do I live?;Oslo\n")
    assert olvido("teach", "--user", "ana", "--pairs", "pairs.csv", "--model", tiny, "--json")["mode"] == "exact"
    assert olvido("chat", "--user", "ana", "--model", tiny, "--json", input="Where do I live?\n") == {
        "replies": ["Oslo"]
    }


def test_importing_loads_nothing_heavy():
    result = run("import olvido.cli; print([m for m in ('torch', 'onnxruntime', 'openai') if m in sys.modules])")
    assert result.stdout == "[]\n"


def test_every_command_is_documented_and_has_an_example():
    manual = (ROOT / "docs" / "commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`olvido {name}" in manual
        assert f"Example: olvido {name}" in command.help


def test_the_readmes_example_runs(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines() == re.findall(r"print\(.*# (.*)", code), result.stderr


def test_recall_explains_itself_and_context_shows_the_prompt(olvido):
    olvido("add", "I am allergic to penicillin.", "--user", "ana", "--at", "2025-03-04")
    olvido("add", "I keep bees.", "--user", "ana", "--at", "2025-06-09")
    shown = olvido("recall", "bees", "--user", "ana", "--explain", "--since", "2025-06-01")
    assert ("keywords: it has the query's rarer words" in shown, "penicillin" in shown) == (True, False)
    assert olvido("context", "bees", "--user", "ana").splitlines() == [
        "Profile:",
        "- (2025-03-04) I am allergic to penicillin.",
        "Memories:",
        "- (Mon 2025-06-09, user) I keep bees.",
    ]
    assert len(olvido("profile", "--user", "ana", "--json")["records"]) == 1
    assert "not JSON" in olvido("recall", "bees", "--user", "ana", "--filters", "kind=fact", status=1)
