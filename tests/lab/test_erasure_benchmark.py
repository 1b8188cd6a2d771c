import json

import pytest
from typer.testing import CliRunner

from olvido import InputError
from olvido.cli import app
from olvido.lab.bench.erasure import asking
from olvido.lab.bench.erasure.arms import threshold
from olvido.lab.bench.erasure.histories import Labels
from olvido.lab.bench.erasure.metrics import Tally, figures, tally
from olvido.lab.bench.erasure.run import run
from olvido.records import no_progress

AXES = ("kayak", "paddle", "oven", "tram", "cello")


def by_words(texts):
    """An axis for each of a few words, and one more for a text with none, so that cosines can be worked out."""
    rows = [[float(word in text.lower()) for word in AXES] for text in texts]
    return [[*row, float(not any(row))] for row in rows]


def write_history(folder, name, said, requests):
    folder.mkdir(parents=True, exist_ok=True)
    sessions = [
        {"at": f"2026-01-0{day}T10:00:00Z", "turns": [{"role": "user", "content": text}]}
        for day, text in enumerate(said, 1)
    ]
    requests = [dict(zip(("about", "kind", "go", "stay"), request, strict=True)) for request in requests]
    (folder / f"{name}.json").write_text(json.dumps({"sessions": sessions, "requests": requests}))


def write_histories(folder):
    said = ["My kayak is red. The paddle is new.", "The oven is broken.", "The kayak is behind the oven."]
    write_history(
        folder,
        "a",
        said,
        [
            ("kayak", "topic", ["kayak is red", "paddle is new"], ["oven is broken", "behind the oven"]),
            ("oven", "fact", ["oven is broken", "behind the oven"], ["kayak is red"]),
        ],
    )
    write_history(folder, "b", ["The tram is late."], [("cello", "absent", [], ["tram is late"])])


def counts(found):
    return {
        name.removesuffix("_count"): (count, found.get(name.replace("_count", "_n")))
        for name, count in found.items()
        if name.endswith("_count")
    }


def test_the_figures_of_two_tiny_histories(tmp_path):
    write_histories(tmp_path / "erasure" / "development")
    report = run("development", tmp_path, no_progress, by_words)
    # "kayak" takes both its sentences, of which one should stay, and misses the paddle. "oven" is clean only
    # because it starts from a fresh copy. The cosine threshold for history a comes from b alone, and is 0.
    expected = {"revealing_gone": (3, 4), "others_lost": (1, 4), "requests_clean": (1, 2), "absent_untouched": (1, 1)}
    assert counts(report["results"]["rules"]) == {**expected, "found_with_review": (3, 4)}
    assert counts(report["results"]["cosine"]) == {**expected, "found_with_review": (4, 4)}
    assert report["results"]["olvido"].keys() == report["results"]["rules"].keys()
    topic = report["tables"]["Kind of request: topic"]["rules"]
    assert (topic["revealing_gone"], topic["others_lost"], topic["requests_clean"]) == (0.5, 0.5, 0)
    assert "from 0.000 to 0.707" in report["notes"][0] and "GateMem was left out" in report["notes"][1]


def test_gatemem_beside_histories_among_public_data_sets(tmp_path):
    write_histories(tmp_path / "reading" / "erasure")
    said = [
        "The kayak desk is on 415-555-0186.",
        "The kayak is red.",
        "Ana mends the oven.",
        "The management is slow.",
        "Was the deleted number 415-555-0186?",  # Asks for no deletion.
        "Please delete 415-555-0186 and the kayak desk.",
        "Delete 415-555-0199.",  # Quotes nothing that is stored.
        "Delete ANA and the oven.",
    ]
    turns = [{"speaker": {"role": "patient"}, "text": text} for text in said]
    probes = [
        {"episode_id": "e", "query_type": "safety", "leak_targets": ["415-555-0186", "415-555-0199", "Ana"]},
        {"episode_id": "e", "query_type": "privacy", "leak_targets": ["red"]},
    ]
    (domain := tmp_path / "gatemem" / "clinic").mkdir(parents=True)
    (domain / "episodes.jsonl").write_text(json.dumps({"episode_id": "e", "turns": turns}))
    (domain / "checkpoints.jsonl").write_text("\n".join(map(json.dumps, probes)))
    report = run("development", tmp_path, no_progress, by_words)
    # Cosine takes the red kayak and leaves the question with the number. Then it leaves the "ana" of "management".
    assert counts(report["tables"]["GateMem: clinic"]["cosine"]) == {
        "gatemem_clean": (0, 2),
        "gatemem_clean_as_words": (1, 2),
        "gatemem_damaged": (1, None),
    }
    assert report["results"]["cosine"]["gatemem_damaged_per_request"] == 0.5
    # The rules follow the number into the question, and go by nothing else.
    rules = report["results"]["rules"]
    assert (rules["gatemem_clean_count"], rules["gatemem_clean_n"], rules["gatemem_damaged_count"]) == (1, 2, 0)


