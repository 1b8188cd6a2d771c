"""Each `paper` preset, cut down to a step, on a tiny model: every stream, method and length that it names is run."""

import json
from dataclasses import replace

from test_editing import TEXT
from test_unlearning_benchmark import SMALL, write_data

from olvido.lab.bench.editing import run as editing
from olvido.lab.bench.supersession import run as supersession
from olvido.lab.bench.supersession.arms import Models
from olvido.lab.bench.unlearning import run as unlearning
from olvido.records import no_progress
from olvido.weights.editing import workbench


def cut(monkeypatch, benchmark, **sizes):
    monkeypatch.setitem(benchmark.PRESETS, "paper", preset := replace(benchmark.PRESETS["paper"], **sizes))
    return preset


def test_unlearning(tiny, tmp_path, monkeypatch):
    tofu = {"tofu_forget": 4, "tofu_retain": 4, "tofu_utility": 2}
    preset = cut(monkeypatch, unlearning, epochs=1, rounds=1, seeds=(0,), forgets=2, **tofu, **SMALL)
    write_data(tmp_path)
    (tmp_path / "tofu/forget01_perturbed.json").rename(tmp_path / "tofu/forget10_perturbed.json")
    tables = unlearning.run(str(tiny), "paper", tmp_path, None, 1, no_progress)["tables"]
    for name in ("TOFU", *(f"{dataset}, forgetting 8" for dataset in preset.datasets)):
        assert list(tables[name]) == ["original", "olvido", *preset.methods]
    small = replace(preset, main_table_only=True, methods=("sbu",), datasets=("medmcqa",))
    monkeypatch.setitem(unlearning.PRESETS, "main-table", small)
    report = unlearning.run(str(tiny), "main-table", tmp_path, tmp_path, 1, no_progress)
    assert (list(report["parts"]), list(report["results"])) == (["medmcqa-8-0"], ["original", "olvido", "sbu"])
    assert unlearning.pictures(report, tmp_path)[0].stat().st_size


def test_editing(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(workbench, "COVARIANCE_TOKENS", 256)
    cut(monkeypatch, editing, edits=1, scenarios=1, singles=1, passages=1, meta_steps=1)
    edit = {"prompt": "BBC One, by", "target_new": "Sega", "subject": "BBC One", "rephrase_prompt": "BBC One is from"}
    files = {"wikitext2/valid.txt": TEXT, "wikitext2/test.txt": TEXT, editing.COUNTERFACT: json.dumps([edit])}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    report = editing.run(str(tiny), "paper", tmp_path, None, (), None, 1, no_progress)
    tables = [report["results"], report["tables"]["scenario"], report["tables"]["counterfact"]]
    assert [list(table) for table in tables] == [list(editing.EDITORS)] * 3
    assert [table["olvido"]["single_edit_success"] for table in tables] == [1, 1, 1]


def test_supersession(tiny, monkeypatch):
    monkeypatch.setattr(supersession.arms, "token_limit", lambda budget: 2)
    preset = cut(monkeypatch, supersession, episodes=1, slow=1)
    results = supersession.run([Models(str(tiny))], "paper", None, None, 1, no_progress)["results"]
    assert list(results["olvido"]) == list(results["notes"]) == [f"accuracy_{length}" for length in preset.lengths]
    assert list(results["notes_proportional"]) == [f"accuracy_{length}" for length in preset.proportional]
