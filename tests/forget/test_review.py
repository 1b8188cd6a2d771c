"""The three bands, and changing a plan before it is carried out. The reader's scores are scripted."""

import threading

import pytest
from helpers import Scripted, chat, everything, hashed, run

from olvido import InputError, Memory, PlanChangedError, Reason

SURE, DOUBTFUL, FAR = "i owe the bank 4k", "cant afford the trip", "my bike is red"
SCORES = {"bank": 0.9, "afford": 0.3, "bike": 0.1}


@pytest.fixture
def ana(store):
    with Memory(store, embedder=hashed, reader=Scripted(SCORES)) as memory:
        chat(memory, [SURE, "Is Lisbon still on?", DOUBTFUL, "Pity.", FAR], at="2025-06-09T21:30:00-07:00")
        yield memory


def left(memory):
    return [text for text in (SURE, DOUBTFUL, FAR) if text in everything(memory)]


def planned(memory, **options):
    return memory.forget(user_id="ana", about="my debts", dry_run=True, **options)


def test_a_plan_shows_the_doubtful_in_context(ana):
    plan = planned(ana)
    assert [(match.text, match.score) for match in plan.matches] == [(SURE, 0.9)]
    [doubt] = plan.review
    assert (doubt.text, doubt.score, doubt.why, doubt.speaker) == (DOUBTFUL, 0.3, Reason.DOUBTFUL, "user")
    assert (doubt.before, doubt.after, doubt.at) == ("Is Lisbon still on?", "Pity.", "2025-06-09T21:30:00-07:00")
    assert [match.text for match in plan.near_misses] == [DOUBTFUL, FAR]
    assert "Lisbon" in str(plan.to_dict()) and "Lisbon" not in repr(plan)


def test_unattended_only_the_sure_band_goes_and_the_rest_is_counted(ana):
    receipt = ana.forget(user_id="ana", about="my debts")
    assert (receipt.outcome, receipt.kept["review"], left(ana)) == ("partly_kept", 1, [DOUBTFUL, FAR])


def test_thorough_takes_both(ana):
    receipt = ana.forget(user_id="ana", about="my debts", thorough=True)
    assert (receipt.outcome, receipt.selection["thorough"], left(ana)) == ("erased", True, [FAR])


def test_a_caller_adds_and_drops(ana):
    plan = planned(ana)
    receipt = ana.forget(plan=plan, add=[plan.near_misses[1].id], drop=[plan.matches[0].id])
    assert left(ana) == [SURE, DOUBTFUL]
    assert (receipt.selection["added"], receipt.selection["dropped"], receipt.kept["review"]) == (1, 1, 1)


def test_a_plan_can_be_amended_twice_and_looked_at_between(ana):
    plan = planned(ana)
    wider = ana.forget(plan=plan, add=[plan.review[0].id], drop=[], dry_run=True)
    assert (len(wider.matches), wider.review, left(ana)) == (2, (), [SURE, DOUBTFUL, FAR])
    ana.forget(plan=wider, drop=[plan.review[0].id])
    assert left(ana) == [DOUBTFUL, FAR]


def test_an_amended_plan_is_refused_if_more_has_come_to_match(ana):
    plan = planned(ana)
    ana.add("the bank rang again", user_id="ana")
    with pytest.raises(PlanChangedError):
        ana.forget(plan=plan, add=[plan.review[0].id])
    assert left(ana) == [SURE, DOUBTFUL, FAR]


def test_a_plan_is_not_read_again_and_outlasts_other_talk(ana):
    plan = planned(ana)
    ana.add("it is raining", user_id="ana")
    ana.engine.reader.scores = {"bike": 0.9}
    assert ana.forget(plan=plan).matched == 1 and left(ana) == [DOUBTFUL, FAR]


def test_a_dropped_clause_is_not_taken_as_a_restatement(ana):
    chat(ana, ["my bank is Zorvath Mutual", "Zorvath has a branch near you."])
    [reply] = [match for match in planned(ana).matches if match.why is Reason.RESTATES]
    ana.forget(plan=planned(ana), drop=[reply.id])
    assert "near you" in everything(ana) and "Mutual" not in everything(ana)


def test_wrong_amendments_erase_nothing(ana):
    [bos] = ana.add("i keep bees", user_id="bo")
    plan = planned(ana)
    ana.derive("Ana is short of money.", sources=[plan.matches[0].id], user_id="ana")
    [summary] = [match for match in planned(ana).matches if match.kind == "summary"]
    for wrong, message in [
        ({"add": [bos.clauses[0].id]}, "no clause of this memory"),
        ({"drop": ["0" * 32]}, "no clause of this memory"),
        ({"drop": [summary.id]}, "Drop its source too"),
        ({"add": [summary.id], "drop": [summary.id]}, "both add and drop"),
        ({"thorough": "yes"}, "True or False"),
    ]:
        with pytest.raises(InputError, match=message):
            ana.forget(user_id="ana", about="my debts", **wrong)
    with pytest.raises(InputError, match="with about"):
        ana.forget(user_id="ana", everything=True, drop=[summary.id])
    assert (left(ana), everything(ana, "bo") != "", ana.receipts()) == ([SURE, DOUBTFUL, FAR], True, [])


@pytest.mark.parametrize("thorough", [False, True])
def test_a_repeat_takes_nothing_that_the_first_left_however_it_now_looks(ana, thorough):
    ana.forget(user_id="ana", about="my debts", thorough=thorough)
    ana.engine.reader.scores = {"bike": 0.9}
    [new] = ana.add("sold the bike to pay the rent", user_id="ana")
    again = ana.forget(user_id="ana", about="Please delete my debts.", thorough=thorough, dry_run=True)
    assert [match.text for match in again.matches] == [new.text]
    assert [(match.text, match.why) for match in again.review] == [(FAR, Reason.LEFT_BEFORE)] * (not thorough)
    assert FAR in [match.text for match in ana.forget(user_id="ana", about="my cycling", dry_run=True).matches]


def test_a_thorough_repeat_takes_what_was_left_for_review(ana):
    ana.forget(user_id="ana", about="my debts")
    ana.forget(user_id="ana", about="my debts", thorough=True)
    assert left(ana) == [FAR]


def test_a_repeat_is_known_after_the_last_message_has_gone(ana):
    [last] = ana.add("it is raining", user_id="ana")
    ana.forget(user_id="ana", about="my debts")
    ana.forget(user_id="ana", ids=[last.id])
    ana.engine.reader.scores = {"bike": 0.9}
    assert ana.forget(user_id="ana", about="my debts").matched == 0


def test_others_read_and_write_while_the_reader_works(ana, store):
    def meanwhile():
        ana.engine.reader.meanwhile = None
        assert run("Memory(sys.argv[1], embedder=hashed).add('hi', user_id='bo')", store).returncode == 0
        writer = threading.Thread(target=lambda: ana.add("the bank wrote today", user_id="ana"))
        writer.start()
        writer.join(30)
        assert not writer.is_alive() and "wrote today" in everything(ana)

    ana.engine.reader.meanwhile = meanwhile
    assert ana.forget(user_id="ana", about="my debts").matched == 2
    assert "bank" not in everything(ana)


def test_what_a_user_who_never_pauses_says_last_is_left_for_review(ana):
    said = (f"bank letter {number}" for number in range(10))
    ana.engine.reader.meanwhile = lambda: ana.add(next(said), user_id="ana", infer=False)
    plan = planned(ana)
    assert [match.text for match in plan.review if match.why is Reason.UNREAD] == ["bank letter 2"]
    assert "bank letter 1" in [match.text for match in plan.matches]
