"""Changing a plan on the command line. The reader's scores are scripted."""

import json

import pytest
from helpers import Scripted, chat, everything
from typer.testing import CliRunner

from olvido.cli import app


@pytest.fixture
def forget(memory, store, monkeypatch):
    monkeypatch.setattr("olvido.memory.engine.LocalReader", lambda: Scripted({"bank": 0.9, "afford": 0.3}))
    chat(memory, ["i owe the bank 4k", "Is Lisbon still on?", "cant afford the trip"])
    command = ["forget", "--store", str(store), "--user", "ana", "--about", "my debts"]
    return lambda *options, typed="": CliRunner().invoke(app, [*command, *options], input=typed)


def left(memory):
    return [word for word in ("bank", "afford") if word in everything(memory)]


def test_by_numbers_at_the_prompt(forget, memory):
    shown = forget(typed="+9\n+2 -1\ny\n").output
    assert "Would leave for review:\n    2  ana  episode   cant afford the trip  (may be part of it, 0.30)" in shown
    assert "after “Is Lisbon still on?”" in shown and "Only the numbers of clauses" in shown
    assert left(memory) == ["bank"]


def test_a_change_that_is_not_confirmed_erases_nothing(forget, memory):
    assert forget(typed="+2\n").exit_code == 1 and left(memory) == ["bank", "afford"]


def test_by_ids_with_the_digest_that_was_shown(forget, memory):
    plan = json.loads(forget("--dry-run", "--json").stdout)
    assert plan["review"][0]["id"] in forget("--dry-run").stdout
    assert forget("--approve", plan["digest"], "--add", plan["review"][0]["id"]).exit_code == 0
    assert left(memory) == []


def test_unattended_and_then_thorough(forget, memory):
    assert "1 clause(s) left for review" in forget("--yes").stdout and left(memory) == ["afford"]
    assert forget("--yes", "--thorough").stdout.startswith("Erased.") and left(memory) == []
