import numpy as np
import pytest
from helpers import hashed, on_disk, talk, texts

from olvido import InputError, Memory
from olvido.store import vectors

TIPS = [f"Tip {n} is to keep the {thing} somewhere dry and out of the sun." for n, thing in enumerate("abcdefghijkl")]
REPLY = " ".join([*TIPS[:8], "Rub the saddle with Brasswick dubbin twice a year.", *TIPS[8:], "Is it a road bike?"])


def embedded(memory):
    with memory.engine.reading("ana") as view:
        return [clause.text for clause in view.lineage.clauses.values() if not vectors.is_absent(clause.vector)]


def test_a_long_reply_is_embedded_in_part_and_any_clause_is_still_found_and_erased(memory, store):
    talk(memory, "how do i look after my bike", f"a: {REPLY}", "yes")
    assert embedded(memory) == ["how do i look after my bike", *TIPS[:3], "Is it a road bike?", "yes"]
    assert "Brasswick" in memory.recall("what did you say to rub the saddle with?", user_id="ana")[0].text
    assert on_disk(store, "Brasswick")
    memory.forget(user_id="ana", about="the leather care product for the saddle", thorough=True)
    assert not on_disk(store, "Brasswick")
    assert TIPS[0] in texts(memory.transcript(user_id="ana"))[1]


def test_what_a_user_says_is_embedded_whole_and_so_is_all_if_asked(store):
    with Memory(store, embedder=hashed) as memory:
        talk(memory, REPLY, f"a: {REPLY}", infer=False)
        assert len(embedded(memory)) == 14 + 4
    with Memory(store, embedder=hashed, embed_all=True) as memory:
        memory.reembed(hashed)
        assert len(embedded(memory)) == 14 + 14


def test_a_stored_vector_is_the_same_whatever_it_came_with(memory):
    memory.add("I keep bees.", user_id="bo", infer=False)
    talk(memory, "I have lupus. I keep bees. I sail. I ski. I knit.", infer=False)
    found = set()
    for user in ("ana", "bo"):
        with memory.engine.reading(user) as view:
            found |= {clause.vector for clause in view.lineage.clauses.values() if clause.text == "I keep bees."}
    assert list(map(len, found)) == [389]


@pytest.mark.parametrize("size", [1, 3, 96, 385])
def test_packing_keeps_the_direction(size):
    vector = np.random.default_rng(size).standard_normal(size).astype(np.float32)
    vector /= np.linalg.norm(vector)
    assert vectors.unpacked(vectors.packed(vector)) @ vector == pytest.approx(1, abs=1e-4)
    assert np.array_equal(vectors.unpacked(vector.tobytes()), vector)
    assert np.array_equal(vectors.unpacked(vectors.absent(size)), np.zeros(size))


def test_a_message_built_to_explode_is_refused_before_it_is_embedded(store):
    with Memory(store, embedder=lambda batch: pytest.fail("It was embedded.")) as memory:
        with pytest.raises(InputError, match="more than 50,000 sentences"):
            memory.add("a. " * 333333, user_id="ana")
        assert memory.users() == []
