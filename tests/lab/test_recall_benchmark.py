import gzip
import json
from pathlib import Path

import pytest

from olvido import InputError
from olvido.lab.bench.recall import histories
from olvido.lab.bench.recall.answering import is_right
from olvido.lab.bench.recall.run import run
from olvido.records import no_progress

DATA = Path(__file__).parents[2] / "data"
OWN = """= 2025-03-04T18:20+01:00
1 a | Do you keep any animals?
2 u | bees, two hives
3 u | I drive a Skoda.
? reply | 2 | what animals do i keep | bees
? nothing | - | what is 17 times 23 | -
"""


@pytest.fixture
def data(tmp_path):
    turn = {"role": "user", "content": "I keep bees. ->-> 1,1", "id": 0, "time_anchor": "March-15-2024"}
    spoken = {"speaker": "Ilse", "dia_id": "D1:1", "text": "I keep bees."}
    asked = {"question": "What is kept?", "answer": "bees"}
    files = {
        "recall/held-out/a.txt": OWN,
        "profile/held-out/people.txt": "health | u | I have asthma. | asthma\n- | u | hello | -",
        "locomo/30.json": {
            "session_1_date_time": "1:56 pm on 8 May, 2023",
            "session_1": [spoken],
            "qa": [asked | {"evidence": ["D1:1"], "category": category} for category in (4, 5)],
        },
        "longmemeval/evidence_turns.json": [
            asked
            | {"question_id": id, "question_type": "kind", "question_date": "2023/04/10 (Mon) 23:07"}
            | {
                "haystack_dates": ["2023/04/10 (Mon) 14:47"],
                "haystack_sessions": [[turn | {"content": f"I keep {id}."}]],
            }
            for id in "abcdefgh"
        ],
        "beam/100K.jsonl.gz": {
            "id": 2,
            "chat": [{"batch_number": 1, "turns": [[turn]]}],
            "probing_questions": {"extraction": [asked | {"source_chat_ids": {"first": [0]}}], "abstention": [asked]},
        },
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        raw = (content if isinstance(content, str) else json.dumps(content)).encode()
        (tmp_path / name).write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
    return tmp_path


def test_every_arm_runs_on_every_set(data):
    report = run("held-out", data, data, "minilm", None, None, no_progress)
    assert set(report["results"]) == {"olvido", "olvido_k10", "olvido_reranked", "release", "bm25", "vectors", "hybrid"}
    assert report["results"]["olvido"] == dict.fromkeys(("locomo", "longmemeval", "beam", "messy"), 1)
    types, floor = report["tables"].values()
    assert (types["locomo"]["questions"], types["beam"]["questions"], floor["messy: nothing"]["empty"]) == (1, 1, 1)
    assert next(histories.beam(data)).turns[0].text == "I keep bees."


def test_answers_are_paired_and_kept(data):
    def dated(messages):
        return "bees" if "2025-03-04, user" in messages[-1]["content"] else "no idea"

    for llm in (dated, lambda messages: pytest.fail("It was asked again.")):
        results = run("answers", None, data, "minilm", llm, data, no_progress)["results"]
        assert (results["olvido"]["only_right"], results["release"]["right"]) == (1, 0)
    assert (is_right("on 7 May 2023", "7 May 2023"), is_right("in 2023", "7 May 2023")) == (True, False)


def test_the_profile_is_scored(data):
    found = run("profile", None, data, "minilm", None, None, no_progress)["results"]["olvido"]
    assert (found["health_held"], found["entries_unwanted"]) == (1, 0)


def test_missing_data_is_named(data):
    (data / "locomo/30.json").unlink()
    with pytest.raises(InputError, match="no locomo data"):
        run("held-out", data, data, "minilm", None, None, no_progress)


@pytest.mark.parametrize("folder", ["training", "held-out"])
def test_the_projects_own_questions_cite_turns_that_exist(folder):
    for history in histories.read(folder, histories.own, DATA / "recall" / folder):
        ids = {turn.id for turn in history.turns}
        assert len(ids) == len(history.turns)
        for question in history.questions:
            assert question.evidence <= ids
            assert bool(question.evidence) != (question.kind in (histories.NOTHING, histories.ABSENT))
