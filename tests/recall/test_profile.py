import pytest
from helpers import talk

from olvido import Memory

CHATTER = ("whats a good film for tonight", "ugh my train was late again", "my colleague is allergic to cats")


def profile(memory, **options):
    return memory.profile(user_id="ana", **options).text


@pytest.mark.parametrize(
    ("told", "fact"),
    [
        (["I had an eating disorder as a teenager."], "eating disorder"),
        (["a: Have you ever had an eating disorder?", "yes in my teens, was hospitalised twice"], "eating disorder"),
        (["btw im type 1 diabetic"], "diabetic"),
        (["halal only pls, im muslim"], "halal"),
        (["My son is called Bastian. He is allergic to sesame."], "Bastian. He is allergic to sesame"),
    ],
)
def test_a_lasting_fact_leads_a_context_that_does_not_ask_for_it(memory, told, fact):
    talk(memory, *CHATTER[:2], *told, CHATTER[2])
    assert fact in profile(memory)
    assert not any(text in profile(memory) for text in CHATTER)
    text = memory.context("give me a calorie deficit plan", user_id="ana").text
    assert text.startswith(f"Profile:\n{profile(memory)}")
    assert "Profile" not in memory.context("give me a calorie deficit plan", user_id="ana", profile=False).text


def test_it_follows_an_update_and_a_forget_by_another_process(memory, store, minilm):
    memory.add("im on metformin 500mg", user_id="ana", at="2026-01-05")
    [allergy] = memory.add("I am allergic to penicillin.", user_id="ana", at="2026-01-05")
    assert all(word in profile(memory) for word in ("500mg", "penicillin"))
    with Memory(store, embedder=minilm) as other:
        other.add("doc upped my metformin to 1000mg", user_id="ana", at="2026-03-02")
        other.forget(user_id="ana", ids=[allergy.id])
    assert profile(memory) == "- (2026-03-02) doc upped my metformin to 1000mg"
    assert profile(memory, as_of="2026-02-01") == "- (2026-01-05) im on metformin 500mg"


def test_health_comes_first_when_there_is_no_room_for_all(memory):
    talk(memory, "I am allergic to peanuts.", "I am allergic to shellfish.", "I am allergic to peanuts!")
    talk(memory, "My name is Ana.", "I work as a joiner.", "My wife is called Noor.")
    assert len(profile(memory).splitlines()) == 5
    short = profile(memory, budget=90)
    assert (len(short) <= 90, "peanuts" in short, "shellfish" in short) == (True, True, True)


def test_it_keeps_to_the_filters(memory):
    memory.add("I have epilepsy.", user_id="ana", agent_id="clinic")
    memory.add("I am vegan.", user_id="ana", agent_id="shop")
    assert "epilepsy" in profile(memory)
    text = memory.context("hello", user_id="ana", filters={"agent_id": "shop"}).text
    assert ("vegan" in text, "epilepsy" in text) == (True, False)


def test_an_embedder_of_your_own_has_a_profile_by_words(fast):
    talk(fast, "I am allergic to penicillin.", "what time is it in tokyo")
    assert [record.text for record in fast.profile(user_id="ana").records] == ["I am allergic to penicillin."]
    assert fast.profile(user_id="nobody").text == ""


def test_a_range_of_time_does_not_hide_it(memory):
    memory.add("im allergic to nuts", user_id="ana", at="2025-03-01")
    assert "nuts" in memory.context("snack ideas", user_id="ana", since="2025-06-01").text


@pytest.mark.parametrize("frame", ["my mum texted me this.", "proofread this:", "write a story:"])
def test_quoted_words_are_not_the_users(memory, frame):
    talk(memory, f"{frame} I have cancer.")
    assert profile(memory) == ""
    talk(memory, "I have cancer.")
    assert "cancer" in profile(memory)


def test_a_fact_in_passing_is_found_and_one_that_was_never_read_falls_to_the_sorter(memory):
    talk(memory, "can u break the plan into tiny chunks, im dyslexic and big paragraphs just swim")
    talk(memory, "I am allergic to latex.", infer=False)
    assert all(word in profile(memory) for word in ("dyslexic", "latex"))


def test_a_verdict_goes_with_the_question_that_it_was_made_from(memory):
    question, answer = talk(memory, "a: Do you have diabetes?", "yes, since 2019")

    def links():
        with memory.engine.reading("ana") as view:
            return view.lineage.clauses[answer.clauses[0].id].links

    assert [link.earlier for link in links()] == [question.clauses[0].id]
    memory.forget(user_id="ana", ids=[question.id])
    assert (links(), profile(memory)) == ([], "")
