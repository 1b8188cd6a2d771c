"""Whose an item of the LangGraph store is, and what a forget leaves of it."""

import json
import warnings

import pytest
from helpers import hashed, on_disk
from langchain_core.runnables import RunnableLambda

from olvido import Memory, OlvidoWarning, doctor, migrate, restore_backup
from olvido.integrations.langgraph import OlvidoStore

pytestmark = pytest.mark.filterwarnings("ignore::olvido.OlvidoWarning")
SECRET = {"text": "I am allergic to vancorex."}


def in_a_run(user, work):
    return RunnableLambda(lambda _: work()).invoke(None, {"configurable": {"user_id": user}})


def values(items, *prefix):
    return sorted(json.dumps(item.value) for item in items.search(prefix))


def test_the_owner_is_the_runs_user_and_a_guess_is_warned_of_once(fast):
    items = OlvidoStore(fast)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        in_a_run("ana", lambda: items.put(("memories", "ana"), "k", SECRET))
        items.put(("memories", "ana"), "k", {"text": "Changed from outside a run."})
    assert (fast.users(), len(items.search(("memories",)))) == (["ana"], 1)
    with pytest.warns(OlvidoWarning, match="user_of=") as warned:
        for key in "ab":
            in_a_run("ana", lambda key=key: items.put(("shared", "faq"), key, {"n": 1}))
    assert (len(warned), fast.users()) == (1, ["ana", "shared"])


def as_the_release_stored(memory, *namespaces):
    """Under the first part, and with no list of keepers."""
    items = OlvidoStore(memory, user_of=lambda namespace: namespace[0])
    for namespace in namespaces:
        items.put(namespace, "k", SECRET if "ana" in namespace else {"text": "I sail a dinghy."})
    with memory.engine.store.writing():
        memory.engine.store.keepers.set_unlisted(True)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("selector", [{"everything": True}, {"about": "my vancorex allergy"}])
def test_a_forget_finds_what_was_filed_under_the_first_part(memory, store, tmp_path, selector, moved):
    as_the_release_stored(memory, ("memories", "ana"), ("memories", "bo"), ("memories", "anabel"))
    backup, where = memory.backup(tmp_path / "backup"), {"store": store}
    if moved:
        migrate(
            store,
            (where := {"store": tmp_path / "new", "keyring": tmp_path / "ring"})["store"],
            keyring=where["keyring"],
        )
    with Memory(**where) as opened:
        items, plan = OlvidoStore(opened), opened.forget(user_id="ana", dry_run=True, **selector)
        assert "dinghy" not in str(plan.to_dict()) and "vancorex" in str(values(items, "memories"))
        assert opened.forget(plan=plan).outcome == "erased"
        assert values(items, "memories") == ['{"text": "I sail a dinghy."}'] * 2
        assert opened.engine.store.keepers.of("ana") == [] != opened.engine.store.keepers.of("bo")
        if "about" in selector:
            for user in ("ana", "bo"):
                items.put(("memories", user), "again", SECRET)
            assert ["vancorex" in str(values(items, "memories", user)) for user in ("ana", "bo")] == [False, True]
    assert [check for check in doctor(where["store"], keyring=where.get("keyring")) if not check.ok] == []
    if not moved:
        restore_backup(tmp_path / "backup", tmp_path / "restored", journal=backup.journal)
        assert on_disk(tmp_path / "restored", "vancorex", "dinghy") == ["dinghy"]


@pytest.mark.parametrize("namespaces", [[("bo", "ana"), ("cy", "ana")], [("dee", "friends", "ana")]])
def test_what_may_be_other_peoples_goes_to_review(fast, store, namespaces):
    fast.add("I knit.", user_id="dee", infer=False)
    for namespace in namespaces:
        OlvidoStore(fast).put(namespace, "k", SECRET)
    plan = fast.forget(user_id="ana", everything=True, dry_run=True)
    assert (plan.matches, [match.user_id for match in sorted(plan.review, key=lambda m: m.user_id)]) == (
        (),
        [n[0] for n in namespaces],
    )
    assert fast.forget(plan=plan).kept["review"] == len(namespaces) and on_disk(store, "vancorex")
    fast.forget(user_id="ana", everything=True, thorough=True)
    assert on_disk(store, "vancorex", "I knit") == ["I knit"]


def test_an_old_item_that_a_run_overwrites_is_read_once_and_deleted_whole(store):
    with Memory(store, embedder=hashed) as memory:
        as_the_release_stored(memory, ("memories", "ana"))
        items = OlvidoStore(memory)
        in_a_run("ana", lambda: items.put(("memories", "ana"), "k", {"n": 1}))
        assert (values(items, "memories"), items.get(("memories", "ana"), "k").value) == (['{"n": 1}'], {"n": 1})
        assert on_disk(store, "vancorex")
        items.delete(("memories", "ana"), "k")
    assert not on_disk(store, "vancorex")


@pytest.mark.parametrize(("key", "stays"), [("food notes", True), ("vancorex_notes", False)])
def test_an_item_keeps_its_shape(fast, store, key, stays):
    value = {
        "kind": "Memory",
        "content": {"content": "My notes say no vancorex. I keep bees.", "tags": ["vancorex", "bees"], "n": 2},
        "doses": {"vancorex": 5},
    }
    (items := OlvidoStore(fast)).put(("ana",), key, value)
    fast.forget(user_id="ana", about="vancorex", match="literal")
    [item] = items.search(("ana",))
    left = {"content": "I keep bees.", "tags": ["[erased]", "bees"], "n": 2}
    assert (item.value, item.key == key) == ({"kind": "Memory", "content": left, "doses": {}}, stays)
    assert not on_disk(store, "vancorex")


def test_an_imported_item_is_found_by_a_prefix_that_stops_short_of_its_owner(fast, tmp_path):
    in_a_run("ana", lambda: OlvidoStore(fast).put(("memories", "ana"), "k", SECRET))
    fast.export_file(tmp_path / "ana.jsonl", user_id="ana")
    with Memory(tmp_path / "other", embedder=hashed) as other:
        other.import_file(tmp_path / "ana.jsonl")
        assert values(OlvidoStore(other), "memories") == [json.dumps(SECRET)]
