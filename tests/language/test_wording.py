from datetime import date

import pytest
from helpers import Scripted, everything, hashed

from olvido import InputError, Memory, Reason, inputs
from olvido.language.periods import days_of
from olvido.language.wording import as_their_own, read_wording

THURSDAY = date(2026, 3, 12)


@pytest.mark.parametrize(
    ("typed", "matter", "excepted"),
    [
        ("please delete what I said about my divorce", "divorce", []),
        ("dont keep my religion on file pls", "religion", []),
        ("my diabetes, not the dog", "diabetes", ["the dog"]),
        ("wipe my old number but keep the new one", "old number", ["the new one"]),
        ("my medical stuff except the hay fever", "medical", ["the hay fever"]),
        ("forget the shed code, the gate one is fine", "shed code", ["the gate one"]),
        ("delete a@b.example (not c@d.example)", "b example", ["c@d.example"]),
        ("that I am not vaccinated", "vaccinated", []),
        ("sorry, not sure how to ask but forget my debts", "sure ask debts", []),
    ],
)
def test_the_matter_is_told_from_the_asking_and_from_what_is_to_stay(typed, matter, excepted):
    wording = read_wording(typed)
    assert (" ".join(wording.matter), wording.excepted) == (matter, excepted)


@pytest.mark.parametrize(
    ("typed", "when", "rest"),
    [
        ("forget what I told you last Tuesday about my boss", "last Tuesday", "forget what I told you about my boss"),
        ("delete yesterday's chat", "yesterday's", "delete chat"),
        ("everything from this morning", "this morning", "everything from"),
        ("what she said yesterday", "", "what she said yesterday"),
        ("what i told you about last night", "", "what i told you about last night"),
        ("my operation last Tuesday", "", "my operation last Tuesday"),
        ("what I said about my holiday in May", "", "what I said about my holiday in May"),
    ],
)
def test_a_time_counts_only_if_it_dates_the_saying(typed, when, rest):
    assert read_wording(typed)[::3] == (rest, when)


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("today", "2026-03-12", "2026-03-12"),
        ("this morning", "2026-03-12", "2026-03-12"),
        ("last night", "2026-03-11", "2026-03-11"),
        ("the day before yesterday", "2026-03-10", "2026-03-10"),
        ("last Tuesday", "2026-03-10", "2026-03-10"),
        ("last thursday", "2026-03-05", "2026-03-05"),
        ("fridays", "2026-03-06", "2026-03-06"),
        ("three days ago", "2026-03-09", "2026-03-09"),
        ("2 weeks ago", "2026-02-23", "2026-03-01"),
        ("last week", "2026-03-02", "2026-03-08"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("in May", "2025-05-01", "2025-05-31"),
        ("on the 3rd of March", "2026-03-03", "2026-03-03"),
        ("feb 29", "2024-02-29", "2024-02-29"),
        ("on 2025-12-01", "2025-12-01", "2025-12-01"),
    ],
)
def test_periods_lie_in_the_past(phrase, first, last):
    assert days_of(phrase, THURSDAY) == (date.fromisoformat(first), date.fromisoformat(last))


def test_a_request_on_a_users_behalf_is_put_in_their_own_words():
    asked = ["her health", "where he lives", "my sister and her debts", "Tove and her debts", "forget her please"]
    assert list(map(as_their_own, asked)) == ["my health", "where I lives", *asked[2:]]


@pytest.fixture
def week(store, monkeypatch):
    """Tuesday evening in California is Wednesday in UTC."""
    monkeypatch.setattr("olvido.inputs.now", lambda: inputs.micros("2026-03-12T18:00Z"))
    with Memory(store, embedder=hashed, reader=Scripted({"boss": 0.9})) as memory:
        for at, text in [("09", "boss was ok"), ("10", "boss yelled"), ("10", "made soup"), ("11", "saw a heron")]:
            memory.add(text, user_id="ana", at=f"2026-03-{at}T21:30-07:00", infer=False)
        yield memory


def test_a_time_alone_takes_that_day_on_the_speakers_calendar(week):
    week.forget(user_id="ana", about="delete everything I said last Tuesday")
    assert everything(week) == "boss was ok\nsaw a heron"


def test_a_part_of_a_day_is_only_that_part(week):
    assert week.forget(user_id="ana", about="what i said yesterday morning").matched == 0
    assert week.forget(user_id="ana", about="what i said last night").matched == 1


def test_a_matter_at_another_time_is_left_for_review(week):
    plan = week.forget(user_id="ana", about="what i said on tuesday about my manager", dry_run=True)
    assert [match.text for match in plan.matches] == ["boss yelled"]
    assert [(match.text, match.why) for match in plan.review] == [("boss was ok", Reason.OTHER_TIME)]


def test_a_day_that_does_not_exist_is_refused(week):
    with pytest.raises(InputError, match="does not exist"):
        week.forget(user_id="ana", about="what I said on 31 June")


def test_a_quoted_value_is_matched_exactly_in_text_and_metadata(week):
    week.add("safe word is blue heron", user_id="ana")
    week.add("ok", user_id="ana", metadata={"hint": "Blue Heron", "page": 2})
    week.forget(user_id="ana", about="i shouldnt have typed 'blue heron', get rid of it")
    assert "blue" not in everything(week) and "saw a heron" in everything(week)
    assert week.transcript(user_id="ana")[-1].metadata == {"page": 2}
