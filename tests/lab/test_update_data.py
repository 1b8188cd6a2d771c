"""The files under `data/updates` are well formed, and the benchmark on them counts rightly."""

import json
from pathlib import Path

import pytest

from olvido import InputError
from olvido.lab.bench import memory, updates
from olvido.lab.labelled_updates import Later, Message, Said, Turn, read_blocks, read_messages
from olvido.lab.reader.train import UPDATE_ROUNDS
from olvido.records import no_progress

DATA = Path(__file__).parents[2] / "data" / "updates"


def test_nothing_that_is_reported_on_is_trained_on():
    blocks = [block for part in UPDATE_ROUNDS for path in (DATA / part).iterdir() for block in read_blocks(path)]
    trained = {(old.text, one.said.text) for block in blocks for old in block.earlier.values() for one in block.later}
    cases = [case for part in updates.PRESETS.values() for case in updates.read_cases(DATA / part / "pairs.jsonl")]
    assert len(trained) > 10_000 and len(cases) > 800 and read_messages(DATA / "claims" / "messages.txt")
    assert not sum((case.earlier, case.later) in trained for case in cases)


def test_the_formats_are_read(tmp_path):
    (path := tmp_path / "x.txt").write_text("a | tue\nb | rain\nends a, same b | @a >> A: ok >> thu\nnone | hi\n")
    [block] = read_blocks(path)
    said = Said("thu", (Turn("user", "tue"), Turn("assistant", "ok")))
    assert block.later == [Later(said, True, {"a": "ends", "b": "same"}), Later(Said("hi"), False, {})]
    path.write_text("U: yo >> - hi || + i sail")
    assert read_messages(path) == [Message((Turn("user", "yo"),), [("hi", False), ("i sail", True)])]


@pytest.mark.parametrize("line", ["ends b | x", "stops a | x", "holds | @z >> x", "holds x"])
def test_a_fault_is_given_with_its_line(tmp_path, line):
    (path := tmp_path / "x.txt").write_text(f"a | tue\n{line}")
    with pytest.raises(InputError, match="line 2"):
        read_blocks(path)


def test_the_benchmark_counts_hits_misses_and_bystanders(tmp_path):
    moved, cat = {"earlier": "i live in leeds", "later": "i just moved to york"}, {"later": "i have a cat"}
    stale = {"M_old": moved["earlier"], "M_new": moved["later"], "type": "T1"}
    history = {"id": "h", "language": "en", "sessions": [{"turns": [{"role": "user", "content": "i sail"}]}]}
    files = {
        "updates/held-out/pairs.jsonl": "\n".join(map(json.dumps, [moved, moved | cat, moved | cat | {"ends": False}])),
        "updates/held-out/bystanders.txt": "i play the oboe\nmy home is in leeds",
        "stale/pairs.jsonl": json.dumps(stale),
        "erasure/held-out/h.json": json.dumps(history),
    }
    with pytest.raises(InputError, match="missing"):
        memory.run("updates", tmp_path, None, None, no_progress, cases=tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = memory.run("updates", tmp_path, None, None, no_progress, cases=tmp_path)["results"]["olvido"]
    names = "changes_found lookalikes_retired crowd_changes_found crowd_bystanders_retired_in_20_changes stale_direct"
    assert [found[name] for name in names.split()] == [0.5, 0, 0.5, 10, 1]
    assert (found["search_in_first_4"], found["add_n"]) == (1, 1)