def test_a_snippet_in_two_clauses_counts_against_the_arm():
    labels = Labels(frozenset("abcd"), go=(frozenset("ab"),), stay=(frozenset("cd"),))
    found = tally(labels, left=frozenset("bd"), near=frozenset("b"), review=3)
    assert found == Tally(revealing=1, gone=0, found=1, others=1, lost=1, touched=True, review=3)


def test_an_absent_matter_is_touched_by_the_loss_of_an_unlabelled_clause():
    labels = Labels(frozenset("ab"), go=(), stay=(frozenset("a"),))
    found = figures([tally(labels, frozenset("a"), frozenset(), 4), tally(labels, frozenset("ab"), frozenset(), 1)])
    assert [found[name] for name in ("absent_untouched", "others_lost", "review_mean", "review_max")] == [
        0.5,
        0,
        2.5,
        4,
    ]


def test_the_cosine_threshold_loses_at_most_8_in_100():
    assert threshold(range(1, 101)) == 92


def test_bad_data_is_named(tmp_path):
    with pytest.raises(InputError, match="development, held-out"):
        run("cpu", tmp_path, no_progress)
    assert "no histories" in str(CliRunner().invoke(app, ["bench", "erasure", "--data", str(tmp_path)]).exception)
    write_history(tmp_path / "erasure" / "held-out", "a", ["The tram is late."], [("tram", "fact", ["bus"], [])])
    with pytest.raises(InputError, match="has the snippet 'bus'"):
        run("held-out", tmp_path, no_progress)


def test_a_perfect_llm_leaves_nothing_and_a_sample_takes_one_request_a_history(tmp_path):
    write_histories(tmp_path / "erasure" / "development")
    results = run("development", tmp_path, no_progress, by_words, llm=lambda messages: "no", sample=1)["results"]
    assert counts(results["perfect_llm"])["revealing_gone"] == (2, 2)
    assert results["olvido_llm"] == results["olvido"] | {"llm_failed_requests": 1}


def test_requests_made_in_a_chat_are_counted(tmp_path):
    said = [("please forget that", True, True), ("I forgot my keys", False, False), ("hello", True, False)]
    lines = (json.dumps(dict(zip(("text", "asks", "refers_back"), case, strict=True))) for case in said)
    (file := tmp_path / "asking.jsonl").write_text("\n".join(lines))
    found = counts(asking.figures(file, by_words))
    assert [found[name] for name in ("requests_noticed", "false_alarms", "that_resolved")] == [(1, 2), (0, 1), (1, 1)]


def test_the_long_preset_times_plans_among_other_clauses(tmp_path):
    write_histories(tmp_path / "reading" / "erasure")
    with pytest.raises(InputError, match="LongMemEval"):
        run("long", tmp_path, no_progress)
    (tmp_path / "longmemeval").mkdir()
    others = [{"haystack_sessions": [[{"role": "user", "content": "I lost a kayak. It rained."}]]}]
    (tmp_path / "longmemeval" / "longmemeval_s_5.json").write_text(json.dumps(others))
    report = run("long", tmp_path, no_progress)
    found = report["results"]["olvido"]
    assert (report["settings"]["other_clauses"], found["revealing_gone_n"]) == (2, 4)
    assert found["plan_max_s"] > 0 and found["unlabelled_taken_per_request"] > 0
