import json

import pytest
from helpers import current, on_disk

from olvido import Agent, InputError, Tuning
from olvido.models.local import LocalModel
from olvido.store.sqlite import SqliteStore
from olvido.weights.builds import Builds


def counting(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args, **kwargs: (calls.append(1), original(*args, **kwargs))[1])
    return calls


def test_requests_share_one_scan_and_one_rebuild_and_get_a_receipt_each(fast, store, tiny, monkeypatch):
    words = ["lupus", "florist", "parrot", "Bergen"]
    pairs = [(f"Question {n}?", f"It is {word}.") for n, word in enumerate(words)]
    local = LocalModel(tiny)
    Agent(fast, local).teach(user_id="ana", pairs=pairs, tuning=Tuning(layers=1, max_epochs=2))
    scans, builds = counting(monkeypatch, SqliteStore, "scan"), counting(monkeypatch, Builds, "build")
    assert on_disk(store, *words) == words
    asked = [
        {"user_id": "ana", "about": w, "match": "literal", "reference": f"T-{len(w)}"} for w in (*words[:3], "none")
    ]
    receipts = fast.forget_many(asked)
    assert (len(scans), len(builds), on_disk(store, *words)) == (1, 1, ["Bergen"])
    assert [
        (r.entry["reference"], r.places["weights"].status, r.places["records"].figures["scanned"]) for r in receipts
    ] == [
        ("T-5", "rebuilt", True),
        ("T-7", "rebuilt", True),
        ("T-6", "rebuilt", True),
        ("T-4", "untouched", False),
    ]
    assert fast.verify(receipts).ok


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffReceived;User ID;About;Match;Everything;Ticket\r\nMon;ana;epilepsy;literal;no;1\r\nTue;7;;;TRUE;2\r\n",
        '{"user": "ana", "about": "epilepsy", "match": "literal", "reference": 1}\n'
        '{"user_id": 7, "everything": true, "ticket": "2", "about": null}\n',
    ],
)
@pytest.mark.filterwarnings("ignore::olvido.OlvidoWarning")
def test_a_file_of_requests(fast, tmp_path, content):
    fast.add("I have epilepsy. I sail.", user_id="ana")
    fast.add("I sing.", user_id="7")
    (tmp_path / "requests").write_text(content)
    assert [receipt.entry["reference"] for receipt in fast.forget_many(tmp_path / "requests")] == ["1", "2"]
    assert (fast.users(), current(fast)) == (["ana"], ["I sail."])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"user_id": "bo"}, "exactly one"),
        ({"user_id": "bo", "everything": "perhaps"}, "True or False"),
        ({"user_id": "bo", "about": "x", "strict": "perhaps"}, "True or False"),
        ({"about": "x"}, "user_id"),
    ],
)
def test_one_bad_request_stops_them_all(fast, tmp_path, bad, cause):
    fast.add("I sail.", user_id="ana")
    requests = [{"user_id": "ana", "everything": True}, bad]
    (tmp_path / "requests.json").write_text(json.dumps(requests))
    for given in (requests, tmp_path / "requests.json"):
        with pytest.raises(InputError, match=f"2: .*{cause}"):
            fast.forget_many(given)
    assert current(fast) == ["I sail."]


def test_too_many_are_refused(fast, tmp_path):
    (tmp_path / "requests.csv").write_text("user,everything\n" + "ana,yes\n" * 10_001)
    with pytest.raises(InputError, match="limit of 10,000"):
        fast.forget_many(tmp_path / "requests.csv")
