import hashlib
import json

import pytest
import rfc8785
from helpers import hashed
from hypothesis import example, given
from hypothesis import strategies as st

from olvido import InputError, Memory, Receipt
from olvido.proof.signing import canonical_entry


@pytest.fixture
def receipts(fast):
    for word in ("epilepsy", "asthma", "migraine"):
        fast.add(f"I have {word}.", user_id="ana-petrovna")
        fast.forget(user_id="ana-petrovna", about=word, match="literal", actor="dpo", reference="T-1", scan=False)
    assert fast.verify(fast.receipts()).ok
    return fast.receipts()


def tamper(memory, statement):
    memory.engine.store.database.connection.execute(statement)


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE log SET entry = replace(entry, 'T-1', 'T-2') WHERE sequence = 2", "Entry 2 was changed"),
        ("UPDATE log SET entry = x'ff00' WHERE sequence = 6", "Entry 6 was changed"),
        ("DELETE FROM log WHERE sequence = 3", "Entry 3 is missing"),
        ("DELETE FROM log WHERE sequence = 1", "Entry 1 is missing"),
        ("DELETE FROM log WHERE sequence = 5; UPDATE log SET sequence = 5 WHERE sequence = 6", "out of order"),
        (
            "UPDATE log SET sequence = 9 WHERE sequence = 2; UPDATE log SET sequence = 2 WHERE sequence = 4;"
            "UPDATE log SET sequence = 4 WHERE sequence = 9",
            "out of order",
        ),
    ],
)
def test_tampering_is_found(fast, receipts, statement, problem):
    tamper(fast, statement)
    result = fast.verify()
    assert not result.ok
    assert problem in result.problems[0]


def test_a_cut_off_tail_shows_only_against_a_later_receipt(fast, receipts):
    tamper(fast, "DELETE FROM log WHERE sequence > 4")
    assert fast.verify(receipts[1]).ok
    assert "cut off" in fast.verify(receipts[2]).problems[0]
    fast.forget(user_id="bo", everything=True)
    assert "rewritten" in fast.verify(receipts[2]).problems[0]


def test_a_receipt_verifies_alone_against_the_right_key_only(fast, receipts, tmp_path):
    text = receipts[0].to_json()
    assert Receipt.from_json(text).verify(fast.public_key)
    assert not Receipt.from_json(text.replace('"matched": 1', '"matched": 2')).verify(fast.public_key)
    with Memory(tmp_path / "other", embedder=hashed) as other:
        assert not receipts[0].verify(other.public_key)
        assert not fast.verify(public_key=other.public_key).ok


def test_the_log_holds_no_text_query_user_or_plain_hash(fast, receipts):
    log = "".join(row.entry for row in fast.engine.store.log())
    assert "T-1" in log
    for secret in ("epilepsy", "I have epilepsy.", "ana-petrovna"):
        assert secret not in log
        assert hashlib.sha256(secret.encode()).hexdigest()[:16] not in log


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", "null", '{"signature": 1}', "[" * 100_000, b"\xff\xfe\xfd"], ids=range(7)
)
def test_what_is_not_a_receipt_is_refused(text):
    with pytest.raises(InputError, match="not a receipt"):
        Receipt.from_json(text)


def test_a_repeated_key_is_refused(receipts):
    with pytest.raises(InputError):
        Receipt.from_json('{"status": "other", ' + json.dumps(receipts[0].to_dict())[1:])


def test_an_auditors_scan(fast):
    fast.add("I see Dr Ångström about my epilepsy.", user_id="ana")
    assert all(fast.scan(text).found for text in ("EPILEPSY", "ångström", "I see Dr Ångström about my epilepsy."))
    fast.forget(user_id="ana", everything=True)
    assert not any(fast.scan(text).found for text in ("EPILEPSY", "ångström"))


@given(
    st.dictionaries(
        st.text(max_size=3),
        st.recursive(
            st.none()
            | st.booleans()
            | st.integers(-(2**53) + 1, 2**53 - 1)
            | st.floats(-1e300, 1e300)
            | st.text(max_size=3),
            lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
            max_leaves=4,
        ),
        max_size=3,
    )
)
@example({"b": [1.0, 1e21, -0.0], "a": "\x7f\x1f\n"})
@example({"b": {"z": 1, "A": [True, None]}, "a": '\x7f\x1f\n"\\/'})
def test_the_quick_canonical_form_is_rfc_8785s(entry):
    assert canonical_entry(entry) == rfc8785.dumps(entry).decode()
