"""What someone who holds only a checkpoint and a key can catch, through rotations of that key."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers import hashed

from olvido import Checkpoint, InputError, Memory, Proof, Receipt, StoreError, doctor, restore_backup
from olvido.proof import log, merkle, signers
from olvido.proof.signing import canonical_json


def sign(memory, reference="T"):
    return memory.forget(user_id="ana", everything=True, reference=reference, scan=False)


def cut_to(memory, size):
    with memory.engine.store.writing():
        for table in ("log", "log_annexes", "log_index"):
            memory.engine.store.database.run(f"DELETE FROM {table} WHERE sequence > ?", size)


def best_lie(memory, since):
    """The operator has the key, and makes whatever proof the log allows for that size."""
    tree = merkle.Tree()
    for row in memory.engine.store.log():
        tree.append(row.entry.encode())
    hashes = tree.consistency(since.size, len(tree)) if since.size <= len(tree) else []
    return Proof.from_json(replace(memory.prove(), since=since.size, consistency=tuple(hashes)).to_json())


def test_proofs_of_a_log_that_only_grows(one, other):
    key, empty, first = one.public_key, one.checkpoint(), sign(one)
    kept = one.checkpoint()
    last = sign(other)
    for since in (empty, kept, one.checkpoint()):
        for receipt in (first, last, None):
            proof = Proof.from_json(one.prove(receipt, since=since).to_json())
            assert (proof.verify(key, since=since).problems, proof.checkpoint.size) == ((), 4)
        assert one.verify(checkpoint=since).ok and since.verify(key)
    assert "not made for this checkpoint" in one.prove().verify(key, since=kept).problems[0]
    assert "does not show" in replace(one.prove(first), receipt=last).verify(key).problems[0]


@pytest.mark.parametrize(("keep", "more", "cause"), [(4, 0, "cut off"), (0, 3, "rewritten"), (4, 5, "forked")])
def test_a_shortened_rewritten_or_forked_log_is_caught(fast, keep, more, cause):
    issued = [sign(fast) for _ in range(3)]
    key, kept = fast.public_key, Checkpoint.from_text(fast.checkpoint().text)
    assert best_lie(fast, kept).verify(key, since=kept).ok
    cut_to(fast, keep)
    for _ in range(more):
        sign(fast, "another story")
    assert fast.verify().ok and best_lie(fast, kept).verify(key).ok
    for found in (best_lie(fast, kept).verify(key, since=kept), fast.verify(checkpoint=kept)):
        assert [cause in problem for problem in found.problems] == [True]
    for asked in ({"since": kept}, {"receipt": issued[-1]}):
        with pytest.raises(InputError, match="cannot be proved"):
            fast.prove(**asked)


def test_another_stores_checkpoint_or_key_is_refused(fast, tmp_path):
    with Memory(tmp_path / "other", embedder=hashed) as other:
        other.rotate_key(), sign(fast)
        assert not (other.prove().verify(fast.public_key).ok or other.verify(public_key=fast.public_key).ok)
        assert fast.verify(checkpoint=other.checkpoint()).problems == ("The checkpoint is of another log.",)


def test_a_checkpoint_survives_mail_and_a_witness_and_no_edit(fast):
    sign(fast)
    made, key = fast.checkpoint(), fast.public_key
    assert Checkpoint.from_text("\n" + made.text.replace("\n", "\r\n") + "\r\n") == made
    assert Checkpoint.from_text(f"{made.text}— witness.example/w AAAAAAAA\n").verify(key)
    assert not Checkpoint.from_text(made.text.replace("\n2\n", "\n1\n")).verify(key)
    for text in ("", made.text.replace("—", "-"), made.text.replace("\n\n", "\n"), "a\n" * 60_000, None):
        with pytest.raises(InputError, match="not a checkpoint"):
            Checkpoint.from_text(text)


@pytest.mark.parametrize(
    "spoilt", [{"inclusion": ["AA=="]}, {"since": "2"}, {"rotations": [3]}, {"format": 2}, {"receipt": {"sequence": 1}}]
)
def test_a_malformed_proof_is_refused(fast, spoilt):
    with pytest.raises(InputError, match="That is not a"):
        Proof.from_json(json.dumps(fast.prove(sign(fast)).to_dict() | spoilt))


def test_rotation_keeps_the_past_and_ends_the_old_key(one, other, where):
    old, first, kept = one.public_key, sign(one), one.checkpoint()
    middle, second = one.rotate_key(), sign(other)
    newest, third = other.rotate_key(), sign(one)
    assert [[each.verify(key) for each in (first, second, third)] for key in (old, middle, newest)] == [
        [True, False, False],
        [True, True, False],
        [True, True, True],
    ]
    for key in (old, middle, newest, newest[newest.index("-----B") : newest.index("Signs", 1)]):
        assert one.verify([first, third], public_key=key, checkpoint=kept).ok
        assert all(one.prove(each, since=kept).verify(key, since=kept).ok for each in (first, third))
    stripped = "".join(line for line in newest.splitlines(True) if not line.startswith("Signs"))
    assert [each.verify(stripped) for each in (first, third)] == [False, True]
    proof = one.prove()
    assert not replace(proof, rotations=proof.rotations * 2).verify(old).ok
    forged = Receipt(third.entry, one.engine.store.keys.signing.sign(canonical_json(third.entry).encode()).hex())
    assert forged.verify(old) and not forged.verify(newest)
    assert all(check.ok for check in doctor(where["store"], keyring=where["keyring"]))


def test_a_log_that_goes_on_under_the_retired_key_is_refused(fast, monkeypatch):
    sign(fast)
    new = fast.rotate_key()
    with monkeypatch.context() as patch:
        patch.setattr(signers, "signing_key", lambda store: store.keys.signing)
        with fast.engine.store.writing():
            log.sign(fast.engine.store, "hold", {})
    assert fast.verify().problems == ("Entry 4 was changed, or not signed with this key.",)
    cut_to(fast, 2)
    assert fast.verify().ok and not (fast.verify(public_key=new).ok or fast.prove().verify(new).ok)


def test_a_backup_from_before_a_rotation_is_restored_and_goes_on(store, tmp_path):
    with Memory(store, embedder=hashed) as memory:
        memory.add("I take vancorex.", user_id="ana", infer=False)
        journal = memory.backup(tmp_path / "backup").journal
        key, receipt, kept = memory.rotate_key(), sign(memory), memory.checkpoint()
    shutil.rmtree(store)
    restore_backup(tmp_path / "backup", store, journal=journal)
    [later] = (store / "keys").glob("signing-*")
    assert not any(later.read_bytes() in path.read_bytes() for path in store.with_name("store.journal").iterdir())
    later.unlink()
    with Memory(store, embedder=hashed) as memory:
        with pytest.raises(StoreError, match="doctor --fix"):
            memory.checkpoint()
        assert [check.name for check in doctor(store, fix=True) if check.fixed] == ["keys"]
        assert (memory.users(), memory.public_key, sign(memory).verify(key)) == ([], key, True)
        assert memory.prove(receipt, since=kept).verify(key, since=kept).ok
