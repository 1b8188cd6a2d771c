"""The architecture page's walks through the files, held to a trace of the real calls."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from manual import ROOT, text_of

import olvido

PACKAGE = Path(olvido.__file__).parent
PAGE = text_of("architecture.md")
FOLLOWED = ("memory/", "forget/")


def section(heading):
    return PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def steps(heading):
    return re.findall(r"^\d+\. `(.*?)`", section(heading), re.MULTILINE)


def traced(call):
    """The call's result, and the package's files in the order that they first do more than make an object."""
    entered = {}

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_name not in ("__init__", "<module>"):
            entered.setdefault(frame.f_code.co_filename)

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        result = call()
    finally:
        sys.setprofile(before)
    return result, [path.relative_to(PACKAGE).as_posix() for path in map(Path, entered) if PACKAGE in path.parents]


@pytest.fixture
def ana(memory):
    told = memory.add("I live in Oslo and am allergic to penicillin.", user_id="ana")
    memory.derive("Ana has a drug allergy.", sources=told, user_id="ana")
    return memory


def test_a_forget_of_records_goes_through_the_listed_files(ana):
    listed = steps("One forget")
    assert 0 < len(listed) == len(set(listed)) <= 15
    receipt, entered = traced(lambda: ana.forget(user_id="ana", about="penicillin allergy"))
    assert receipt.counts["derived_erased"] and receipt.places["records"].figures["scanned"]
    assert [path for path in listed if path not in entered] == []

    [aside] = [paragraph for paragraph in section("One forget").split("\n\n") if "only asked" in paragraph]
    only_asked = re.findall(r"`(.*?)`", aside)
    assert set(only_asked) <= set(entered) - set(listed)
    lost_elsewhere = receipt.places["caches"].figures["caches"], receipt.places["weights"].figures["adapters"]
    assert (*lost_elsewhere, receipt.counts["threads"]) == (0, 0, 0)

    working = [path for path in entered if path.startswith(FOLLOWED) and path not in only_asked]
    assert working == [path for path in listed if path.startswith(FOLLOWED)]


def test_an_add_goes_through_the_listed_files(ana):
    turns = [{"role": "user", "content": "I moved to Bergen."}, {"role": "assistant", "content": "Noted."}]
    _, entered = traced(lambda: ana.add(turns, user_id="ana"))
    assert set() < set(steps("One add")) <= set(entered)


def test_a_recall_goes_through_the_listed_files(ana):
    _, entered = traced(lambda: ana.recall("where does she live?", user_id="ana"))
    assert set() < set(steps("One recall")) <= set(entered)


def test_the_layers_are_those_that_the_linter_holds():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    shown = []
    for number, packages in re.findall(r"^\| (\d?) ?\| (`.*?) \|", section("Seven layers"), re.MULTILINE):
        shown += [set()] if number else []
        shown[-1].update(re.findall(r"`(\w+)", packages))
    *upper, plain = [set(re.findall(r"\w+", layer)) for layer in layers]
    assert shown[:-1] == upper and shown[-1] <= plain
