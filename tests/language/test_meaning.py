import pytest
import regex
from helpers import current

LIFE = [
    "I am allergic to penicillin.",
    "Penicillin gives me a rash.",
    "I am allergic to peanuts.",
    "I take insulin every morning.",
    "I live in Oslo.",
    "I earn 82,000 a year.",
    "I drive a Volvo.",
    "Teo owes me 50 euros.",
    "Teo plays the cello.",
]


@pytest.mark.parametrize(
    ("about", "gone"),
    [
        ("penicillin allergy", [0, 1]),
        ("Penicillin Allergy", [0, 1]),
        ("Ana's allergy to penicillin", [0, 1]),
        ("the salary of Ana", [5]),
        ("my Insulin", [3]),
        ("my health", [0, 1, 2, 3]),
        ("my address", [4]),
        ("my salary", [5]),
        ("my car", [6]),
        ("Teo", [7, 8]),
        ("everything about teo", [7, 8]),
        ("Teo's debt", [7]),
        ("Teo's birthday", []),
        ("my shellfish allergy", []),
        ("my boat", []),
        ("Zelda", []),
    ],
)
def test_a_fact_a_topic_or_a_person(memory, about, gone):
    for text in LIFE:
        memory.add(text, user_id="ana")
    memory.forget(user_id="ana", about=about, scan=False)
    assert current(memory) == sorted(text for number, text in enumerate(LIFE) if number not in gone)


@pytest.mark.parametrize(
    ("about", "same", "other"),
    [
        (
            "bob@example.com",
            ["BOB@Example.com", "bob+news@example.com", "bob [at] example [dot] com"],
            ["bob@example.com.uk"],
        ),
        (
            "+44 20 7946 0958",
            ["020 7946 0958", "(020) 7946-0958", "+442079460958"],
            ["+44 20 7946 09581", "+33 20 7946 0958"],
        ),
        ("ticket QX-4410", ["qx4410"], ["QX-44100", "QX-4410-b"]),
        ("Jörg Müller", ["Joerg Mueller", "Jorg Muller", "J. Müller"], ["Petra Müller"]),
        ("Maria Rossi", ["MARIA ROSSI"], ["Mario Rossi"]),
        ("Dmitri Volkov", ["Дмитрий Волков"], ["Dmitri Orlov"]),
        ("Ελένη Νικολάου", ["Eleni Nikolaou"], ["Ελένη Παππά"]),
    ],
)
def test_other_spellings_go_and_near_misses_stay(memory, about, same, other):
    for value in (*same, *other):
        memory.add(f"We heard from {value} today.", user_id="ana", infer=False)
    plan = memory.forget(user_id="ana", about=about, dry_run=True)
    assert {match.text for match in plan.matches} == {f"We heard from {value} today." for value in same}
    assert {miss.text for miss in plan.near_misses} == {f"We heard from {value} today." for value in other}
    memory.forget(plan=plan, scan=False)
    assert len(current(memory)) == len(other)


def test_a_pronoun_goes_with_the_name_before_it(memory):
    memory.add("Maeve is on leave. She has pneumonia. I sail. He is late.", user_id="ana")
    memory.forget(user_id="ana", about="Maeve", scan=False)
    assert current(memory) == ["He is late.", "I sail."]


def test_an_english_embedder_erases_nothing_unrelated_in_other_languages(memory):
    kept = ["Я живу в Москве.", "我喜欢喝茶。", "Toco el violín los martes."]
    for text in (*kept, "У меня аллергия на пенициллин.", "我对青霉素过敏。", "Tengo alergia al polen."):
        memory.add(text, user_id="ana")
    for about in ("аллергия на пенициллин", "青霉素过敏", "mi alergia al polen", "мой автомобиль", "mi coche nuevo"):
        memory.forget(user_id="ana", about=about, scan=False)
    assert current(memory) == sorted(kept)


def test_a_name_is_not_the_common_word(memory):
    for text in ("Rose teaches maths.", "The price rose again."):
        memory.add(text, user_id="ana")
    memory.forget(user_id="ana", about="Rose", scan=False)
    assert current(memory) == ["The price rose again."]


def test_a_fact_passed_between_agents_goes_from_both(memory):
    memory.add("I have epilepsy.", user_id="ana", agent_id="triage")
    memory.add("Triage reports that Ana has epilepsy.", user_id="ana", agent_id="billing")
    memory.add("Ana has epilepsy. Bo is on call.", user_id="ward", agent_id="rota")
    memory.forget(all_users=True, about="epilepsy", scan=False)
    assert (current(memory), current(memory, "ward")) == ([], ["Bo is on call."])


def test_a_forgotten_name_is_not_left_in_the_pattern_cache(memory):
    def cached(word):
        return word in repr(list(regex._main._cache))

    regex.search("Controlname", "")
    memory.add("Zebulon sails. I have asthma.", user_id="quilliam")
    for about in ("Zebulon the sailor", "Quilliam's asthma"):
        assert memory.forget(user_id="quilliam", about=about, scan=False).matched == 1
    assert [cached(word) for word in ("Controlname", "Zebulon", "Quilliam")] == [True, False, False]
