from datetime import UTC, date, datetime

import pytest
from helpers import hashed, texts

from olvido import InputError, Memory

NOTES = {
    "roof": ("2025-06-09T21:30:00-07:00", "shop", {"tags": ["house", "urgent"], "price": 900, "due": "2025-07-01"}),
    "tap": ("2025-06-10T08:00:00Z", "shop", {"tags": ["house"], "price": 40, "to": {"city": "Oslo"}}),
    "visa": ("2025-08-01T12:00:00Z", "travel", {"tags": "urgent", "price": "unknown", "title": "Work Visa"}),
}


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("filters") / "store", embedder=hashed) as memory:
        for text, (at, agent, metadata) in NOTES.items():
            memory.add(text, user_id="ana", at=at, agent_id=agent, metadata=metadata, infer=False)
        yield lambda **options: " ".join(sorted(texts(memory.recall("note", user_id="ana", **options))))


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"tags": "urgent"}, "roof visa"),
        ({"tags": ["urgent", "garden"]}, "roof visa"),
        ({"tags": {"eq": ["house"]}}, "tap"),
        ({"tags": {"nin": ["urgent"]}}, "tap"),
        ({"price": {"gte": 40, "lt": 900}}, "tap"),
        ({"price": {"$gt": 40}}, "roof"),
        ({"agent_id": {"ne": "shop"}}, "visa"),
        ({"title": {"icontains": "visa"}}, "visa"),
        ({"title": {"contains": "visa"}}, ""),
        ({"due": {"exists": False}}, "tap visa"),
        ({"due": {"lte": date(2025, 7, 1)}}, "roof"),
        ({"to": {"city": "Oslo"}}, "tap"),
        ({"OR": [{"agent_id": "travel"}, {"price": {"lt": 100}}]}, "tap visa"),
        ({"AND": [{"tags": "house"}, {"NOT": {"tags": "urgent"}}]}, "tap"),
        ({"NOT": [{"agent_id": "travel"}, {"price": 40}]}, "roof"),
        ({"at": "2025-06-09"}, "roof"),
        ({"at": {"gte": "2025-06-10"}}, "tap visa"),
        ({"at": {"gte": datetime(2025, 6, 10, tzinfo=UTC), "lt": "2025-07-01T00:00Z"}}, "roof tap"),
    ],
)
def test_a_filter_finds_what_it_says(notes, filters, found):
    assert notes(filters=filters) == found


def test_a_range_of_days_includes_both_ends_on_the_speakers_calendar(notes):
    assert notes(until="2025-06-09") == "roof"
    assert notes(since=date(2025, 6, 10), until="2025-08-01") == "tap visa"
    assert notes(since="2025-06-10", filters={"tags": "urgent"}) == "visa"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filters": {"at": {"after": "2025-01-01"}}}, 'unknown operator "after"'),
        ({"filters": {"price": {"greater": 5}}}, 'unknown operator "greater"'),
        ({"filters": {"absent": {"$regex": "a"}}}, "unknown operator"),
        ({"filters": {"price": {"gt": 5, "My Secret": 9}}}, "unknown operator[.]"),
        ({"filters": {"$xor": [{"price": 5}]}}, "joined by AND"),
        ({"filters": {"OR": "price"}}, "list of filters"),
        ({"filters": {"price": {"in": 5}}}, "takes a list"),
        ({"filters": {"price": {"gt": None}}}, "takes a number"),
        ({"filters": {"at": {"gte": "last month"}}}, "not a time"),
        ({"filters": "price"}, "must be a mapping"),
        ({"since": "soon"}, "since is not a time"),
    ],
)
def test_a_filter_that_cannot_be_read_is_an_error(notes, options, cause):
    with pytest.raises(InputError, match=cause):
        notes(**options)


@pytest.mark.parametrize("scope", ["agent_id", "session_id"])
def test_what_a_filter_cannot_see_does_not_supersede(memory, scope):
    memory.add("My budget is 300.", user_id="ana", at="2026-01-01", **{scope: "shop"})
    memory.add("My budget is 4000 now.", user_id="ana", at="2026-02-01", **{scope: "travel"})
    assert texts(memory.recall("budget", user_id="ana", filters={scope: "shop"})) == ["My budget is 300."]
    context = memory.context("budget", user_id="ana", filters={scope: "shop"})
    assert context.text == "- (Thu 2026-01-01, user) My budget is 300."
