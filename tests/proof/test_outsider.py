"""Olvido's real output, held to a Go verifier that follows docs/proofs.md and uses Go's own note and tlog packages."""

import json
import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from helpers import hashed

from olvido import Checkpoint, Finding, InputError, Memory, Proof, Receipt, Slip

pytestmark = pytest.mark.desk

USER, TICKET, WORDS = "Søren 李 🐝", "Sag-Ø/7 «𝄞»", "slet min café"
# Where RFC 8785 parts from the usual JSON writers: exponents, whole floats, escapes, and keys in UTF-16's order.
FIGURES = {
    "share": 0.1 + 0.2,
    "tiny": 1e-7,
    "small": 1e-5,
    "big": 1e16,
    "huge": 1e21,
    "whole": 2.0,
    "zero": -0.0,
    "～": 1,
    "🐝": 2,
}


class Ledger:
    name = "ledger"

    def __init__(self, meanwhile=lambda: None):
        self.meanwhile = meanwhile

    def preview(self, erasure):
        return 1

    def erase(self, erasure):
        self.meanwhile()

    def check(self, erasure):
        return Finding("erased", 'Gone: <a> & "b" \\ \n\x1f\x7f\u2028', FIGURES)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    if not (shutil.which("go") and Path("/usr/share/gocode/src/golang.org/x/mod").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Go or golang-golang-x-mod-dev is not installed.")
    folder = tmp_path_factory.mktemp("outsider")
    env = {**os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(folder / "cache")}
    subprocess.check_call(["go", "build", "-o", folder / "outsider"], cwd=Path(__file__).parent / "outsider", env=env)
    return folder / "outsider"


@pytest.fixture
def go(program, tmp_path):
    def accepts(*flags, **files):
        command = [program, *flags]
        for name, text in files.items():
            if text is not None:
                (tmp_path / name).write_text(text, encoding="utf-8")
                command += ["-" + name.replace("_", "-"), tmp_path / name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert done.returncode in (0, 1), done.stderr  # A crash must not count as a refusal.
        return done.returncode == 0

    return accepts


def olvido(public_key, proof=None, receipt=None, checkpoint=None):
    try:
        kept = checkpoint and Checkpoint.from_text(checkpoint)
        if proof:
            return Proof.from_json(proof).verify(public_key, since=kept).ok
        return (kept or Receipt.from_json(receipt)).verify(public_key)
    except InputError:
        return False


@pytest.fixture
def good(go):
    """The verdict of both verifiers, which must be the same."""

    def verdict(key, **files):
        accepted = go(public_key=key, **files)
        assert accepted == olvido(key, **files), f"Only {'Go' if accepted else 'Olvido'} accepts {files}"
        return accepted

    return verdict


def forget(memory, user_id=USER, **options):
    memory.add("I keep bees.", user_id=user_id, infer=False)
    return memory.forget(user_id=user_id, about="bees", match="literal", **options)


def edited(text, **fields):
    return json.dumps(json.loads(text) | fields)


def test_inclusion_and_consistency_at_every_size(fast, good):
    kept, receipts, proofs = {}, [], []

    def audit():
        checkpoint = fast.checkpoint()
        kept[checkpoint.size] = checkpoint
        proofs.extend((fast.prove(since=earlier), earlier.text) for earlier in kept.values())
        proofs.extend((fast.prove(receipt), None) for receipt in receipts)

    audit()
    fast.register(Ledger(audit))  # A forget writes two entries, and a place is called between them.
    audit()
    for number in range(6):
        fast.requests.open(kind="access", reference=f"T-{number}")  # So that receipts are both left and right leaves.
        audit()
        receipts.append(forget(fast))
        audit()
    assert list(kept) == list(range(20))
    for proof, earlier in proofs:
        assert good(fast.public_key, proof=proof.to_json(), checkpoint=earlier)


def test_fractions_and_any_character(fast, good):
    fast.register(Ledger())
    receipt = forget(fast, reference=TICKET, actor="Åse")
    fields = json.loads(receipt.to_json())
    assert (fields["reference"], fields["places"]["ledger"]["figures"]) == (TICKET, FIGURES)
    assert good(fast.public_key, proof=fast.prove(receipt).to_json())
    for text in (receipt.to_json(), json.dumps(dict(reversed(fields.items())), ensure_ascii=False)):
        assert good(fast.public_key, receipt=text)
        assert not good(fast.public_key, receipt=text.replace("0.30000000000000004", "0.3"))


@pytest.mark.parametrize("rotations", [1, 2])
def test_rotations(fast, store, good, go, rotations):
    def notes():
        return subprocess.check_output([sys.executable, "-m", "olvido", "key", "--note", "--store", store], text=True)

    keys, receipts, kept, old_notes = [fast.public_key], [forget(fast)], [fast.checkpoint()], notes()
    stale = fast.prove(receipts[0]).to_json()
    for _ in range(rotations):
        keys.append(fast.rotate_key())
        kept.append(fast.checkpoint())  # The new key signs this one, though it has signed no entry yet.
        receipts.append(forget(fast))
    new_notes = notes()
    for age, key in enumerate(keys):
        for era, (receipt, checkpoint) in enumerate(zip(receipts, kept, strict=True)):
            assert good(key, proof=fast.prove(receipt, since=checkpoint).to_json(), checkpoint=checkpoint.text)
            assert good(key, receipt=receipt.to_json()) == good(key, checkpoint=checkpoint.text) == (era <= age)
        assert good(key, proof=stale) == (age == 0)
        assert go(note_keys=new_notes, checkpoint=kept[age].text)
        assert go(note_keys=old_notes, checkpoint=kept[age].text) == (age == 0)
    proof = fast.prove(receipts[-1]).to_json()
    *before, last = json.loads(proof)["rotations"]
    assert good(keys[0], proof=edited(proof, rotations=[*before, last]))
    assert good(keys[-1], proof=edited(proof, rotations=before))
    for broken in (before, [*before, last | {"time": "2020-01-01T00:00:00+00:00"}]):
        assert not good(keys[0], proof=edited(proof, rotations=broken))


@pytest.mark.parametrize("form", ["receipt", "proof"])
def test_slips(fast, go, form):
    def theirs(slip, receipt, user, wording=None):
        signed = fast.prove(receipt) if form == "proof" else receipt
        flags = [f"-user={user}"] if user else []
        flags += ["-wording=" + unicodedata.normalize("NFC", wording)] if wording else []  # Go has no NFC of its own.
        accepted = go(*flags, slip=slip, **{form: signed.to_json()})
        assert accepted == Slip.from_json(slip).check(signed, user_id=user, wording=wording).ok
        return accepted

    fast.requests.open(kind="erasure", user_id=USER, reference=TICKET, wording=" slet\tmin \u00a0cafe\u0301\n")
    fast.requests.open(kind="erasure", reference="T-2")
    slip, nameless = fast.requests.slip(TICKET).to_json(), fast.requests.slip("T-2").to_json()
    receipt = forget(fast, reference=TICKET)
    general = fast.forget(all_users=True, about="Teo", match="literal", reference="T-2")
    fast.requests.close(TICKET)
    misdirected = forget(fast, "bo", reference=TICKET)  # While the request is open, this is refused.
    for wording in (None, WORDS, "slet  min\ncafe\u0301 "):
        assert theirs(slip, receipt, USER, wording)
    for user, wording in [("bo", WORDS), (None, WORDS), (USER, "slet min cafe")]:
        assert not theirs(slip, receipt, user, wording)
    assert theirs(nameless, general, None)
    assert not theirs(nameless, general, USER)
    assert not theirs(slip, misdirected, USER)
    assert not theirs(slip, general, USER)
    assert not theirs(edited(slip, secret="00" * 32), receipt, USER)
    fast.rotate_key()
    fast.requests.open(kind="erasure", user_id="bo", reference="T-3")
    slip = fast.requests.slip("T-3").to_json()
    fast.rotate_key()
    # Only a proof carries the rotation that came after the slip.
    assert theirs(slip, forget(fast, "bo", reference="T-3"), "bo") == (form == "proof")


def test_changes_and_other_keys_are_refused(fast, good, tmp_path):
    first, kept, second = forget(fast), fast.checkpoint(), forget(fast)
    key, receipt, proof = fast.public_key, first.to_json(), fast.prove(first, since=kept).to_json()
    with Memory(tmp_path / "other", embedder=hashed) as other:
        other_key, fields = other.public_key, json.loads(proof)
    for files in ({"receipt": receipt}, {"checkpoint": kept.text}, {"proof": proof, "checkpoint": kept.text}):
        assert good(key, **files)
        assert not good(other_key, **files)
    assert not good(key, receipt=edited(receipt, matched=2))
    assert not good(key, receipt=receipt.replace("{", '{"matched": 2,', 1))
    changes = [{"receipt": json.loads(text)} for text in (edited(receipt, matched=2), second.to_json())]
    changes += [{"since": kept.size - 1}, {"since": None}, {"checkpoint": kept.text}]
    wrong = "A" * 43 + "="
    for name in ("inclusion", "consistency"):
        path = fields[name]
        changes += [{name: [*path[:at], wrong, *path[at + 1 :]]} for at in range(len(path) + 1)] + [{name: path[:-1]}]
    assert good(key, proof=edited(proof), checkpoint=kept.text)
    for change in changes:
        assert not good(key, proof=edited(proof, **change), checkpoint=kept.text), change


@pytest.mark.parametrize("forgets", [0, 1, 2, 3], ids=["cut", "shorter", "equal", "longer"])
def test_a_forked_or_shortened_log_is_refused(store, good, tmp_path, forgets):
    with Memory(store, embedder=hashed) as memory:
        key, _, shared = memory.public_key, forget(memory), memory.checkpoint()
    shutil.copytree(store, tmp_path / "fork")
    with Memory(store, embedder=hashed) as memory:
        _, _, kept = forget(memory), forget(memory), memory.checkpoint()
        assert good(key, proof=memory.prove(since=kept).to_json(), checkpoint=kept.text)
    with Memory(tmp_path / "fork", embedder=hashed) as fork:
        own = [fork.checkpoint()]
        for _ in range(forgets):
            forget(fork, "bo")
            own.append(fork.checkpoint())
        assert good(key, proof=fork.prove(since=shared).to_json(), checkpoint=shared.text)
        # The best that the operator can send is a true proof about the fork, under the auditor's size.
        closest = own[min(forgets, 2)]
        proof = fork.prove(since=closest).to_json()
    assert (closest.size == kept.size) == (forgets >= 2)
    assert good(key, proof=proof, checkpoint=closest.text)
    assert not good(key, proof=edited(proof, since=kept.size), checkpoint=kept.text)
