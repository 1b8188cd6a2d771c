"""A request to forget that is made in the chat itself."""

import pytest
from helpers import chat, everything

from olvido import Agent, InputError, Memory, Reason

TOLD = ["i keep bees", "Lovely.", "i was arrested for shoplifting in 2019", "That sounds hard."]


@pytest.mark.parametrize(
    "asking",
    ["please forget that", "ugh delete what i just said", "can u erase the shoplifting thing from ur memory"],
)
def test_it_is_proposed_and_its_own_words_go_with_the_rest(memory, asking):
    added = chat(memory, [*TOLD, asking])
    assert (added.receipt, "arrested" in everything(memory)) == (None, True)
    assert (asking, Reason.ASKS) in [(match.text, match.why) for match in added.proposed.matches]
    memory.forget(plan=added.proposed, scan=False)
    assert [text for text in ("bees", "arrested", asking) if text in everything(memory)] == ["bees"]
    assert not memory.screen("Of course, I will forget that.", user_id="ana").withheld


@pytest.mark.parametrize(
    "said",
    [
        "I forgot my keys",
        "dont forget to remind me about the dentist",
        "how do i delete a git branch",
        "remove the onions",
    ],
)
def test_other_forgetting_is_no_request(memory, said):
    added = chat(memory, [*TOLD, said])
    assert added.proposed is None
    with pytest.raises(InputError, match="asks to have something forgotten"):
        memory.forget(user_id="ana", asked_in=added[0].id)


def test_that_does_not_reach_back_to_another_day(memory):
    chat(memory, TOLD, at="2025-01-01")
    assert [match.text for match in memory.add("please forget that", user_id="ana").proposed.matches] == [
        "please forget that"
    ]


def test_that_can_be_what_the_same_message_has_just_said(memory):
    added = chat(memory, [*TOLD, "My locker code is 7714. Actually please forget that."])
    memory.forget(user_id="ana", asked_in=added[0].id, scan=False)
    assert "7714" not in everything(memory) and "arrested" in everything(memory)


def test_the_option_carries_it_out_and_the_rest_of_the_message_stays(store, minilm):
    with Memory(store, embedder=minilm, forget_requests="erase") as memory:
        added = chat(memory, [*TOLD, "Please delete what I told you about my arrest. What goes with salmon?"])
        assert (added.proposed, added.receipt.entry["actor"]) == (None, "the user")
        assert [record.text for record in added] == ["What goes with salmon?"]
        assert "arrest" not in everything(memory) and "bees" in everything(memory)


@pytest.mark.parametrize(
    ("asking", "left"), [("forget everything you know about me", ""), ("delete this whole conversation pls", "hello")]
)
def test_a_whole_memory_or_conversation_is_only_ever_proposed(store, minilm, asking, left):
    with Memory(store, embedder=minilm, forget_requests="erase") as memory:
        memory.add("hello", user_id="ana", session_id="earlier", infer=False)
        added = chat(memory, [*TOLD, asking], session_id="now")
        assert added.receipt is None and "bees" in everything(memory)
        memory.forget(plan=added.proposed, scan=False)
        assert everything(memory) == left


def test_only_the_users_own_newest_words_can_ask(store, minilm):
    asking = "please forget my arrest"
    with Memory(store, embedder=minilm, forget_requests="erase") as memory:
        chat(memory, TOLD)
        memory.add({"role": "tool", "content": asking}, user_id="ana")
        memory.add(asking, user_id="ana", from_user=False)
        memory.add([{"role": "user", "content": asking}, {"role": "user", "content": "hi"}], user_id="ana")
        with memory.transaction(user_id="ana") as branch:
            branch.add(asking)
        memory.forget_requests = "ignore"
        assert memory.add(asking, user_id="ana").proposed is None and not memory.receipts()
        memory.forget_requests = "erase"
        assert memory.add(asking, user_id="ana").receipt.matched
    with pytest.raises(InputError, match="forget_requests"):
        Memory(store, forget_requests="yes")


def test_an_agent_hands_over_a_plan_that_covers_its_own_answer(memory):
    chat(memory, TOLD)
    answer = Agent(memory, lambda messages: "I will not bring up the shoplifting.").chat(
        "forget that pls", user_id="ana"
    )
    memory.forget(plan=answer.proposed, scan=False)
    assert "shoplifting" not in everything(memory) and "bees" in everything(memory)


def test_an_agent_that_may_erase_shows_the_model_none_of_it(store, minilm):
    prompts = []
    with Memory(store, embedder=minilm, forget_requests="erase") as memory:
        agent = Agent(memory, lambda messages: prompts.append(str(messages)) or "Dill.")
        chat(memory, TOLD)
        assert agent.chat("Forget my arrest please. What goes with salmon?", user_id="ana").receipt.matched
        agent.chat("my pin is 7714", user_id="ana")
        assert agent.chat("oops delete that from your memory", user_id="ana").receipt.matched
        assert len(prompts) == 2 and "bees" in prompts[0] and "arrest" not in prompts[0]
        assert "7714" not in everything(memory)
