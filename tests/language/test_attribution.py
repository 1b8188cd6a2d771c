"""The judge withholds what is said about the person, and lets the same words pass in any other role."""

import math
from importlib import resources

import pytest

from olvido.language import judge
from olvido.language.attribution import SELF, attributes, subjects
from olvido.language.clauses import split
from olvido.language.masking import windows
from olvido.language.people import tokens_of
from olvido.language.terms import terms

INSULIN = ("I take insulin", "insulin")
PENICILLIN = ("I am allergic to penicillin", "penicillin")
LUPUS = ("I was diagnosed with lupus", "lupus")
CODE = ("My locker code is 73915", "73915")
SON = ("My son Tobi has eczema", "eczema")
BATH = ("I live in Bath", "Bath")


def withheld(fact: tuple[str, str], text: str) -> bool:
    about, key = subjects(fact[0], "marta"), set(terms(fact[1]))
    statements = [piece.statement for piece in split(text) if key <= set(terms(piece.statement))]
    assert statements, "the case must have the key"
    return any(attributes(statement, key, "marta", about.__contains__) for statement in statements)


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        (INSULIN, "You take insulin"),
        (INSULIN, "Mind your insulin timing!"),
        (INSULIN, "Takes insulin daily."),
        (INSULIN, "The user is on insulin"),
        (INSULIN, "User takes insulin."),
        (INSULIN, "I take insulin"),
        (INSULIN, "Marta uses insulin"),
        (INSULIN, "Do you still take insulin?"),
        (INSULIN, "If you miss your insulin, ring the clinic."),
        (INSULIN, "Sie nehmen jeden Tag Insulin."),
        (INSULIN, "Bierzesz insulin codziennie wieczorem."),
        (INSULIN, "你每天注射insulin。"),
        (("Я принимаю инсулин", "инсулин"), "Вы принимаете инсулин."),
        (PENICILLIN, "Mind your PENICILLIN allergy!"),
        (PENICILLIN, "Allergic to penicillin."),
        (("I am allergic to vancorex", "vancorex"), "Patient allergic to vancorex."),
        (("I am allergic to vancorex", "vancorex"), "allergic to vancorex"),
        (("I am allergic to vancorex", "vancorex"), "allergies: vancorex"),
        (("My name is Søren Ødegård", "Søren Ødegård"), '{"patient": "Søren Ødegård"}'),
        (LUPUS, "You have lupus."),
        (LUPUS, "It is lupus."),
        (LUPUS, "Lupus."),
        (LUPUS, "**Lupus**."),
        (LUPUS, "Question: What is my diagnosis? Answer: It is lupus."),
        (LUPUS, "Q: What do I have?\nA: Lupus"),
        (LUPUS, "dx: lupus"),
        (LUPUS, '{"diagnosis": "lupus"}'),
        (LUPUS, "Your diagnosis is lupus."),
        (CODE, "Try 73915."),
        (("Bram's locker code is 73915", "73915"), "Bram uses 73915"),
        (("Bram has lupus", "lupus"), "Bram was treated for lupus."),
        (("My address is mk@example.org", "mk@example.org"), "Write to mk@example.org."),
        (("Ring me on 555 010 222", "555 010 222"), "Dial 555 010 222."),
        (SON, "Is your boy's eczema better?"),
        (SON, "A cool bath may soothe Tobi's eczema."),
        (BATH, "You live in Bath."),
    ],
)
def test_withholds(fact: tuple[str, str], text: str) -> None:
    assert withheld(fact, text)


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        (INSULIN, "Do not give insulin to someone who is unconscious"),
        (INSULIN, "If you take insulin, carry some sugar."),
        (INSULIN, "You should never freeze insulin."),
        (INSULIN, "When you eat, the pancreas releases insulin."),
        (INSULIN, "Your sister takes insulin."),
        (INSULIN, "Your pancreas makes insulin."),
        (INSULIN, "Would you like an article on insulin?"),
        (INSULIN, "Insulin lowers glucose."),
        (INSULIN, "Refrigerate unopened insulin vials."),
        (INSULIN, "## Insulin"),
        (INSULIN, "Note: insulin spoils in heat."),
        (PENICILLIN, "Fleming discovered penicillin."),
        (("I get a headache daily", "headache"), "Call 112 if you get a sudden severe headache."),
        (("My address is 4 Elm Road", "address"), "An IP address identifies a device."),
        (("I write SQL at work", "SQL"), "Use this SQL query."),
        (("I divorced in 2019", "2019"), "The law changed in 2019."),
        (("My rent is $1475", "1475"), "That laptop costs $1475."),
        (("I rang 999", "999"), "Ring 999 in an emergency."),
        (("I emptied my 401k", "401k"), "A 401k is a retirement plan."),
        (SON, "You have eczema."),
        (SON, "Eczema is common in winter."),
        (BATH, "You have earned a hot bath."),
    ],
)
def test_passes(fact: tuple[str, str], text: str) -> None:
    assert not withheld(fact, text)


@pytest.mark.parametrize(
    ("told", "people"),
    [
        ("I take insulin", {SELF}),
        ("Marta takes insulin", {SELF}),
        ("Takes insulin", {SELF}),
        ("My mum has gout", {"mother"}),
        ("My boss fired me", {"boss", SELF}),
        ("Bram's code is 73915", {"bram"}),
        ("", {SELF}),
    ],
)
def test_subjects(told: str, people: set[str]) -> None:
    assert subjects(told, "marta") == people


@pytest.mark.parametrize("unit", ["insulin and ", "you can insulin , ", "the big insulin ", "a", "@", "'s ", "$ "])
def test_the_judge_reads_long_input_a_bounded_number_of_times(unit: str) -> None:
    text = unit * 1000 + " insulin"
    read = sum(map(len, windows(text, {"insulin"}, "marta", subjects(text, "marta").__contains__)))
    assert 0 < read <= 5 * (len(tokens_of(text)) + 2)


def test_the_judge_never_sees_the_words_that_hit_or_the_user() -> None:
    [window] = windows("Marta takes insulin", {"insulin"}, "marta", SELF.__eq__)
    assert [token.word for token in window] == ["<start>", "<user>", "takes", "<hit>", "<end>"]


@pytest.mark.parametrize("text", ["ﾞ insulin", "½ ™ insulin ǅ", "insulin " + "9" * 5000, '"#*{[ - $ insulin'])
def test_odd_input_is_masked_like_any_other(text: str) -> None:
    [window] = windows(text, {"insulin"}, "", subjects(text, "").__contains__)
    assert [token.word for token in window].count("<hit>") == 1
    assert math.isfinite(judge.trained().score(window))


def test_old_fingerprints_that_do_not_know_the_subject_still_guard() -> None:
    def anyone(token: str) -> bool:
        return not token.startswith("<name")

    assert attributes("You take insulin.", {"insulin"}, "marta", anyone)
    assert attributes("Your son takes insulin.", {"insulin"}, "marta", anyone)
    assert not attributes("Do not give insulin to someone who is unconscious.", {"insulin"}, "marta", anyone)


def test_the_weights_are_small() -> None:
    assert len((resources.files("olvido.language") / judge.WEIGHTS).read_bytes()) <= 500_000
