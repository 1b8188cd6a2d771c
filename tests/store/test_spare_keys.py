"""Keys that are made ahead save calls to the keyring, and none outlives what it may have sealed."""

import pytest
from helpers import current

from olvido.store.envelopes import envelopes_in, key_name
from olvido.store.key_pages import KeyPages


@pytest.fixture(autouse=True)
def only_sealed(where):
    if where["keyring"] is None:
        pytest.skip("A plain store has no keys.")


def write(memory, count, word="note"):
    for number in range(count):
        memory.add(f"{word} {number}", user_id="ana", infer=False)


def live_keys(memory):
    store = memory.engine.store
    [account] = store.accounts()
    return {name for name, key in store._pages.on_page(account.tag, 0).items() if key}


def unused_keys(memory):
    """Apart from that of the user's id."""
    store = memory.engine.store
    with store.reading():
        used = set(map(key_name, envelopes_in(store.rows(store.accounts()[0])).values()))
    return len(live_keys(memory) - used) - 1


def test_a_user_who_keeps_writing_seldom_calls_the_keyring(one, other, monkeypatch):
    calls, mint = [], KeyPages.mint
    monkeypatch.setattr(KeyPages, "mint", lambda *given: calls.append(1) or mint(*given))
    write(one, 40)
    assert (len(calls), len(current(other))) == (5, 40)
    assert unused_keys(one) > 0
    other.forget(user_id="ana", everything=True)
    assert live_keys(one) == set()
    write(one, 3)
    assert len(current(other)) == 3


def test_two_processes_that_write_for_one_user_lose_nothing(one, other):
    for round in range(6):
        write((one, other)[round % 2], 1 + round, f"round{round}")
        one.resume()
    assert len(current(one)) == len(current(other)) == 21


@pytest.mark.parametrize("messages", [1, 200], ids=["with spare keys", "with new keys"])
def test_the_keys_of_a_write_that_was_lost_are_destroyed(one, other, messages):
    write(other, 1, "first")
    write(one, 3)
    with pytest.raises(KeyboardInterrupt), one.engine.views.together("ana"):
        one.add([{"role": "user", "content": f"lost {n}"} for n in range(messages)], user_id="ana", infer=False)
        raise KeyboardInterrupt
    assert unused_keys(one) >= 2 * messages
    other.forget(user_id="ana", about="first", match="literal")
    assert (unused_keys(one), len(current(one))) == (0, 3)
