"""Every public argument is explained, and every command is documented."""

import dataclasses
import importlib.util
import re

import pytest
import typer
from manual import DOCS, text_of

import olvido
from olvido.cli import app


@pytest.fixture(scope="module")
def reference():
    spec = importlib.util.spec_from_file_location("make_reference", DOCS / "make_reference.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_every_public_argument_and_field_is_explained(reference):
    assert reference.gaps() == []


def test_the_page_is_up_to_date(reference):
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert is_current, "Run `make reference`."


def test_what_goes_unexplained_is_noticed(reference, monkeypatch):
    def scan(self, text, *, deep=False):
        """Search.

        Args:
            text: What to look for.
            shallow: It has been renamed.
        """

    scan.__module__ = olvido.Memory.__module__
    monkeypatch.setattr(olvido.Memory, "scan", scan)
    monkeypatch.delattr(olvido.AsyncMemory, "scan")
    monkeypatch.setattr(olvido, "Ray", dataclasses.make_dataclass("Ray", ["address"]))
    monkeypatch.setattr(olvido, "__all__", [*olvido.__all__, "Novelty"])
    assert reference.gaps() == [
        "Novelty is in no section",
        "Memory.scan explains `shallow`, which it does not take",
        "Memory.scan does not explain `deep`",
        "Ray has no docstring",
        "Ray does not explain `address`",
    ]


def commands(command, words=("olvido",)):
    if not hasattr(command, "commands"):
        return [" ".join(words)]
    return [found for name, inner in command.commands.items() for found in commands(inner, (*words, name))]


@pytest.mark.parametrize("command", commands(typer.main.get_command(app)))
def test_a_command_is_documented(command):
    assert re.search(rf"^\| `{command}[ `]", text_of("commands.md"), re.MULTILINE)
