"""The store remembers its places and its guard setting, for every process."""

import json
import shutil

import pytest
from helpers import hashed, on_disk, reply, run

from olvido import Finding, InputError, Memory, NoMatchError, restore_backup


class Lines:
    def __init__(self, name, *lines, broken=False):
        self.name, self.lines, self.broken = name, list(lines), broken

    def preview(self, erasure):
        return sum(line in (*erasure.texts, *erasure.user_ids) for line in self.lines)

    def erase(self, erasure):
        if self.broken:
            raise OSError
        self.lines = [line for line in self.lines if line not in (*erasure.texts, *erasure.user_ids)]

    def check(self, erasure):
        return Finding("erased", "Looked at each line.")


def command(store, *arguments):
    done = run("from olvido.cli import main; main()", *arguments, "--store", store, "--json")
    return json.loads(done.stdout)


def forget_elsewhere(store):
    with Memory(store, embedder=hashed) as memory:
        return memory.forget(user_id="ana", about="epilepsy", match="literal")


def test_a_forget_from_the_command_line_waits_for_the_applications_place(fast, store):
    fast.register(logs := Lines("logs", "I have epilepsy.", "I sail."))
    fast.add("I have epilepsy.", user_id="ana")
    assert command(store, "places") == ["logs"]
    first = command(store, "forget", "--user", "ana", "--everything", "--yes")
    assert (first["outcome"], first["places"]["logs"]["status"], len(logs.lines)) == ("pending", "pending", 2)
    assert not on_disk(store, "epilepsy")
    with Memory(store, embedder=hashed) as server:
        assert (server.resumed, server.engine.resume(routine=True)) == ([], [])
    [second] = fast.resume()
    assert (second.outcome, second.follows, logs.lines) == ("erased", first["id"], ["I sail."])


def test_unregistering_is_on_the_log_and_ends_the_wait(fast, store):
    fast.register(Lines("crm"))
    fast.add("I have epilepsy.", user_id="ana")
    with Memory(store, embedder=hashed) as other:
        plan = other.forget(user_id="ana", everything=True, dry_run=True)
        assert (plan.outcome, plan.out_of_reach) == ("pending", ("crm",))
        assert other.forget(plan=plan).outcome == "pending"
        with pytest.raises(InputError, match="No place"):
            other.unregister("records")
        other.unregister("crm")
        [receipt] = other.resume()
        assert (receipt.status, receipt.places["crm"].status, other.places()) == ("complete", "not_covered", [])
    events = [json.loads(row.entry) for row in fast.engine.store.log()]
    assert [entry["event"] for entry in events if entry.get("place") == "crm"] == ["register", "unregister"]
    assert "crm" not in forget_elsewhere(store).places


def test_a_place_in_ram_holds_no_job_open(fast, store):
    fast.register(Lines("cache", broken=True), lasting=False)
    fast.add("I have epilepsy. I sail.", user_id="ana")
    assert (forget_elsewhere(store).outcome, fast.places()) == ("erased", [])
    assert fast.forget(user_id="ana", everything=True).outcome == "pending"
    fast.close()
    with Memory(store, embedder=hashed) as later:
        assert [(r.status, r.places["cache"].status) for r in later.resumed] == [("complete", "unreachable")]


@pytest.mark.parametrize(
    ("user", "outcome", "status"), [("bo", "erased", "erased"), ("Bo", "no_such_user", "untouched")]
)
def test_a_user_whom_only_the_application_knows(fast, user, outcome, status):
    fast.register(Lines("logs", "bo"))
    receipt = fast.forget(user_id=user, everything=True)
    assert (receipt.outcome, receipt.places["logs"].status) == (outcome, status)


@pytest.mark.parametrize("guard", [False, True])
def test_the_guard_setting_holds_for_a_process_that_gives_none(store, guard):
    Memory(store, embedder=hashed, guard=not guard).close()
    with Memory(store, embedder=hashed, guard=guard) as memory:
        memory.add("I have epilepsy.", user_id="ana")
    assert bool(forget_elsewhere(store).counts["fingerprints"]) == guard
    with Memory(store, embedder=hashed, guard=True) as memory:
        assert memory.add(reply("You have epilepsy."), user_id="ana").withheld == guard


def test_a_restore_has_what_was_set_since_the_backup(fast, store, tmp_path):
    fast.add("I have epilepsy.", user_id="ana")
    journal = fast.backup(tmp_path / "backup").journal
    fast.register(Lines("logs"))
    fast.close()
    Memory(store, embedder=hashed, guard=False).close()
    shutil.rmtree(store)
    restore_backup(tmp_path / "backup", store, journal=journal)
    receipt = forget_elsewhere(store)
    assert (receipt.places["logs"].status, receipt.counts["fingerprints"]) == ("pending", 0)


def test_a_plan_and_expect_match_count_what_only_the_application_has(fast):
    fast.register(logs := Lines("logs", "bo"))
    assert fast.forget(user_id="bo", everything=True, dry_run=True, expect_match=True).outcome == "erased"
    assert (fast.forget(user_id="bo", everything=True, expect_match=True).outcome, logs.lines) == ("erased", [])
    with pytest.raises(NoMatchError):
        fast.forget(user_id="bo", everything=True, expect_match=True)
