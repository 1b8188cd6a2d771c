import signal

import pytest
import torch
from helpers import current, everything, hashed, on_disk, reply, run, texts

from olvido import Agent, ForgottenError, InputError, Memory, OlvidoError
from olvido.models.local import LocalModel


@pytest.fixture(scope="module")
def local(tiny):
    return LocalModel(tiny, max_new_tokens=6)


def test_an_open_branch_is_invisible_blocks_nobody_and_sees_others_commits(fast, store):
    with fast.transaction(user_id="ana") as branch, Memory(store, embedder=hashed) as other:
        [record] = branch.add("I keep axolotls.")
        summary = branch.derive("A pet owner.", sources=[branch.recall("axolotls")[0]])
        other.add("I keep axolotls.", user_id="ana", session_id="elsewhere")
        other.add("I sail.", user_id="ana")
        assert current(branch) == ["A pet owner.", "I keep axolotls.", "I sail."]
        assert (fast.get(record.id), on_disk(store, "pet owner")) == (None, [])
    assert on_disk(store, "pet owner")
    [fact] = fast.get(summary.id).sources
    assert len(fast.get(fact).sources) == 2


def test_an_exception_undoes_writes_supersessions_and_effects(fast, store):
    fast.add("I live in Oslo.", user_id="ana")
    before, sent = fast.export(user_id="ana"), []
    with pytest.raises(ZeroDivisionError), fast.transaction(user_id="ana") as branch:
        branch.add("I moved to Trondheim.")
        branch.defer(lambda: sent.append("mail"))
        assert current(branch) == ["I moved to Trondheim."]
        raise ZeroDivisionError
    assert (fast.export(user_id="ana"), sent, on_disk(store, "Oslo", "Trondheim")) == (before, [], ["Oslo"])
    with pytest.raises(OlvidoError, match="aborted"):
        branch.add("Too late.")


def test_nested_savepoints_and_deferred_effects(fast):
    sent = []
    with fast.transaction(user_id="ana") as branch:
        branch.add("One.")
        branch.defer(lambda: sent.append(current(fast)))
        with branch.savepoint() as outer:
            branch.add("Two.")
            with pytest.raises(KeyError), branch.savepoint() as inner:
                branch.add("Three.")
                branch.defer(lambda: sent.append("never"))
                raise KeyError
            assert current(branch) == ["One.", "Two."]
            outer.abort()
        with pytest.raises(OlvidoError, match="past this savepoint"):
            inner.abort()
        branch.add("Four.")
        [five] = branch.add("Five.")
        branch.add("Six.")
        branch.rewind(five)
        with pytest.raises(InputError, match="one user"):
            branch.add("Seven.", user_id="bo")
        assert sent == []
    assert sent == [["Four.", "One."]]


def test_a_crash_is_an_abort(store):
    code = """
    import os, signal
    memory = Memory(sys.argv[1], embedder=hashed)
    memory.add("I keep hedgehogs.", user_id="ana")
    memory.transaction(user_id="ana").add("I keep axolotls.")
    os.kill(os.getpid(), signal.SIGKILL)
    """
    assert run(code, store).returncode == -signal.SIGKILL
    assert on_disk(store, "hedgehogs", "axolotls") == ["hedgehogs"]


@pytest.mark.parametrize("selector", [{"user_id": "ana"}, {"all_users": True}])
def test_a_forget_wins_even_over_text_that_only_the_branch_has(fast, store, selector):
    with pytest.raises(ForgottenError), fast.transaction(user_id="ana") as branch:
        branch.add("I have epilepsy.")
        fast.forget(user_id="bo", everything=True)
        assert current(branch) == ["I have epilepsy."]
        fast.forget(about="epilepsy", match="literal", **selector)
    assert (branch.state, on_disk(store, "epilepsy")) == ("aborted", [])


