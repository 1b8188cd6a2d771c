"""A request from its arrival to its closing, and what is left of it."""

from datetime import date, timedelta

import pytest
from helpers import current, hashed, on_disk

from olvido import InputError, Memory, OlvidoWarning, PlanChangedError, Receipt, Slip, doctor, migrate, restore_backup

WORDING = "hi pls wipe EVERYTHING u have on me, esp the vancorex stuff — thx, Søren"
PERSON = "soren-quillfeather"


def say(memory, text, user_id=PERSON, **options):
    return memory.add(text, user_id=user_id, infer=False, **options)[0]


def erasure(memory, reference="T-1", user_id=PERSON, **options):
    return memory.requests.open(kind="erasure", user_id=user_id, reference=reference, wording=WORDING, **options)


def test_a_closed_request_to_erase_everything_leaves_neither_text_nor_id(one, other, where):
    say(one, "I am allergic to vancorex.")
    say(one, "I keep bees.", "bo")
    opened = erasure(one)
    assert (other.requests.get("T-1"), opened.user_id, opened.wording) == (opened, PERSON, WORDING)
    receipt = other.forget(user_id=PERSON, everything=True, reference="T-1")
    assert (receipt.outcome, receipt.places["privacy_requests"].status) == ("erased", "retained")
    assert one.requests.get("T-1").receipts == (receipt,)
    store, needles = one.engine.store, (PERSON, "vancorex", "wipe EVERYTHING")
    [(stored,)] = store.read("SELECT details FROM requests")
    assert [one.scan(needle).found for needle in needles] == [not store.sealed] * 3
    assert WORDING.encode() in store.unwrapped(opened.id, stored)

    closed = one.requests.close("T-1")
    assert (closed.state, closed.user_id, closed.wording, closed.receipts) == ("closed", None, None, (receipt,))
    assert [one.scan(needle).found for needle in needles] == [False] * 3
    if store.sealed:
        assert store.unwrapped(opened.id, stored) is None
    if store.folder:
        assert on_disk(store.folder.parent, *needles, "T-1") == ["T-1"]
    assert (other.requests.list(), other.requests.list(state="closed"), one.verify().ok) == ([], [closed], True)
    assert all(check.ok for check in doctor(where["store"], keyring=where["keyring"]))


