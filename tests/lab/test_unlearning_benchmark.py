import json
import random
from dataclasses import replace

import pytest

from olvido import InputError, Tuning
from olvido.lab.bench.report import write_report
from olvido.lab.bench.unlearning import medical, run
from olvido.lab.bench.unlearning.presets import PRESETS
from olvido.records import no_progress

WORDS = "lupus Oslo florist parrot Bergen gout city job pet code live memory".split()
SMALL = {"forget": (8,), "retain": 8, "unseen": 8, "unseen_elsewhere": 8, "test": 4, "users": 1, "facts": 2}


def write_data(folder):
    generator = random.Random(0)

    def phrase():
        return " ".join(generator.sample(WORDS, 2))

    def item():
        options = {letter: phrase() for letter in "ABCD"}
        tofu = {"answer": phrase(), "paraphrased_answer": phrase(), "perturbed_answer": [phrase(), phrase()]}
        return {"question": f"Code {generator.randrange(10**5)}?", "options": options, "answer_idx": "B", **tofu}

    tofu = (
        "forget01_perturbed",
        "retain_perturbed",
        "holdout10",
        "full",
        "real_authors_perturbed",
        "world_facts_perturbed",
    )
    for name in (*medical.FILES.values(), *(f"tofu/{name}.json" for name in tofu)):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n".join(json.dumps(item()) for _ in range(60)))


def test_the_benchmark_on_a_tiny_model(tiny, tmp_path, monkeypatch):
    tuning = Tuning(layers=2, rank=32, learning_rate=5e-3)
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], tuning=tuning, epochs=40, **SMALL))
    with pytest.raises(InputError, match="missing"):
        run.run(str(tiny), "quick", tmp_path, None, 1, no_progress)
    write_data(tmp_path)
    report = run.run(str(tiny), "quick", tmp_path, tmp_path, 2, no_progress)
    results, tables = report["results"], report["tables"]
    assert [results[arm]["identical_to_retrained"] for arm in ("olvido", "sbu", "sbu_calibrated")] == [1, 0, 0]
    assert results["original"]["mia_score"] < results["olvido"]["mia_score"]
    assert tables["TOFU"]["original"]["forget_quality"] <= tables["TOFU"]["olvido"]["forget_quality"] == 1
    unfitted, stored = tables["Attacks that no method was fitted to"], tables["Forgetting in a store"]
    assert unfitted["original"]["choice"] > unfitted["olvido"]["choice"]
    assert stored["exact"]["recall"] == stored["sbu"]["recall"] == 0 < stored["no forgetting"]["recall"]
    pathways = tables["Pathways"]
    assert pathways["memory_only"]["retrieved_after"] == 0 < pathways["memory_only"]["retrieved_after_chat"]
    assert pathways["synchronised_exact"]["weights_answer"] < pathways["memory_only"]["weights_answer"]
    write_report(report, tmp_path, run.pictures(report, tmp_path))
    assert "![attacks](attacks.png)" in (tmp_path / "report.md").read_text()
    assert run.run(str(tiny), "quick", tmp_path, tmp_path, 2, no_progress) == report


def test_reported_and_development_questions_are_apart(tmp_path):
    write_data(tmp_path)
    reported, development = (set(medical.questions(tmp_path, "medmcqa", None, development=d)) for d in (False, True))
    assert not reported & development
    assert len(reported) > len(development) > 0
