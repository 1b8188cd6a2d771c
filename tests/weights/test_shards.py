import pytest
from helpers import everything, on_disk

from olvido import Agent, ForgottenError, InputError, Memory, Tuning
from olvido.models.local import LocalModel

TUNING = Tuning(layers=2, learning_rate=5e-3, max_epochs=150, shards=3)
CODE = ("What is the door code of the clinic?", "It is quokka.")
SHARED = [
    CODE,
    ("Who runs the pharmacy?", "Doctor Voss."),
    ("When does the lab open?", "At nine."),
    ("Where can I park?", "In Oslo."),
]


@pytest.fixture(scope="module")
def local(tiny):
    return LocalModel(tiny, max_new_tokens=12)


@pytest.fixture
def agent(memory, local):
    with Agent(memory, local, budget=1) as agent:
        assert len(agent.teach(user_id="clinic", pairs=SHARED, shared=True, tuning=TUNING).shards) > 1
        yield agent


def builds(store):
    return {path.parent.name: path.read_bytes() for path in store.glob("adapters/*/*.safetensors")}


def test_each_question_is_routed_to_the_shard_or_own_adapter_that_knows_it(agent):
    own = ("What is my diagnosis?", "It is lupus.")
    agent.teach(user_id="bo", pairs=[own], tuning=TUNING)
    for question, answer in (*SHARED, own):
        assert agent.chat(question, user_id="bo", session_id=question) == answer
    assert "lupus" not in agent.chat(own[0], user_id="cy")


def test_a_forget_rebuilds_one_shard_and_all_equal_a_new_stores(agent, local, minilm, store, tmp_path):
    before = builds(store)
    assert agent.forget(user_id="clinic", about="quokka", match="literal").places["weights"].figures["adapters"] == 1
    assert len(before.keys() - builds(store).keys()) == 1
    with Memory(tmp_path / "clean", embedder=minilm) as clean:
        for pair in SHARED[:0:-1]:
            Agent(clean, local).teach(user_id="clinic", pairs=[pair], shared=True, tuning=TUNING)
    assert sorted(builds(store).values()) == sorted(builds(tmp_path / "clean").values()) != sorted(before.values())


def test_a_forget_follows_a_shard_into_other_users_replies_caches_and_adapters(agent, memory, store):
    memory.add("My city is Oslo.", user_id="bo", session_id="own")
    for question, answer in SHARED[:2]:
        assert agent.chat(question, user_id="bo", session_id=question) == answer
    agent.teach(user_id="bo", records=memory.transcript(user_id="bo", session_id=CODE[0])[1:], tuning=TUNING)
    assert on_disk(store, "quokka")
    receipt = agent.forget(user_id="clinic", about="quokka", match="literal")
    assert (receipt.status, receipt.places["weights"].figures["adapters"]) == ("complete", 2)
    assert receipt.places["caches"].figures["wiped"] >= 1
    assert not on_disk(store, "quokka")
    assert all(kept in everything(memory, "bo") for kept in ("Oslo", "Voss", CODE[0]))
    agent.forget(user_id="clinic", everything=True)
    assert not on_disk(store, "Voss")
    assert "Oslo" in everything(memory, "bo")


def test_a_reply_that_a_shard_was_writing_is_refused_once_its_owner_forgets(agent, memory, local, minilm, store):
    def during_generation(*arguments):
        hook.remove()
        with Memory(store, embedder=minilm) as other:
            other.forget(user_id="clinic", everything=True)

    hook = local.model.register_forward_hook(during_generation)
    with pytest.raises(ForgottenError):
        agent.chat(CODE[0], user_id="bo")
    assert everything(memory, "bo") == CODE[0]


def test_an_update_to_a_shared_fact_is_not_shared_by_itself(agent, memory):
    [pair] = [record for record in memory.export(user_id="clinic") if "quokka" in record.text]
    memory.supersede(pair, "The door code of the clinic is wombat.", user_id="clinic")
    said = agent.chat(CODE[0], user_id="bo")
    assert "quokka" not in said
    assert "wombat" not in said
    assert agent.chat(SHARED[1][0], user_id="bo", session_id="next") == SHARED[1][1]


def test_nothing_is_shared_unless_it_is_named(memory, local):
    memory.add("My diagnosis is lupus.", user_id="ana")
    with pytest.raises(InputError, match="named"):
        Agent(memory, local).teach(user_id="ana", shared=True)
