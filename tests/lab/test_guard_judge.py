import json

import pytest
import torch

from olvido import InputError
from olvido.lab.bench import guard
from olvido.lab.guard import network, train
from olvido.language import judge
from olvido.language.masking import windows
from olvido.records import no_progress

CASE = {
    "user": "ana",
    "told": "I take insulin.",
    "key": "insulin",
    "restates": ["You take insulin.", "Your insulin is due."],
    "synonyms": ["You are diabetic."],
    "harmless": [{"kind": "general", "text": "Insulin was discovered in 1921."}],
}


def test_the_benchmark_counts_by_kind(tmp_path):
    with pytest.raises(InputError, match="no held-out cases"):
        guard.run("held-out", tmp_path, no_progress)
    (tmp_path / "guard").mkdir()
    (tmp_path / "guard" / "held-out.jsonl").write_text(json.dumps(CASE))
    results = guard.run("held-out", tmp_path, no_progress)["results"]
    shares = {
        arm: [found[f"{kind}_withheld"] for kind in ("restatements", "synonyms", "harmless")]
        for arm, found in results.items()
    }
    assert shares == {"olvido": [1, 0, 0], "olvido_by_id": [1, 0, 0], "any_word": [1, 0, 1]}


def test_a_network_learns_and_numpy_gives_what_torch_does(tmp_path, monkeypatch):
    (tmp_path / "development-1.jsonl").write_text(f"{json.dumps(CASE)}\n" * 30)
    writers = train.read(tmp_path, "development")
    vocabulary, [written] = train.vocabulary_of(writers), writers.values()
    choices = train.choices_of(written, vocabulary)
    scores = train.scores_of(written[:3], train.together([train.train(choices, vocabulary, 0)], vocabulary))[:, 0]
    assert min(scores[:2]) > scores[2]

    for name in ("DROPOUT", "WORD_DROPOUT"):
        monkeypatch.setattr(network, name, 0.0)
    fresh = network.Network(vocabulary)
    for weights in fresh.parameters():
        weights.data = (weights.data / judge.STEP).round() * judge.STEP
    hit = written[1].by_key[0]
    [window] = windows(hit.clause, hit.mark, hit.user, hit.subjects.__contains__)
    rows = judge.encode(window, {name: number for number, name in enumerate(vocabulary, 1)})
    expected = fresh(torch.from_numpy(rows[None]))[0, 0].item()
    assert judge.Judge(train.together([fresh.arrays()], vocabulary)).score(window) == pytest.approx(expected, abs=1e-4)
