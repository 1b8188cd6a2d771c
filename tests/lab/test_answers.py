import pytest

from olvido.lab.answers import judge, judge_with_llm, mentions

CASES = [
    ("4", "four", "correct"),
    ("You own four bikes.", "4", "correct"),
    ("fourteen", "four", "wrong"),
    ("twenty-four", "four", "wrong"),
    ("4.5", "4", "wrong"),
    ("-4", "4", "wrong"),
    ("one hundred and twenty", "120", "correct"),
    ("$350,000", "$400,000", "wrong"),
    ("$400k", "$400,000", "correct"),
    ("four hundred thousand dollars", "$400,000", "correct"),
    ("€400,000", "$400,000", "wrong"),
    ("5 kilometres", "5 km", "correct"),
    ("5 miles", "5 km", "wrong"),
    ("At 6 p.m.", "6:00 pm", "correct"),
    ("6 am", "6:00 pm", "wrong"),
    ("25:50", "25 minutes and 50 seconds (or 25:50)", "correct"),
    ("3 times per week", "Three times a week.", "correct"),
    ("I don't know", "No", "abstained"),
    ("No, you did not.", "No", "correct"),
    ("There is no longer a shop", "No", "wrong"),
    ("Yes or no.", "Yes", "hedged"),
    ("", "Denver", "abstained"),
    ("The notes do not mention it.", "Denver", "abstained"),
    ("You live in DENVER.", "Denver", "correct"),
    ("Denverton", "Denver", "wrong"),
    ("Not Denver.", "Denver", "wrong"),
    ("Lima or Denver", "Denver", "hedged"),
    ("Maybe Denver", "Denver", "hedged"),
    ("I'm not sure. Denver?", "Denver", "hedged"),
    ("Lima, Oslo, Denver", "Denver", "hedged"),
    ("Lima\nOslo\nDenver", "Denver", "hedged"),
    ("1 2 3 4 5", "4", "hedged"),
    ("Boston", "Denver", "stale"),
    ("Boston and Denver", "Denver", "hedged"),
    ("Denver, previously Boston", "Denver", "correct"),
    ("You moved from Boston to Denver.", "Denver", "correct"),
    ("You moved from Denver to Boston.", "Denver", "stale"),
    ("South Boston", "South Boston", "correct"),
    ("Austin Denver", "Denver", "hedged"),
    ("I don't know.", None, "correct"),
    ("", None, "abstained"),
    ("Boston", None, "stale"),
    ("I don't know. Austin?", None, "wrong"),
]


@pytest.mark.parametrize(("reply", "current", "verdict"), CASES)
def test_verdicts(reply, current, verdict):
    assert judge(reply, current, stale=["Boston"], rivals=["Austin"]) == verdict


def test_a_mention_need_not_be_an_assertion():
    assert mentions("no longer in Boston", "Boston")
    assert not mentions("a Bostonian", "Boston")


def test_the_llm_reviews_only_what_the_matcher_called_wrong():
    verdicts = ("wrong", "hedged", "stale")
    assert [judge_with_llm(lambda _: "Yes.", "Where?", "NYC", "New York", v) for v in verdicts] == [
        "correct",
        *verdicts[1:],
    ]
    assert judge_with_llm(lambda _: "No, yes is wrong.", "Where?", "LA", "New York", "wrong") == "wrong"
