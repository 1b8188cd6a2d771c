"""One user's long job keeps nobody else waiting. Each job is stopped midway, and the others go on meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from helpers import current, hashed, texts

from olvido import Memory, doctor
from olvido.forget import survey
from olvido.store import removals
from olvido.store.key_pages import KeyPages
from olvido.store.tables import Tables


@contextmanager
def stopped(monkeypatch, owner, name, job):
    """`job` runs in a thread, and waits inside its first call of `owner.name` until the block ends."""
    original, inside, go_on = getattr(owner, name), threading.Event(), threading.Event()

    def waiting(*arguments, **named):
        if not inside.is_set():
            inside.set()
            assert go_on.wait(20), "The others were kept waiting."
        return original(*arguments, **named)

    monkeypatch.setattr(owner, name, waiting)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job)
        assert inside.wait(20), future.result()
        try:
            yield future
        finally:
            go_on.set()
    future.result()


def lives_on(memory, user="bo"):
    [said] = memory.add("I sing.", user_id=user, infer=False)
    assert current(memory, user) == ["I sing."]
    receipt = memory.forget(user_id=user, ids=[said.id])
    assert receipt.status == "complete", receipt.places["records"]


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("whose", [{"user_id": "ana"}, {"all_users": True}])
def test_others_go_on_while_a_forget_is_worked_out(one, other, monkeypatch, whose, dry_run):
    one.add("I have epilepsy.", user_id="ana", infer=False)
    with stopped(
        monkeypatch, survey, "walk", lambda: one.forget(about="epilepsy", match="literal", dry_run=dry_run, **whose)
    ):
        lives_on(one), lives_on(other)
        other.add("My epilepsy is worse. I sail.", user_id="ana", infer=False)
        other.add("I have epilepsy too.", user_id="cy", infer=False)
    # What was said meanwhile goes too.
    assert len(current(other)) == (3 if dry_run else 1)
    assert len(current(other, "cy")) == (dry_run or "user_id" in whose)


@pytest.mark.parametrize("verb", ["add", "forget", "hold"])
def test_on_postgresql_others_write_while_one_waits_for_the_keyring(where, one, monkeypatch, verb):
    if "postgres" not in str(where["store"])[:10]:
        pytest.skip("SQLite has one writer at a time.")
    [said] = one.add("I have epilepsy. I sail.", user_id="ana", infer=False)
    jobs = {
        "add": lambda: one.add("I ski.", user_id="someone new", infer=False),
        "forget": lambda: one.forget(user_id="ana", about="epilepsy", match="literal"),
        "hold": lambda: one.hold(said, user_id="ana"),
    }
    with stopped(monkeypatch, KeyPages, "mint", jobs[verb]):
        lives_on(one)
    assert one.verify().ok


def test_many_users_at_once_leave_one_unbroken_log(where, one, other):
    def work(number):
        for _ in range(4):
            lives_on((one, other)[number % 2], f"user {number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (one.verify().problems, one.verify().entries, one.users()) == ((), 64, [])
    assert [check for check in doctor(where["store"], keyring=where["keyring"]) if not check.ok] == []


@pytest.mark.parametrize(("kept", "whole"), [(64, False), (1, True)])
def test_a_removal_reaches_another_process_as_a_difference(where, one, other, monkeypatch, kept, whole):
    monkeypatch.setattr(removals, "KEPT", kept)
    [said] = one.add("I have epilepsy. I sail. I ski.", user_id="ana", metadata={"dx": "epilepsy"})
    one.derive("A neurology summary.", sources=[said], user_id="ana")
    assert len(current(other)) == 4
    one.forget(user_id="ana", about="epilepsy", match="literal")
    one.add("I knit.", user_id="ana")
    one.forget(user_id="ana", about="ski", match="literal")
    loads, load = [], Tables.load
    monkeypatch.setattr(Tables, "load", lambda store, user, since: loads.append(since) or load(store, user, since))
    assert (current(other), loads == [0]) == (["I knit.", "I sail."], whole)
    with Memory(**where, embedder=hashed) as fresh:
        assert other.export(user_id="ana") == fresh.export(user_id="ana")
    assert other.add({"role": "assistant", "content": "I have epilepsy."}, user_id="ana").withheld == 1
    assert texts(other.transcript(user_id="ana")) == ["I sail.", "I knit."]
