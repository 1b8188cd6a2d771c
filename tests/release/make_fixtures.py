"""Writes `stores.zip`. Run it only on a checkout of commit 14b217f, release 0.1.0:

    PYTHONPATH=CHECKOUT/src:CHECKOUT/tests:tests python -m release.make_fixtures

The archive stands for data that users already have. If a test of it fails, mend the code and keep the archive.
"""

import hashlib
import json
import shutil
import sys

from helpers import hashed, tiny_model
from release import released
from release.released import GONE, IMPORTER, KEEPER, MADE_IN, PATIENT
from release.surface import release_checkout
from typer.testing import CliRunner

from olvido import Agent, Memory, Tuning
from olvido.cli import app

SMALLEST = Tuning(rank=1, layers=1, max_epochs=1)


class BrokenLog(released.ChatLog):
    def erase(self, erasure):
        raise OSError


def fill_keeper(memory, model):
    def add(text, day, **options):
        return memory.add(text, user_id=KEEPER, at=f"2025-03-{day:02}T09:00Z", **options)[0].id

    ids = {
        "old_home": add(released.OLD_HOME, 1, session_id="spring"),
        "new_home": add(released.NEW_HOME, 9, session_id="spring"),
        "held": add(released.HELD, 10, metadata={"case": "L-7"}),
        "hobby": add(released.HOBBY, 11, agent_id="concierge", key="hobby", pinned=True, expires_at="2200-01-01"),
    }
    memory.hold(ids["held"], user_id=KEEPER)
    ids["summary"] = memory.derive(released.SUMMARY, sources=[ids["hobby"]], user_id=KEEPER).id
    graph = released.graph_on(memory)
    config = {"configurable": {"thread_id": released.THREAD, "user_id": KEEPER}}
    graph.invoke({"messages": [("user", released.THREAD_SAID)]}, config)
    graph.store.put(released.NAMESPACE, released.ITEM_KEY, released.ITEM)
    with Agent(memory, model) as agent:
        agent.teach(user_id=KEEPER, pairs=[released.PAIR], tuning=SMALLEST)
    return ids


def fill_patient(memory):
    added = [memory.add(text, user_id=PATIENT)[0] for text in (released.KEPT[0], released.FORGOTTEN, released.KEPT[1])]
    return {"forgotten": added[1].id}


def fill_importer(memory):
    memory.import_file(MADE_IN / "imported.csv", user_id=IMPORTER)
    [row] = [r.id for r in memory.export(user_id=IMPORTER) if (r.kind, r.text) == ("episode", released.FORGOTTEN_ROW)]
    assert memory.forget(user_id=IMPORTER, ids=[row]).status == "complete"
    return {"forgotten_row": row}


def new_token(store):
    arguments = ["token", "create", "--scope", "read", "--scope", "write", "--user", KEEPER, "--store", str(store)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.strip()


def contents_of(memory):
    return {
        "public_key": memory.public_key,
        "records": {user: released.as_json(memory.export(user_id=user)) for user in memory.users()},
        "receipts": released.as_json(memory.receipts()),
    }


def full_store(name, model, keyring=None):
    with Memory(MADE_IN / name, embedder=hashed, keyring=keyring) as memory:
        ids = fill_keeper(memory, model) | fill_patient(memory) | fill_importer(memory)
        ids["gone"] = [memory.add(fact, user_id=GONE)[0].id for fact in released.FACTS]
        token = new_token(MADE_IN / name)
        ids["adapter"] = memory.export_adapter(copy := MADE_IN / "adapter", user_id=KEEPER)
        adapter = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in copy.iterdir()}
        shutil.rmtree(copy)
        if not keyring:
            memory.backup(MADE_IN / "backup")
        receipt = memory.forget(user_id=PATIENT, about=released.DESCRIPTION, actor="dpo", reference="T-1042")
        whole = memory.forget(user_id=GONE, everything=True)
        assert (receipt.status, receipt.matched, whole.status) == ("complete", 1, "complete")
        if not keyring:
            (MADE_IN / "receipt.json").write_text(receipt.to_json())
            (MADE_IN / "key.pem").write_text(memory.public_key)
            memory.export_file(MADE_IN / "export.jsonl", all_users=True)
        return contents_of(memory) | {"ids": ids, "adapter": adapter, "token": token}


def pending_store():
    with Memory(MADE_IN / "pending", embedder=hashed) as memory:
        ids = fill_patient(memory)
        memory.register(BrokenLog())
        assert memory.forget(user_id=PATIENT, about=released.DESCRIPTION).status == "pending"
        return contents_of(memory) | {"ids": ids}


def main():
    release_checkout()
    if MADE_IN.exists():
        sys.exit(f"{MADE_IN} is in the way.")
    MADE_IN.mkdir(mode=0o700)
    try:
        model = tiny_model(MADE_IN / "model")
        rows = (f"{text},2025-01-{day:02}\n" for day, text in enumerate(released.ROWS, 1))
        (MADE_IN / "imported.csv").write_text("text,date\n" + "".join(rows))
        contents = {
            "plain": full_store("plain", model),
            "sealed": full_store("sealed", model, MADE_IN / "keyring"),
            "pending": pending_store(),
        }
        (MADE_IN / "contents.json").write_text(json.dumps(contents, indent=1))
        # It is several times the size of all the rest.
        shutil.rmtree(model)
        print(shutil.make_archive(str(released.ARCHIVE.with_suffix("")), "zip", MADE_IN))
    finally:
        shutil.rmtree(MADE_IN)


if __name__ == "__main__":
    main()
