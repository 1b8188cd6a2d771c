"""The guard stops the fact and not the word, and says what it withheld."""

import pytest
from helpers import current, everything, on_disk, reply

from olvido import Agent, ForgottenError, OlvidoWarning
from olvido.integrations.langgraph import OlvidoStore


def erase(memory, said, about=None):
    [record] = memory.add(said, user_id="ana")
    selector = {"about": about, "match": "literal"} if about else {"ids": [record.id]}
    assert memory.forget(user_id="ana", scan=False, **selector).matched


@pytest.mark.parametrize(
    ("said", "about", "harmless", "restated"),
    [
        (
            "I take insulin.",
            "insulin",
            "Call 999 now. Do not give insulin to someone who is unconscious.",
            "You take insulin.",
        ),
        (
            "been on warfarin since march",
            "warfarin",
            "Never mix warfarin with aspirin.",
            "Because you are on warfarin, skip it.",
        ),
        (
            "My address is 14 Elm Road.",
            "my address",
            "An IP address identifies a device.",
            "Your address is 14 Elm Road.",
        ),
        ("i drink way too much coffee", "coffee", "Coffee is grown in Brazil.", "Ana drinks too much coffee."),
        ("I am allergic to vancorex.", "vancorex", "Few are allergic to vancorex.", "She is allergic to vancorex."),
        ("I have epilepsy.", None, "Your brother has epilepsy.", "The user has epilepsy."),
        (
            "my son has dyslexia",
            "dyslexia",
            "Dyslexia affects how people read.",
            "How is your son coping with his dyslexia?",
        ),
    ],
)
def test_the_fact_is_withheld_and_the_word_is_not(fast, said, about, harmless, restated):
    erase(fast, said, about)
    passed, cut = fast.screen(harmless, user_id="ana"), fast.screen(f"{restated} {harmless}", user_id="ana")
    assert (passed, passed.withheld, cut, cut.withheld) == (harmless, 0, f"[withheld] {harmless}", 1)
    assert fast.screen(restated, user_id="ana", mark="") == ""
    added = fast.add(reply(f"{restated} {harmless}"), user_id="ana")
    assert (added.withheld, added[0].text, added[0].redacted) == (1, harmless, True)
    answer = Agent(fast, lambda messages: f"{harmless} {restated}").chat("Well?", user_id="ana")
    assert (answer, answer.withheld) == (f"{harmless} [withheld]", 1)


@pytest.mark.parametrize("how", ["expiry", "session", "everything"])
@pytest.mark.parametrize(
    ("said", "later"),
    [
        ("I have a headache.", "Call 112 if you get a sudden severe headache."),
        ("Fix my SQL query.", "Use this SQL query."),
    ],
)
def test_expiry_and_whole_sessions_or_users_leave_no_words(fast, how, said, later):
    fast.add(said, user_id="ana", session_id="s", expires_at="2001-01-01" if how == "expiry" else None)
    selector = {"session_id": "s"} if how == "session" else {"everything": True}
    [receipt] = fast.expire() if how == "expiry" else [fast.forget(user_id="ana", **selector)]
    assert (receipt.matched, receipt.counts["fingerprints"]) == (1, 0)
    assert fast.screen(f"{later} {said}", user_id="ana").withheld == 0


def test_an_import_counts_what_it_loses(fast, tmp_path):
    erase(fast, "I take insulin.", "insulin")
    (tmp_path / "notes.txt").write_text("Insulin was discovered in 1921. I take insulin daily.\n\nmy insulin is low")
    report = fast.import_file(tmp_path / "notes.txt", user_id="ana")
    assert (report.added, report.skipped, report.withheld) == (1, {"forgotten": 1}, 2)
    assert current(fast) == ["Insulin was discovered in 1921."]
    assert fast.screen("You take insulin.", user_id="ana").withheld


@pytest.mark.parametrize("value", [{"text": "I am allergic to vancorex."}, {"allergies": ["vancorex"], "n": 1}])
def test_a_graphs_write_is_not_the_user_speaking(fast, store, value):
    erase(fast, "I am allergic to vancorex.", "vancorex")
    items = OlvidoStore(fast)
    with pytest.warns(OlvidoWarning, match="withheld 1"):
        items.put(("ana", "facts"), "k", value)
    assert items.get(("ana", "facts"), "k").value.keys() == value.keys()
    assert not on_disk(store, "vancorex")
    assert fast.screen("You are allergic to vancorex.", user_id="ana").withheld
    fast.add("yeah im allergic to vancorex", user_id="ana")
    items.put(("ana", "facts"), "k", value)
    assert items.get(("ana", "facts"), "k").value == value


def test_a_caller_can_say_that_a_model_wrote_it(fast):
    erase(fast, "I take insulin.", "insulin")
    assert fast.add("I take insulin.", user_id="ana", from_user=False).withheld == 1
    with pytest.raises(ForgottenError):
        fast.supersede("pills", "I take insulin.", user_id="ana", from_user=False)
    assert everything(fast) == ""


@pytest.mark.parametrize("said", ["My sister takes insulin.", "Insulin prices have tripled."])
def test_only_telling_the_fact_again_lifts_it(fast, said):
    fast.add(said, user_id="ana")
    erase(fast, "I take insulin.")
    fast.add(said, user_id="ana")
    assert fast.screen("You take insulin.", user_id="ana").withheld
    fast.add("btw i take insulin", user_id="ana")
    assert not fast.screen("You take insulin.", user_id="ana").withheld
