"""Damaged files and receipts are read or refused, and never crash. `FUZZ_EXAMPLES` sets how many are tried."""

import io
import json
import os
import zipfile
from contextlib import suppress
from functools import reduce

import openpyxl
import pytest
from helpers import hashed
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from olvido import InputError, Memory, Receipt
from olvido.cli.outcomes import receipt_lines
from olvido.forget.request import Order
from olvido.memory.files.batches import read_batch
from olvido.memory.files.formats.pairs import read_probes

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(
    max_examples=EXAMPLES or 150, deadline=None, derandomize=not EXAMPLES, suppress_health_check=list(HealthCheck)
)
ODD = [None, True, 0, -1, 1e300, 10**30, float("nan"), "", " ", "\x00", "\ud800", "x" * 600, "0001-01-01T00:00+09:00"]
VALUES = st.recursive(
    st.sampled_from(ODD) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "role"]), inner),
    max_leaves=3,
)
TURN = {"author": {"role": "user"}, "create_time": 1.7e9, "content": {"content_type": "text", "parts": ["I sail."]}}
DOCUMENTS = [
    [{"role": "user", "content": [{"type": "text", "text": "I sail."}], "user_id": "u", "timestamp": "2026-01-02"}],
    {"messages": [{"role": "user", "content": "I sail."}], "session_id": "s", "metadata": {"a": 1}},
    [{"conversations": [{"from": "human", "value": "I sail."}], "id": "c"}],
    [
        {
            "id": "c",
            "current_node": "b",
            "mapping": {
                "a": {"message": None, "parent": None, "children": ["b"]},
                "b": {"message": TURN, "parent": "a"},
            },
        }
    ],
    [{"uuid": "c", "chat_messages": [{"sender": "human", "text": "I sail.", "created_at": "2026-01-02T10:00:00Z"}]}],
    {"results": [{"id": "m", "memory": "Sails", "user_id": "u", "created_at": "2026-01-02", "metadata": {"a": 1}}]},
    [{"question": "Where?", "answer": "Oslo", "user": "u", "ids": ["a"], "strict": True}],
]
TABLE = [
    ["user", "date", "text", "about"],
    ["u", "01/02/2026", 'I sail, "a lot".', "x"],
    ["u", "13/02/2026", "Hi", "y"],
]


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def altered(data, document):
    """With a few values replaced, removed, or swapped for another of the document's."""
    holder = json.loads(json.dumps([document]))
    for _ in range(data.draw(st.integers(1, 3))):
        places = list(paths(holder))[1:]
        *above, key = data.draw(st.sampled_from(places))
        parent, how = reduce(lambda found, step: found[step], above, holder), data.draw(st.integers(0, 4))
        if how == 0 and above:
            del parent[key]
        elif how == 1:
            twin = reduce(lambda found, step: found[step], data.draw(st.sampled_from(places)), holder)
            parent[key] = json.loads(json.dumps(twin))
        else:
            parent[key] = data.draw(VALUES)
    return holder[0]


def spliced(data, content):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        insert = data.draw(st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b"\r", b",", b"9" * 30, b"<", b"-"]))
        content = content[:start] + insert + content[start + data.draw(st.integers(0, 8)) :]
    return content


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    with (
        Memory(folder / "source", embedder=hashed) as source,
        Memory(folder / "store", embedder=hashed, guard=False) as memory,
    ):
        [said] = source.add("I live in Oslo. I sing.", user_id="u", metadata={"a": 1}, key="k")
        source.derive("A singer.", sources=[said], user_id="u")
        source.add("I moved to Bergen.", user_id="u", key="k")
        source.export_file(stream := io.StringIO(), all_users=True)
        book = openpyxl.Workbook()
        for row in TABLE:
            book.active.append(row)
        book.save(folder / "book.xlsx")
        with zipfile.ZipFile(folder / "book.xlsx") as archive:
            sheets = {name: archive.read(name) for name in archive.namelist()}
        exported = [json.loads(line) for line in stream.getvalue().splitlines()]
        yield {"file": folder / "file", "memory": memory, "exported": exported, "sheets": sheets}


def read_every_way(world, content):
    """Whatever is accepted must also be readable, and erasable."""
    file, memory = world["file"], world["memory"]
    file.write_bytes(content)
    for read in (lambda: memory.import_file(file), lambda: read_probes(file), lambda: read_batch(file, Order())):
        with suppress(InputError):
            read()
    with suppress(InputError):
        memory.import_file(file, user_id="u")
    for user in memory.users():
        json.dumps([record.to_dict() for record in memory.export(user_id=user)])
        memory.recall("sail", user_id=user)
        memory.hold([record.id for record in memory.export(user_id=user)], user_id=user, on=False)
        memory.forget(user_id=user, everything=True, scan=False)
    assert memory.users() == []


@fuzz
@given(st.data())
def test_json_of_any_shape(world, data):
    document = altered(data, data.draw(st.sampled_from([*DOCUMENTS, world["exported"], world["exported"]])))
    lines = isinstance(document, list) and data.draw(st.booleans())
    read_every_way(world, ("\n".join(map(json.dumps, document)) if lines else json.dumps(document)).encode())


@fuzz
@given(st.data())
def test_damaged_bytes(world, data):
    table = 'user,date,text,about\nu,01/02/2026,"I sail, often.",x\nu,13/02/2026,Hi,y\n'
    whole = json.dumps(DOCUMENTS[3]).encode()
    seeds = [
        table.encode(),
        table.encode("utf-16"),
        whole,
        zipped({"conversations.json": whole}),
        zipped(world["sheets"]),
    ]
    read_every_way(world, spliced(data, data.draw(st.sampled_from(seeds))))


@fuzz
@given(st.data())
def test_a_workbook_damaged_inside(world, data):
    name = data.draw(st.sampled_from(sorted(world["sheets"])))
    read_every_way(world, zipped(world["sheets"] | {name: spliced(data, world["sheets"][name])}))


@fuzz
@given(st.data())
def test_no_altered_receipt_verifies_or_crashes(world, data):
    memory = world["memory"]
    real = world.setdefault("receipt", None) or memory.forget(user_id="u", everything=True)
    world["receipt"] = real
    assert Receipt.from_json(real.to_json()).verify(memory.public_key)
    whole = data.draw(st.booleans())
    content = json.dumps(altered(data, real.to_dict())) if whole else spliced(data, real.to_json().encode())
    try:
        receipt = Receipt.from_json(content)
    except InputError:
        return
    assert list(receipt_lines(receipt))
    assert isinstance(receipt.redo, tuple)
    assert receipt.verify(memory.public_key) == memory.verify(receipt).ok
    assert receipt.entry == real.entry or not receipt.verify(memory.public_key)
