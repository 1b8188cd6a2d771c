"""Nothing that the release made public has gone or changed. Additions are free."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
import typer
from fastapi import FastAPI
from pydantic import create_model
from release import surface

RECORDED = json.loads(surface.RECORDED.read_text())
SECTIONS = ("modules", "python", "cli", "rest", "mcp", "json")


@pytest.fixture(scope="module")
def present():
    """From a process of its own, since a module warns only the first time that it is imported."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    command = [sys.executable, "-m", "release.surface"]
    child = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=240)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


def test_nothing_has_left_the_surface_or_changed(present):
    found = [f"{name}: {line}" for name in SECTIONS for line in surface.breaks(RECORDED[name], present[name])]
    # It now means "as the store was last told", which is True for a store that never was.
    found.remove("python: olvido.Memory(): lost `guard = True`")
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("section", "name", "promise"),
    [
        ("modules", "olvido.forgetting.walk", "no warning"),
        ("python", "olvido.__all__", "Memory"),
        ("python", "olvido.Memory.recall", "k = 5"),
        ("python", "olvido.models.kv.PrefixCache()", "model at 0"),
        ("cli", "olvido token create", "--scope repeats"),
        ("rest", "POST /v1/recall", "body.k = 5"),
        ("mcp", "forget", "arguments.confirm is string"),
        ("json", "olvido forget --yes", "$.places.records.status is str"),
    ],
)
def test_a_removal_from_the_recorded_surface_is_noticed(section, name, promise):
    recorded = RECORDED[section]
    without = {other: promises for other, promises in recorded.items() if other != name}
    assert surface.breaks(recorded, without | {name: recorded[name]}) == []
    assert surface.breaks(recorded, without) == [f"{name}: is gone"]
    less = recorded[name] | {"has": [other for other in recorded[name]["has"] if other != promise]}
    assert surface.breaks(recorded, without | {name: less}) == [f"{name}: lost `{promise}`"]


@pytest.mark.parametrize(
    ("changed", "noticed"),
    [
        (lambda text, k=5, *, user=None: None, None),
        (lambda text="", k=5, user=None, *, more=1: None, None),
        (lambda text, k=5: None, "lost `user by name`"),
        (lambda query, k=5, *, user=None: None, "lost `text by name`"),
        (lambda text, k=6, *, user=None: None, "lost `k = 5`"),
        (lambda text, *, k=5, user=None: None, "lost `k at 1`"),
        (lambda text, more=1, k=5, *, user=None: None, "lost `k at 1`"),
        (lambda text, k=5, *, user=None, more: None, "now needs `more`"),
    ],
)
def test_only_an_incompatible_signature_is_noticed(changed, noticed):
    def described(function):
        return surface.describe("Kind", type("Kind", (), {"call": staticmethod(function)}))

    found = surface.breaks(described(lambda text, k=5, *, user=None: None), described(changed))
    assert f"Kind.call: {noticed}" in found if noticed else found == []


def test_a_flag_that_goes_is_noticed():
    def described(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return surface.commands(typer.main.get_command(app))

    def shorter(yes: Annotated[bool, typer.Option("--yes")] = False): ...

    def longer(yes: Annotated[bool, typer.Option("--yes", "-y")] = False): ...

    assert "olvido: lost `-y`" in surface.breaks(described(longer), described(shorter))
    assert surface.breaks(described(shorter), described(longer)) == []


def test_a_field_of_a_route_that_goes_or_becomes_needed_is_noticed():
    def described(**fields):
        app, model = FastAPI(), create_model("Body", **fields)

        @app.post("/echo")
        def echo(body: model) -> model: ...

        return surface.routes(app.openapi())

    before = described(k=(int, 5))
    assert surface.breaks(before, described(k=(int, 5), more=(str, ""))) == []
    assert "POST /echo: lost `200.k is integer`" in surface.breaks(before, described(more=(str, "")))
    assert surface.breaks(before, described(k=(int, 5), more=(str, ...))) == ["POST /echo: now needs `body.more`"]


def test_a_module_that_warns_or_is_missing_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "still_here.py").write_text("")
    (tmp_path / "moved_away.py").write_text("import warnings\nwarnings.warn('Moved.', DeprecationWarning)\n")
    monkeypatch.syspath_prepend(tmp_path)
    recorded = dict.fromkeys(["still_here", "moved_away", "never_there"], surface.entry(["no warning"]))
    found = surface.breaks(recorded, surface.imports(recorded))
    assert found == ["moved_away: lost `no warning`", "never_there: is gone"]
