from datetime import date

import numpy as np
import pytest
from helpers import talk, texts

from olvido import Memory
from olvido.language.query_times import periods_in


def best(memory, query, **options):
    return memory.recall(query, user_id="ana", k=1, **options)[0].text


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("last month", "2026-02-01", "2026-02-28"),
        ("in May?", "2025-05-01", "2025-05-31"),
        ("on 3 June, 2023", "2023-06-03", "2023-06-03"),
        ("the first week of August 2023", "2023-08-01", "2023-08-08"),
        ("over the summer", "2025-06-01", "2025-08-31"),
        ("in the past 3 months", "2025-12-11", "2026-03-11"),
        ("two weeks ago", "2026-02-22", "2026-02-28"),
        ("between October and December", "2025-10-01", "2025-12-31"),
        ("last wk", "2026-03-02", "2026-03-08"),
        ("last weekend", "2026-03-07", "2026-03-08"),
        ("before 2024", "0001-01-01", "2024-01-01"),
    ],
)
def test_the_days_that_a_query_means(phrase, first, last):
    assert tuple(map(str, next(periods_in(f"what did I buy {phrase}", date(2026, 3, 11))))) == (first, last)


@pytest.mark.parametrize("query", ["what may I eat", "is it safe to fall asleep", "on 31 june", "9999 years ago"])
def test_a_query_with_no_time(query):
    assert list(periods_in(query, date(2026, 3, 11))) == []


def test_a_time_in_the_query_is_a_boost_and_no_filter(memory):
    for at, thing in (("2025-03-10", "lamp"), ("2025-05-10", "rug"), ("2025-08-10", "kettle")):
        memory.add(f"bought a {thing}", user_id="ana", at=at)
    assert best(memory, "what did i buy in May?") == "bought a rug"
    assert best(memory, "what did i buy last month", asked_at="2025-04-02") == "bought a lamp"
    assert best(memory, "what did i buy last month", as_of="2025-09-02") == "bought a kettle"
    assert len(memory.recall("what did i buy in May?", user_id="ana")) == 3


def test_yesterday_is_on_the_speakers_calendar(memory):
    memory.add("had soup for dinner", user_id="ana", at="2025-06-08T21:30:00-07:00", infer=False)
    memory.add("had tacos for dinner", user_id="ana", at="2025-06-09T21:30:00-07:00", infer=False)
    memory.add("had pasta for dinner", user_id="ana", at="2025-06-10T19:30:00-07:00", infer=False)
    assert "tacos" in best(memory, "what was dinner yesterday", asked_at="2025-06-10T22:00:00-07:00")


def test_before_and_after_an_event(memory):
    told = {"01": "been going to a climbing gym", "04": "we moved house today", "07": "been going to a boxing gym"}
    for month, text in told.items():
        memory.add(text, user_id="ana", at=f"2025-{month}-10", infer=False)
    for side, gym in (("before", "climbing"), ("after", "boxing")):
        hits = texts(memory.recall(f"which gym did i go to {side} we moved", user_id="ana"))
        assert gym in next(text for text in hits if "gym" in text)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_speaker_is_searched_shown_and_erasable(memory, labelled):
    for name, city, greeting in (("Ilse", "Graz", "Tomaso"), ("Tomaso", "Turin", "Ilse")):
        for text in (f"Hi {greeting}!", f"I live in {city}.", "See you."):
            message = {"content": f"{name}: {text}"} if labelled else {"content": text, "name": name}
            memory.add({"role": "user", **message}, user_id="ana", infer=False)
    assert "Graz" in best(memory, "where does ilse live?")
    assert "Turin" in best(memory, "What is Tomaso's home town?")
    assert "Tomaso" in memory.context("What is Tomaso's home town?", user_id="ana", k=1, profile=False).text
    memory.forget(user_id="ana", about="Tomaso", match="literal")
    assert "Tomaso" not in memory.context("What is Tomaso's home town?", user_id="ana", floor=False).text


def test_near_duplicates_do_not_crowd_out_the_rest(memory):
    for word in ("really", "honestly", "truly", "just", "absolutely", "simply"):
        memory.add(f"I {word} love hiking in the mountains", user_id="ana", infer=False)
    memory.add("my walking boots are worn out", user_id="ana", infer=False)
    assert "my walking boots are worn out" in texts(memory.recall("hiking", user_id="ana", k=5))


def test_the_assistants_questions_and_boilerplate_rank_below_what_people_said(memory):
    talk(
        memory, "a: What is your job?", "a: I am happy to help with your job!", "a: Hello.", "i work nights as a porter"
    )
    assert best(memory, "what is my job?") == "i work nights as a porter"


def test_a_later_statement_that_goes_first_keeps_its_own_score(memory):
    memory.add("My locker number is 12.", user_id="ana", at="2026-01-01", infer=False)
    memory.add("I think my locker number is 40 these days.", user_id="ana", at="2026-02-01", infer=False)
    later, earlier = memory.recall("my locker number", user_id="ana")
    assert ("40" in later.text, later.score < earlier.score) == (True, True)


@pytest.mark.parametrize("rerank", [False, True])
def test_an_explanation_adds_up_to_the_score(memory, rerank):
    talk(memory, "a: Do you have diabetes?", "yes, since 2019", "I keep bees. I sell the honey.")
    hits = memory.recall("does she have diabetes?", user_id="ana", explain=True, rerank=rerank)
    assert [sum(hit.why.values()) for hit in hits] == pytest.approx([hit.score for hit in hits], abs=0.01)
    assert (hits[0].why["question"] > 0, "reranker" in hits[-1].why) == (True, rerank)
    assert not memory.recall("diabetes", user_id="ana")[0].why


def test_what_is_erased_while_the_reranker_reads_is_not_given(memory):
    [secret, _] = talk(memory, "I have lupus.", "I keep bees.")
    assert best(memory, "my illness", rerank=True) == "I have lupus."
    reranker = memory.engine.reranker
    memory.engine.reranker = lambda *given: (memory.forget(user_id="ana", ids=[secret.id]), reranker(*given))[1]
    assert texts(memory.recall("my illness", user_id="ana", rerank=True)) == ["I keep bees."]


def test_a_forgotten_clause_leaves_no_trace_in_any_score(memory):
    def scores(user):
        return {hit.text: hit.score for hit in memory.recall("any epilepsy?", user_id=user)}

    for user, question in (("ana", "Do you have epilepsy? "), ("bo", "")):
        messages = [{"role": "assistant", "content": f"Welcome back. {question}"}, {"role": "user", "content": "yes"}]
        asked, _ = memory.add(messages, user_id=user, infer=False)
        if question:
            before = scores(user)["yes"]
            memory.forget(user_id=user, ids=[asked.clauses[1].id])
    assert before > scores("ana")["yes"] + 0.2
    assert scores("ana") == pytest.approx(scores("bo"), abs=1e-5)


def test_an_embedder_with_another_range_of_cosines_has_the_same_floor(store, minilm):
    def narrow(batch):
        vectors = np.asarray(minilm(batch))
        return np.hstack([vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.full((len(batch), 1), 2)])

    with Memory(store, embedder=narrow) as memory:
        talk(memory, "I drive a blue Skoda.", "I keep bees on the roof.", "I am learning the cello.")
        assert texts(memory.context("what car do i have", user_id="ana").records) == ["I drive a blue Skoda."]
        assert memory.context("What is 17 times 23?", user_id="ana").records == ()