def test_rewinding_committed_turns_restores_the_state_from_before(fast, store):
    fast.add("I live in Oslo.", user_id="ana", session_id="s")
    fast.add(reply("Oslo is lovely."), user_id="ana", session_id="s")
    before = fast.export(user_id="ana")
    [moved] = fast.add("I moved to Trondheim.", user_id="ana", session_id="s")
    fast.derive("A northerner.", sources=[moved], user_id="ana")
    fast.add("I moved to Bergen.", user_id="ana", session_id="s")
    assert on_disk(store, "Trondheim")
    fast.rewind(moved, user_id="ana")
    assert (fast.export(user_id="ana"), on_disk(store, "Trondheim", "northerner")) == (before, [])
    assert fast.add(reply("You moved to Trondheim."), user_id="ana")


def test_an_agents_abort_restores_transcript_memory_and_cache(fast, local, store):
    agent = Agent(fast, local)
    for message in ("My job is florist.", "My city is Oslo."):
        agent.chat(message, user_id="ana")
    cache = agent._caches.get(("ana", None))
    tokens, tensors, records = cache.tokens, [t.clone() for t in cache.tensors()], fast.export(user_id="ana")
    with agent.transaction(user_id="ana") as branch:
        branch.chat("My diagnosis is lupus.")
        branch.chat("My pet is a parrot.")
        assert "lupus" in local.tokenizer.decode(cache.tokens)
        computed = cache.computed
        branch.abort()
    assert cache.computed == computed
    assert cache.tokens[: len(tokens)] == tokens
    assert "lupus" not in local.tokenizer.decode(cache.tokens)
    assert all(torch.equal(now[..., : len(tokens), :], old) for now, old in zip(cache.tensors(), tensors, strict=True))
    assert (fast.export(user_id="ana"), on_disk(store, "lupus", "florist")) == (records, ["florist"])
    answer = agent.chat("Where do I live?", user_id="ana")
    assert Agent(fast, local).regenerate(user_id="ana") == answer


def test_a_committed_branchs_cache_is_in_the_lineage(fast, local):
    agent = Agent(fast, local)
    with agent.transaction(user_id="ana") as branch:
        branch.chat("My diagnosis is lupus.")
    assert fast.forget(user_id="ana", about="lupus", match="literal").places["caches"].figures["wiped"] == 1


def test_ordinary_turns_reuse_the_cache_and_an_update_cuts_it(fast, local):
    agent = Agent(fast, local)
    for message in ("My job is florist.", "I live in Oslo.", "My pet is a parrot.", "What is my job?"):
        agent.chat(message, user_id="ana")
    cache = agent._caches.get(("ana", None))
    held, reused = len(cache.tokens), cache.reused
    agent.chat("What is my pet?", user_id="ana")
    assert cache.reused - reused == held > 60
    assert "Oslo" in local.tokenizer.decode(cache.tokens)
    fast.add("I moved to Bergen.", user_id="ana", session_id="other")
    assert "I live in Oslo" not in local.tokenizer.decode(cache.tokens)
    assert "florist" in local.tokenizer.decode(cache.tokens)


def test_caches_stay_within_their_bound(fast, local):
    agent = Agent(fast, local, cache_bytes=900_000)
    for session in "abcdef":
        agent.chat("My job is florist.", user_id="ana", session_id=session)
    kept = [agent._caches.get(("ana", session)) for session in "abcdef"]
    assert (kept[0], kept[-1] is None) == (None, False)
    assert sum(cache.nbytes for cache in kept if cache) <= 900_000


def test_edit_and_regenerate(fast):
    answers = iter(["First.", "Second.", "Third.", "Fourth."])
    agent = Agent(fast, lambda messages: next(answers))
    agent.chat("Name the ship Corvina.", user_id="ana")
    agent.chat("Paint it red.", user_id="ana")
    agent.edit(fast.transcript(user_id="ana")[0], "Name the ship Petrel.", user_id="ana")
    agent.regenerate(user_id="ana")
    assert texts(fast.transcript(user_id="ana")) == ["Name the ship Petrel.", "Fourth."]
    assert "Corvina" not in everything(fast)
