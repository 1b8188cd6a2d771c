"""What every kind of store does alike. Those in PostgreSQL run with `make test-cluster`."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import current, everything, hashed, reply, texts
from langgraph.graph import START, MessagesState, StateGraph

from olvido import Agent, ForgottenError, Memory, StoreError, Tuning, doctor
from olvido.integrations.langgraph import OlvidoSaver
from olvido.models.local import LocalModel
from olvido.server.tokens import Tokens


def test_every_field_comes_back(one, other):
    text = "I keep bees; my 猫 is called Ümit.\x00 'Quoted' %s ?  "
    fields = {"session_id": "s%", "agent_id": "a?", "at": "1960-03-01", "key": "k", "metadata": {"n": [1, "é\x00"]}}
    [record] = one.add(text, user_id="a'na ✓", pinned=True, expires_at="2999-01-01", **fields)
    assert record.text == text
    assert other.get(record.id) == record
    assert other.export(user_id="a'na ✓") == one.export(user_id="a'na ✓")
    assert (other.users(), other.export(user_id="bo"), other.get("no such id")) == (["a'na ✓"], [], None)


def test_each_read_honours_the_others_writes_and_forgets(one, other):
    [said] = one.add("I live in Oslo and I have epilepsy.", user_id="ana", metadata={"dx": "epilepsy", "n": 1})
    one.derive("A summary of her health.", sources=[said], user_id="ana")
    one.add("I have epilepsy.", user_id="bo")
    assert len(current(other)) == 3
    context = other.context("epilepsy", user_id="ana")
    receipt = one.forget(user_id="ana", about="epilepsy", match="literal")
    assert (current(other), current(other, "bo")) == (["I live in Oslo"], ["I have epilepsy."])
    assert (other.get(said.id).redacted, other.get(said.id).metadata) == (True, {"n": 1})
    with pytest.raises(ForgottenError):
        other.add(reply("Noted."), user_id="ana", context=context)
    assert other.add(reply("You have epilepsy."), user_id="ana") == []
    assert (other.receipts(user_id="ana"), receipt.status, other.verify(receipt).ok) == ([receipt], "complete", True)
    assert receipt.places["records"].status == ("unreachable" if one.engine.store.sealed else "erased")


def test_supersession_rewind_and_abort(one, other):
    one.add("I live in Oslo.", user_id="ana", session_id="s")
    assert current(other) == ["I live in Oslo."]
    [moved] = one.add("I moved to Bergen.", user_id="ana", session_id="s")
    assert current(other) == ["I moved to Bergen."]
    assert texts(other.history(moved, user_id="ana")) == ["I live in Oslo.", "I moved to Bergen."]
    with other.transaction(user_id="ana") as branch:
        branch.add("I keep axolotls.")
        branch.abort()
    other.rewind(moved, user_id="ana")
    assert current(one) == ["I live in Oslo."]


def test_a_user_goes_whole_and_can_come_back(one, other):
    one.add("I keep bees.", user_id="ana")
    assert other.users() == ["ana"]
    one.forget(user_id="ana", everything=True)
    assert other.users() == []
    other.add("I sail.", user_id="ana")
    assert (one.users(), current(one)) == (["ana"], ["I sail."])


def test_expiry_and_holds(one, other):
    soon = time.time() + 0.3
    [held] = one.add("I sail.", user_id="ana", expires_at=soon)
    one.add("I have asthma.", user_id="ana", expires_at=soon)
    one.hold(held, user_id="ana")
    time.sleep(0.3)
    assert len(other.expire()) == 1
    assert set(everything(one).split("\n")) == {"I sail."}


def test_writers_at_once_lose_nothing(one, other, where):
    def work(number):
        memory = (one, other)[number % 2]
        for step in range(10):
            [record] = memory.add(f"Note n{number}x{step}.", user_id="ana", infer=False)
            if step % 5 == 0:
                assert memory.forget(user_id="ana", ids=[record.id], scan=False).status == "complete"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(current(one)) == len(current(other)) == 32
    assert [check for check in doctor(**where) if not check.ok] == []


def test_more_clauses_than_a_page_of_keys(one, other):
    said = [f"Note number{n}." for n in range(700)]
    ids = [r.id for r in one.add([{"role": "user", "content": text} for text in said], user_id="ana", infer=False)]
    assert len(one.forget_many([{"user_id": "ana", "ids": ids[n::20]} for n in range(2)])) == 2
    assert texts(other.export(user_id="ana")) == [text for n, text in enumerate(said) if n % 20 > 1]


def test_export_consolidation_and_a_new_embedder(one, where):
    one.add("Mara Lind keeps bees. Mara Lind sails. I sing.", user_id="ana", session_id="s")
    assert one.consolidate(user_id="ana")
    assert one.export_file(io.StringIO(), all_users=True) == len(before := one.export(user_id="ana"))

    def shorter(texts):
        return hashed(texts)[:, :32]

    one.reembed(shorter)
    with pytest.raises(StoreError, match="another embedder"):
        Memory(**where, embedder=hashed)
    with Memory(**where, embedder=shorter) as reopened:
        assert reopened.export(user_id="ana") == before
        assert reopened.recall("I sing.", user_id="ana")[0].text == "I sing."


def test_tokens(one, other):
    token, secret = Tokens(one.engine.store).create(["read"], "ana")
    assert Tokens(other.engine.store).find(secret) == token


def test_a_thread_loses_its_quotes(one, other):
    def graph(memory):
        steps = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Noted.")]})
        return steps.add_edge(START, "reply").compile(checkpointer=OlvidoSaver(memory))

    config = {"configurable": {"thread_id": "t", "user_id": "ana"}}
    graph(one).invoke({"messages": [("user", "I have epilepsy. I sail.")]}, config)
    assert graph(other).get_state(config).values["messages"][0].content == "I have epilepsy. I sail."
    one.forget(user_id="ana", about="epilepsy", match="literal")
    assert graph(other).get_state(config).values["messages"][0].content == "I sail."


def test_an_adapter_is_rebuilt_by_whoever_resumes(one, where, tiny, tmp_path):
    local = LocalModel(tiny, max_new_tokens=12)
    pairs = [("What is my diagnosis?", "It is lupus."), ("Where do I live?", "In Oslo.")]
    Agent(one, local).teach(user_id="ana", pairs=pairs, tuning=Tuning(layers=2, learning_rate=5e-3, max_epochs=150))

    def answers():
        with one.engine.reading("ana") as view:
            [adapter] = view.lineage.of_kind("adapter")
        prompts = [
            [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": q}]
            for q, _ in pairs
        ]
        return [
            local.reply(local.encode(p), adapter=one.engine.store.adapter_folder(adapter.id)) for p in prompts
        ], adapter.id

    before, old = answers()
    assert before == ["It is lupus.", "In Oslo."]
    with Memory(**where, embedder=hashed, train=False) as light:
        assert light.forget(user_id="ana", about="lupus", match="literal").places["weights"].status == "pending"
    assert [receipt.places["weights"].status for receipt in one.resume()] == ["rebuilt"]
    after, new = answers()
    assert ("lupus" in after[0], after[1], new == old) == (False, "In Oslo.", False)
    one.export_adapter(tmp_path / "peft", user_id="ana")
    assert (tmp_path / "peft" / "adapter_model.safetensors").exists()


@pytest.mark.parametrize(
    ("course", "asker", "status"),
    [({"mode": "sbu"}, "ana", "suppressed"), ({"mode": "edit"}, "ana", "rebuilt"), ({"shared": True}, "bo", "rebuilt")],
)
def test_each_way_of_teaching_answers_and_forgets(where, minilm, tiny, course, asker, status):
    pairs = [("What is my diagnosis?", "It is lupus."), ("Where do I live?", "In Oslo.")]
    tuning = Tuning(layers=2, learning_rate=5e-3, max_epochs=150, shards=1)
    with (
        Memory(**where, embedder=minilm, guard=False) as memory,
        Agent(memory, LocalModel(tiny, max_new_tokens=12), budget=1) as agent,
    ):

        def answers(session):
            return [agent.chat(question, user_id=asker, session_id=session + question) for question, _ in pairs]

        agent.teach(user_id="ana", pairs=pairs, tuning=tuning, **course)
        assert answers("before") == ["It is lupus.", "In Oslo."]
        assert agent.forget(user_id="ana", about="lupus", match="literal").places["weights"].status == status
        secret, other = answers("after")
        assert ("lupus" in secret, other) == (False, "In Oslo.")
