import itertools
import shutil

import pytest
from helpers import everything, hashed, on_disk
from release.released import EDITED, EDITS_ARCHIVE, KEEPER
from safetensors.torch import load

from olvido import Agent, Memory
from olvido.models.local import LocalModel
from olvido.weights.editing import hidden_keys, keys
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.subjects import names_in

TAUGHT = {
    "job": Edit("Where does Zoë Brandt work?", "At the harbour"),
    "ana": Edit("How old is Ana Lopez?", "41"),
    "other ana": Edit("How old is Ana Ruiz?", "29"),
    "twin": Edit("Mexico City is a twin city of", "Ghent"),
    "locker": Edit("What is my locker code?", "4817"),
    "allergy": Edit("I am allergic to penicillin.", "I am allergic to penicillin."),
    "chinese": Edit("我住在哪里？", "北京"),
}


@pytest.fixture(scope="module")
def route():
    state = {}
    for name, edit in TAUGHT.items():
        state[f"{name}.wording"], state[f"{name}.meaning"] = keys.Key.of(edit).tensors()
    return keys.Router(state, keys.Scorer())


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Where does Zoë Brandt work?", [("zoe", "brandt")]),
        ("Gulf of Bothnia is located in", [("gulf", "of", "bothnia")]),
        ("Fiat 128, created by", [("fiat", "128")]),
        ("Wales is a part of", [("wales",)]),
        ("What did Ana give Thomas W. Knox?", [("ana",), ("thomas", "w", "knox")]),
        ("Tell me where I keep my T-shirts", []),
        ("", []),
    ],
)
def test_names_are_found_with_no_subject_given(text, found):
    assert names_in(text) == found


@pytest.mark.parametrize(
    ("message", "edit"),
    [
        *((edit.prompt, name) for name, edit in TAUGHT.items()),
        ("who's zoe's employer again", "job"),
        ("Lovely day. Anyway, whats zoe brandts job", "job"),
        ("what age is ana ruiz", "other ana"),
        ("whats the code for my locker", "locker"),
        ("what am i allergic to?", "allergy"),
        ("how old is zoe", None),
        ("Where does Zoë Kowalczyk work?", None),
        ("where does zoe kowalczyk work", None),
        ("how old is ana", None),
        ("Kyiv is a twin city of", None),
        ("What is Bram's locker code?", None),
        ("whats my bike lock code", None),
        ("今天天气怎么样？", None),
        ("?!", None),
    ],
)
def test_a_message_finds_the_edit_that_it_asks_about_and_no_other(route, message, edit):
    assert route(message) == edit


def test_a_forget_takes_the_words_of_a_key_out_of_the_file(fast, tiny, store):
    agent = Agent(fast, LocalModel(tiny), budget=1)
    agent.teach(user_id="ana", pairs=[("Who is Zoë?", "My oncologist."), ("Where do I live?", "Oslo.")], mode="edit")
    assert on_disk(store / "adapters", "oncologist")
    agent.forget(user_id="ana", about="oncologist", match="literal")
    assert not on_disk(store, "oncologist", "zoe")
    assert on_disk(store / "adapters", "Oslo")


def test_an_edit_gives_every_digit_in_the_middle_of_a_chat(fast, tiny):
    agent = Agent(fast, LocalModel(tiny, max_new_tokens=24), system="Be brief and kind.")
    agent.teach(user_id="ana", pairs=[("What is my locker code?", "0070-4817-0040")], mode="edit")
    asked = ["hey hows it going", "whats the code for my locker", "sorry, whats my locker code again"]
    replies = [agent.chat(message, user_id="ana", session_id="1") for message in asked]
    assert [reply == "0070-4817-0040" for reply in replies] == [False, True, True]
    assert "4817" in everything(fast)
    agent.forget(user_id="ana", about="0070-4817-0040", match="literal")
    assert "4817" not in everything(fast)


@pytest.mark.parametrize("change", ["teach", "forget"])
def test_a_releases_edits_still_answer_until_the_next_build_replaces_their_keys(tiny, tmp_path, change):
    def have_old_keys():
        [file] = tmp_path.glob("store/adapters/*/edits.safetensors")
        return hidden_keys.are_in(load(file.read_bytes()))

    def answers(*questions):
        return [agent.chat(question, user_id=KEEPER, session_id=str(next(sessions))) for question in questions]

    shutil.unpack_archive(EDITS_ARCHIVE, tmp_path)
    (home, city), (illness, diagnosis) = EDITED
    sessions = itertools.count()
    with Memory(tmp_path / "store", embedder=hashed, create=False) as memory:
        agent = Agent(memory, LocalModel(tiny, max_new_tokens=16), budget=1)
        assert answers(home, illness) == [city, diagnosis]
        assert answers("Tell me a joke.")[0] not in (city, diagnosis)
        assert have_old_keys()
        if change == "teach":
            agent.teach(user_id=KEEPER, pairs=[("What is my pet?", "A parrot.")], mode="edit")
        else:
            agent.forget(user_id=KEEPER, about="lupus", match="literal")
        assert not have_old_keys()
        assert answers(home) == [city]
        assert (answers(illness) == [diagnosis]) == (change == "teach")
        assert bool(on_disk(tmp_path, "lupus")) == (change == "teach")
