"""The access export has all of one person's data, and nobody else's."""

import json
import stat
from html.parser import HTMLParser

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from olvido import InputError
from olvido.integrations.langgraph import OlvidoSaver, OlvidoStore
from olvido.records import new_id
from olvido.store.rows import RecordRow
from olvido.upkeep.writing import Entry

HOSTILE = '</bdi></style><script>alert(1)</script><img src=x onerror="alert(1)">'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def say(memory, text, name=None, role="user", user_id="ana", **options):
    return memory.add({"role": role, "content": text, "name": name}, user_id=user_id, infer=False, **options)[0]


@pytest.mark.filterwarnings("ignore::olvido.OlvidoWarning")
def test_it_has_everything_of_theirs_and_nothing_of_anothers(fast, tmp_path):
    for user, word in (("ana", "own"), ("bo-berg", "foreign")):
        said = say(fast, f"I live in {word}ville.", user_id=user, session_id=HOSTILE, metadata={"via": f"{word}app"})
        fast.supersede(said, f"I moved to {word}ton.", user_id=user, infer=False)
        fast.derive(f"A summary, {word}ly.", sources=[say(fast, HOSTILE, user_id=user)], user_id=user)
        fast.hold(held := say(fast, f"I owe {word}bank 900.", user_id=user), user_id=user)
        fast.forget(user_id=user, ids=[held.id], reference=f"{word}-ticket")
        taught = Entry(RecordRow(new_id(), "example", 0), f"What is my pet? A {word}cat.")
        fast.engine.write(user, fast.engine.writer.storing([taught]))
        graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
        turn, thread = {"messages": [("user", f"in my {word}thread")]}, {"configurable": {"thread_id": user}}
        graph.compile(OlvidoSaver(fast, user_id=user)).invoke(turn, thread)
        OlvidoStore(fast).put(("memories", user), "k", {"text": f"likes {word}berry jam"})
        fast.requests.open(kind="access", user_id=user, reference=f"{word}-ask", wording=f"gimme my {word}data")
        say(fast, "Doreen Pask called.", user_id=user)
    fast.forget(all_users=True, about="Doreen Pask", match="literal", reference="foreign-doreen")

    made = fast.access_export(user_id="ana", reference="own-ask")
    page, content = Page(made.to_html()), json.loads(made.to_json())
    for text in (page.text, json.dumps(content, ensure_ascii=False)):
        endings = ("ville", "app", "ton", "ly.", "bank", "-ticket", "cat", "thread", "berry", "data")
        assert [ending for ending in endings if f"own{ending}" not in text] == []
        assert not any(word in text for word in ("foreign", "bo-berg", fast.engine.store.keys.user_tag("bo-berg")))
    assert HOSTILE in page.text and page.tags.isdisjoint({"script", "img"})
    assert [(each["text"], each["replaced_by"]) for each in content["history"]] == [
        ("I live in ownville.", "I moved to ownton.")
    ]
    assert [each["restricted"] for each in content["holds"]] == [True]
    assert (["signature" in each for each in content["receipts"]], made.notices) == ([True, False], ())
    assert fast.requests.get("own-ask").steps[-1].name == "exported"
    with pytest.raises(InputError, match="another user's"):
        fast.access_export(user_id="ana", reference="foreign-ask")

    made.save(path := tmp_path / "ana.JSON")
    assert (json.loads(path.read_text("utf-8")), stat.S_IMODE(path.stat().st_mode)) == (content, 0o600)
    with pytest.raises(InputError, match="new file"):
        made.save(path)


@pytest.mark.parametrize(("user_id", "speakers"), [("family", ["ilse"]), ("ILSE", ())])
def test_in_a_group_the_other_speakers_are_left_out(fast, user_id, speakers):
    own = say(fast, "I live in Graz.", "Ilse", user_id=user_id)
    say(fast, "Graz is lovely.", role="assistant", user_id=user_id)
    other = say(fast, "I have gout.", "Tomaso", user_id=user_id)
    say(fast, "Sorry about the gout.", role="assistant", user_id=user_id)
    both = fast.derive("Graz and gout.", sources=[own, other], user_id=user_id)
    fast.derive("They talk of gout.", sources=[both], kind="reflection", user_id=user_id)
    say(fast, "the gout is bad today", user_id=user_id), say(fast, "Shall we walk?", "Ilse", user_id=user_id)
    say(fast, "Not far: Tomaso has gout.", role="assistant", user_id=user_id)
    made = fast.access_export(user_id=user_id, speakers=speakers)
    assert "1 other name(s)" in made.notices[0]
    assert ("gout" in made.to_json(), "Graz is lovely" in made.to_json(), made.content["left_out"]) == (False, True, 6)


def test_whoever_sends_it_is_told_of_several_speakers_and_of_an_unknown_id(fast):
    say(fast, "I live in Graz."), say(fast, "I have gout.", "Tomaso")
    unsorted = fast.access_export(user_id="ana")
    assert "gout" in unsorted.to_json() and "under one name" in unsorted.notices[0]
    assert "no records under this user id" in fast.access_export(user_id="Ana").notices[0]
