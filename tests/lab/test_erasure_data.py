"""The files under `data/erasure` are well formed. The held-out histories are left unread."""

from pathlib import Path

import pytest

from olvido import InputError
from olvido.lab.bench.erasure.histories import read_histories
from olvido.lab.labelled_chats import LabelledChat, Sentence, read_chats

DATA = Path(__file__).parents[2] / "data"


def test_each_development_history_has_its_snippets():
    histories = read_histories("development", DATA)
    assert len(histories) == len(list((DATA / "erasure" / "development").iterdir()))
    assert all(bool(case.go) != (case.kind == "absent") for history in histories for case in history.cases)


@pytest.mark.parametrize("path", sorted((DATA / "erasure").rglob("*.txt")), ids=lambda path: path.name)
def test_each_training_file_is_well_formed(path):
    wordings = {len(found) for chat in read_chats(path) for found in chat.requests.values()}
    assert wordings == {1 if path.name == "short-chats.txt" else 2}


def test_a_chat_is_read(tmp_path):
    (path := tmp_path / "chats.txt").write_text("A: my cat || drop Tib\nX: my dog\n- a | Hi | there\n=\nA Zoë | Tib\n")
    said = (Sentence("a", "Hi | there", frozenset()),), (Sentence("Zoë", "Tib", frozenset("A")),)
    assert read_chats(path) == [LabelledChat({"A": ("my cat", "drop Tib"), "X": ("my dog",)}, said)]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("A: cat\nA u Tib", "line 2: expected"),
        ("A: cat\nAB u | Tib", "line 2: B labels a sentence"),
        ("A: cat\nX: dog\nAX u | Tib", "line 3: X labels a sentence"),
        ("A: cat\nB: dog\nA u | Tib", "line 1: B labels no sentence"),
        ("A: cat\nA: dog\nA u | Tib", "line 2: declare each request once"),
        ("A: cat\nA u | Tib\n=", "line 1: this chat needs"),
        ("A: cat\nA u | Tib\n\n- u | hi", "line 4: this chat needs"),
    ],
)
def test_a_fault_is_given_with_its_line(tmp_path, text, fault):
    (path := tmp_path / "chats.txt").write_text(text)
    with pytest.raises(InputError, match=fault):
        read_chats(path)