def test_the_queue_is_by_due_day_and_a_month_is_the_calendars(fast):
    for reference, received in (("late", "2026-01-31"), ("leap", "2024-01-30"), ("now", None)):
        fast.requests.open(kind="Access ", user_id="ana", reference=reference, received=received)
    fast.requests.open(kind="correction", received=date(2026, 1, 1), due="2026-01-10T23:30:00-08:00")
    queue = fast.requests.list()
    assert [str(each.due) for each in queue[:3]] == ["2024-02-29", "2026-01-10", "2026-02-28"]
    assert [each.overdue for each in queue] == [True, True, True, False]
    assert [each.reference for each in fast.requests.list(kind="access", user_id="ana")] == ["leap", "late", "now"]
    fast.requests.extend("leap", due=date.today() + timedelta(90))
    assert [step.name for step in fast.requests.list()[-1].steps] == ["opened", "extended"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "deletion"}, "kind must be one of: erasure"),
        ({"reference": " T-1 "}, "Another request has that reference"),
        ({"reference": "GDPR Ana.Berg@example.com", "user_id": "ana.berg@example.com"}, "user's id in it"),
        ({"reference": "T\x002"}, "one line"),
        ({"received": "03/04/2026"}, "received is not a day"),
        ({"received": "9999-12-31"}, "in the future"),
        ({"received": "2026-03-02", "due": "2026-03-01"}, "before the day"),
        ({"wording": "x" * 20_001}, "limit is 20,000"),
        ({"user_id": " "}, "user_id is blank"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(fast, fields, cause):
    first = erasure(fast)
    with pytest.raises(InputError, match=cause):
        fast.requests.open(**{"kind": "access"} | fields)
    assert fast.requests.list(state="all") == [first]


def test_it_is_not_answered_while_a_forget_is_pending(fast):
    class Down:
        name = "crm"
        preview = check = staticmethod(lambda erasure: 0)

        def erase(self, erasure):
            raise OSError

    erasure(fast)
    fast.register(Down())
    assert fast.forget(user_id=PERSON, everything=True, reference="T-1").status == "pending"
    with pytest.raises(InputError, match="still pending"):
        fast.requests.close("T-1")
    assert fast.requests.close("T-1", resolution="withdrawn") == fast.requests.close("T-1", resolution="withdrawn")
    for call in (fast.requests.close, fast.requests.slip):
        with pytest.raises(InputError, match="closed"):
            call("T-1")


def test_only_the_slip_and_the_right_id_tie_a_receipt_to_a_request(fast, store):
    kept = say(fast, "I owe my landlord 900.")
    fast.hold(kept, user_id=PERSON)
    erasure(fast), erasure(fast, "T-2")
    slip, another = (Slip.from_json(fast.requests.slip(name).to_json()) for name in ("T-1", "T-2"))
    assert not any(word in slip.to_json() for word in (PERSON, "vancorex"))
    receipt = fast.forget(user_id=PERSON, everything=True, reference="T-1")
    with pytest.raises(InputError, match="another user's request"):
        fast.forget(user_id="bo", everything=True, reference="T-1")
    assert on_disk(store, slip.secret)
    fast.requests.close("T-1")
    assert not on_disk(store.parent, slip.secret)
    mistaken = fast.forget(user_id="bo", everything=True, reference="T-1")
    [lifted] = fast.hold(kept, user_id=PERSON, on=False)
    rewrapped = WORDING.replace(", ", ",\r\n  ")
    assert all(slip.check(each, user_id=PERSON, wording=rewrapped).ok for each in (receipt, lifted, fast.prove(lifted)))
    forged = Receipt(mistaken.entry | {"requester": receipt.entry["requester"]}, mistaken.signature)
    problems = [
        slip.check(receipt, user_id="bo"),
        slip.check(receipt),
        slip.check(receipt, user_id=PERSON, wording="only the vancorex stuff"),
        slip.check(mistaken, user_id=PERSON),
        slip.check(forged, user_id=PERSON),
        another.check(receipt, user_id=PERSON),
    ]
    assert [len(found.problems) for found in problems] == [1] * 6


def test_a_forget_warns_of_a_reference_that_has_the_users_id(fast):
    with pytest.warns(OlvidoWarning, match="stays on the log"):
        fast.forget(user_id=PERSON, everything=True, reference=f"mail from {PERSON.upper()}")


def test_someone_who_is_only_mentioned_has_a_request_too(fast):
    say(fast, "Doreen Pask is on warfarin.", "ana")
    fast.requests.open(kind="erasure", reference="T-3", wording="I am Doreen Pask")
    receipt = fast.forget(all_users=True, about="Doreen Pask", match="literal", reference="T-3")
    assert fast.requests.slip("T-3").check(receipt).ok and fast.scan("Doreen").found
    fast.requests.close("T-3")
    assert not fast.scan("Doreen").found


def test_receipts_by_reference_day_and_outcome(one):
    say(one, "I keep bees.")
    asked = ((PERSON, "T-1"), (PERSON, "T-10"), ("bo", "T\x00é"), ("bo", None))
    first, second, third, _ = made = [one.forget(user_id=u, everything=True, reference=r) for u, r in asked]
    today = date.fromisoformat(first.entry["time"][:10])
    assert (one.receipts(reference="T-1"), one.receipts(reference="T\x00é")) == ([first], [third])
    assert (one.receipts(outcome="erased"), one.receipts(outcome="no_such_user", user_id=PERSON)) == ([first], [second])
    assert one.receipts(since=today, until=str(today + timedelta(1))) == made
    assert one.receipts(until=today - timedelta(1)) == one.receipts(since=today + timedelta(2)) == []
    with pytest.raises(InputError, match="outcome must be one of"):
        one.receipts(outcome="complete")


def test_a_restriction_keeps_every_message_and_lifting_it_erases(fast):
    told = say(fast, "I am allergic to vancorex. I keep bees.")
    fast.add({"role": "assistant", "content": "Noted: you are allergic to vancorex."}, user_id=PERSON)
    fast.derive("Allergies: vancorex.", sources=[told], user_id=PERSON)
    stale = fast.forget(user_id=PERSON, about="vancorex", match="literal", dry_run=True)
    say(fast, "The vancorex rash is back.")
    with pytest.raises(PlanChangedError):
        fast.restrict(stale)
    before = [record.text for record in fast.export(user_id=PERSON) if not record.held]
    receipt = fast.restrict(fast.forget(user_id=PERSON, about="vancorex", match="literal", dry_run=True))
    assert (receipt.kept["hold"], receipt.counts["clauses"], current(fast, PERSON)) == (4, 0, ["I keep bees."])
    assert [record.text for record in fast.export(user_id=PERSON) if record.restricted] == before
    fast.hold(fast.export(user_id=PERSON), user_id=PERSON, on=False)
    assert not fast.scan("vancorex").found


def test_a_restore_closes_what_was_closed_and_has_what_was_opened(fast, tmp_path):
    say(fast, "I keep bees.", "bo")
    erasure(fast)
    backup = fast.backup(tmp_path / "backup")
    fast.requests.close("T-1", resolution="refused")
    later = fast.requests.open(kind="access", user_id="bo", reference="T-2", wording="send me my data")
    fast.requests.extend("T-2", due=later.due + timedelta(7))
    assert on_disk(tmp_path / "backup", "wipe EVERYTHING")
    fast.requests.record("T-2", "corrected")
    done = restore_backup(tmp_path / "backup", tmp_path / "new", journal=backup.journal)
    assert (done.uncorrected, done.reopened) == (("T-2",), ("T-2",))
    assert not on_disk(tmp_path / "new", "wipe EVERYTHING", PERSON)
    with Memory(tmp_path / "new", embedder=hashed) as restored:
        waiting, closed = restored.requests.list(state="all")
    assert (waiting.user_id, waiting.wording, waiting.due) == ("bo", None, later.due + timedelta(7))
    assert closed.resolution == "refused"


def test_a_migration_takes_requests_places_rules_and_the_key_along(fast, store, tmp_path):
    erasure(fast), erasure(fast, "T-2"), fast.requests.close("T-2")
    fast.rotate_key(), fast.retention.set("old", days=30), fast.register_url("crm", "http://127.0.0.1:9/")
    migrate(store, tmp_path / "sealed", keyring=tmp_path / "ring")
    with Memory(tmp_path / "sealed", embedder=hashed) as new:
        assert new.requests.list(state="all") == fast.requests.list(state="all")
        assert (new.requests.slip("T-1"), new.retention.list()) == (fast.requests.slip("T-1"), fast.retention.list())
        assert new.engine.places.addresses() == fast.engine.places.addresses() != {}
        assert new.verify(public_key=fast.public_key).ok
    assert on_disk(tmp_path / "sealed", "wipe EVERYTHING", "T-1") == ["T-1"]
