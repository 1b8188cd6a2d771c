"""What only a shared database needs: ciphertext in its files and dumps, and faults in the middle of a forget."""

import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from helpers import current, hashed, on_disk, run, stored_vector, texts
from served import Server

from olvido import InputError, Memory, StoreError, doctor
from olvido.forget.job import Jobs
from olvido.forget.places.records import RecordsPlace
from olvido.lab.bench import soak
from olvido.records import no_progress
from olvido.server.tokens import SCOPES, Tokens
from olvido.store import postgres as backend
from olvido.store import vault as keyring
from olvido.store.key_pages import KeyPages
from olvido.store.sealed import SealedStore

pytestmark = pytest.mark.cluster


@pytest.fixture
def url(postgres, vault, monkeypatch):
    monkeypatch.setenv("OLVIDO_KEYRING", vault.url)
    postgres.start(), vault.start()
    return postgres.new_database()


@pytest.fixture
def shared(url):
    with Memory(url, embedder=hashed) as memory:
        yield memory


def dump(postgres, url):
    return postgres.tool("pg_dump", "--dbname", url)


def restored(postgres, content):
    url = postgres.new_database()
    postgres.tool("psql", "--quiet", "-v", "ON_ERROR_STOP=1", "--dbname", url, input=content)
    return url


def test_no_canary_ever_reaches_the_data_folder_the_wal_or_the_log(postgres, url, shared):
    names = ["zqtext", "zquser", "zqsession", "zqagent", "zqkey", "zqname", "zqvalue", "zqquery", "zqabout", "zqid"]
    canaries = [*names, stored_vector("Note zqtext.")[:32], *(name.encode().hex() for name in names)]
    postgres.sql("CREATE TABLE control AS SELECT 'zqcontrol'::text AS said", url)

    def found():
        before = on_disk(postgres.data, *canaries, "zqcontrol")
        postgres.sql("ANALYZE; CHECKPOINT", url)
        return [before, on_disk(postgres.data, *canaries, "zqcontrol")]

    fields = {"session_id": "zqsession", "agent_id": "zqagent", "key": "zqkey", "metadata": {"zqname": "zqvalue"}}
    shared.add("Note zqtext. I sail.", user_id="zquser", **fields)
    assert len(shared.recall("zqquery", user_id="zquser", filters={"session_id": "zqsession"})) == 2
    assert shared.get("zqid") is None
    assert found() == [["zqcontrol"]] * 2
    assert on_disk(postgres.data / "pg_wal", "zqcontrol")
    assert shared.forget(user_id="zquser", about="zqtext", match="literal").matched == 1
    shared.forget(user_id="zquser", about="zqabout")
    assert found() == [["zqcontrol"]] * 2
    assert (shared.scan("zqtext").found, shared.scan(shared.receipts()[0].id).found) == (False, True)


def test_an_older_dump_restores_all_but_what_was_forgotten(postgres, url):
    with Memory(url, embedder=hashed) as memory:
        [said] = memory.add("I have epilepsy. I sail.", user_id="ana")
        memory.derive("A neurology summary.", sources=[said], user_id="ana")
        memory.add("I keep bees.", user_id="bo")
        memory.add("I sing.", user_id="cy", metadata={"n": 1})
        before, untouched = dump(postgres, url), memory.export(user_id="cy")
        with Memory(restored(postgres, before), embedder=hashed) as control:
            assert current(control) == ["A neurology summary.", "I have epilepsy.", "I sail."]
        memory.forget(user_id="ana", about="epilepsy", match="literal")
        memory.forget(user_id="bo", everything=True)
    postgres.sql(f"DROP DATABASE {url.rsplit('/', 1)[1]} WITH (FORCE)")
    with Memory(again := restored(postgres, before), embedder=hashed) as memory:
        assert (memory.users(), current(memory), current(memory, "bo")) == (["ana", "cy"], ["I sail."], [])
        assert memory.export(user_id="cy") == untouched
        assert postgres.sql("SELECT count(*) FROM olvido.clauses", again) == [(5,)]
        assert [check.name for check in doctor(again, fix=True) if check.problem] == ["lineage"]
        assert postgres.sql("SELECT count(*) FROM olvido.clauses", again) == [(2,)]
        memory.add("I paint.", user_id="ana")
        assert current(memory) == ["I paint.", "I sail."]


def test_every_version_of_a_key_is_destroyed_even_where_vault_keeps_many(shared, vault):
    store, kv = shared.engine.store, vault.client.secrets.kv.v2
    [said] = shared.add("I have epilepsy.", user_id="ana", infer=False)
    path = f"olvido/{store.setting('ring')}/users/{store.keys.user_tag('ana')}/0"
    kv.update_metadata(path, max_versions=50)

    def keys():
        versions = kv.read_secret_metadata(path)["data"]["versions"]
        alive = [number for number, about in versions.items() if not about["destroyed"]]
        values = [
            kv.read_secret_version(path, n, raise_on_deleted_version=True)["data"]["data"]["value"] for n in alive
        ]
        return {key for value in values for key in re.findall(r'"([^"]{43}=)"', value)}

    first = keys()
    shared.add("I sail.", user_id="ana", infer=False)
    assert len(first) == 3
    assert first < keys()
    shared.forget(user_id="ana", ids=[said.id])
    # The one that is left seals the user's id.
    assert len(first & keys()) == 1


POINTS = {
    "before the block commits": (SealedStore, "save"),
    "once it is blocked": (Jobs, "write_journal"),
    "once keys are destroyed": (KeyPages, "destroy"),
    "before signing": (RecordsPlace, "check"),
}


def strike(monkeypatch, point, blow):
    owner, method = POINTS[point]
    original = getattr(owner, method)

    def then_fail(*args, **kwargs):
        monkeypatch.setattr(owner, method, original)
        return original(*args, **kwargs), blow()

    monkeypatch.setattr(owner, method, lambda *args, **kwargs: then_fail(*args, **kwargs)[0])


def assert_finished(postgres, url, before):
    with Memory(url, embedder=hashed) as memory:
        memory.resume()
        assert current(memory) == ["I sail."]
        assert [r.status for r in memory.receipts()].count("complete") == 1
    assert [check for check in doctor(url) if not check.ok] == []
    with Memory(restored(postgres, before), embedder=hashed) as older:
        assert current(older) == ["I sail."]


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("victim", ["postgres", "vault"])
@pytest.mark.parametrize("back_soon", [True, False])
def test_a_crash_of_the_database_or_keyring_mid_forget(
    request, postgres, url, shared, monkeypatch, point, victim, back_soon
):
    server = request.getfixturevalue(victim)
    shared.add("I have epilepsy. I sail.", user_id="ana")
    before, revival = dump(postgres, url), threading.Timer(0.3, server.start)
    if not back_soon:
        monkeypatch.setattr(backend, "CONNECT_WAIT", 0.2)
        monkeypatch.setattr(keyring, "WAIT", 0.2)
    strike(monkeypatch, point, lambda: (server.crash(), back_soon and revival.start()))
    try:
        status = shared.forget(user_id="ana", about="epilepsy", match="literal").status
    except StoreError:
        status = "refused"
    assert (status == "complete") == (back_soon or (victim, point) == ("vault", "before signing"))
    revival.join() if back_soon else server.start()
    monkeypatch.setattr(backend, "CONNECT_WAIT", 30)
    if (victim, back_soon, point) == ("postgres", False, "before the block commits"):
        assert (status, current(shared)) == ("refused", ["I have epilepsy.", "I sail."])
        shared.forget(user_id="ana", about="epilepsy", match="literal")
    assert current(shared) == ["I sail."]
    assert_finished(postgres, url, before)


def test_a_process_killed_mid_forget(postgres, url, shared):
    shared.add("I have epilepsy. I sail.", user_id="ana")
    before = dump(postgres, url)
    code = """
    import os, signal
    from olvido.forget.places.records import RecordsPlace
    RecordsPlace.erase = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
    Memory(sys.argv[1], embedder=hashed).forget(user_id="ana", about="epilepsy", match="literal")
    """
    assert run(code, url).returncode == -signal.SIGKILL
    assert (current(shared), shared.receipts()) == (["I sail."], [])
    assert_finished(postgres, url, before)


def test_a_serialisation_failure_is_retried(postgres, url, shared):
    postgres.sql(
        """
        CREATE SEQUENCE public.tries;
        CREATE FUNCTION public.clash() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('public.tries') < 3 THEN RAISE serialization_failure; END IF; RETURN NEW;
        END $$;
        CREATE CONSTRAINT TRIGGER clash AFTER INSERT ON olvido.clauses INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION public.clash()
        """,
        url,
    )
    shared.add("I sail.", user_id="ana", infer=False)
    assert postgres.sql("SELECT last_value FROM public.tries", url) == [(3,)]
    with Memory(url, embedder=hashed) as other:
        assert texts(other.export(user_id="ana")) == ["I sail."]


@contextmanager
def serving(url, token, folder):
    command = [sys.executable, "-m", "olvido", "serve", "--port", "0", "--store", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        server = Server(folder, process.stdout.readline().split()[-1], token)
        try:
            with server.http:
                yield server, process
        finally:
            process.kill()


def test_two_servers_honour_and_finish_each_others_forgets(url, vault, tmp_path):
    with Memory(url) as memory:
        token = Tokens(memory.engine.store).create(SCOPES)[1]
    with serving(url, token, tmp_path) as (one, process), serving(url, token, tmp_path) as (other, _):
        for number in range(5):
            one("add", messages=f"Note zq{number}.", user_id="ana")
            assert other.texts("ana") == [f"Note zq{number}."]
            one("forget", user_id="ana", about=f"zq{number}", match="literal")
            assert other.texts("ana") == []
        one("add", messages="I have epilepsy. I sail.", user_id="ana")
        job = one("forget", user_id="ana", about="epilepsy", match="literal")
        process.kill()
        assert other.texts("ana") == ["I sail."]
        assert other.receipt(job)["status"] == "complete"


def test_a_short_soak(url):
    found = soak.run("quick", url, no_progress)["results"]["olvido"]
    assert [found[fault] for fault in soak.FAULTS] == [0] * len(soak.FAULTS)
    assert min(found["forgotten"], found["kept"]) > 0


def test_refusals_name_their_cause_and_no_password(postgres, url, shared, vault, monkeypatch, tmp_path):
    with pytest.raises(StoreError, match="does not exist") as raised:
        Memory(postgres.url("absent").replace("olvido@", "olvido:hunter2@"))
    assert "hunter2" not in str(raised.value)
    with pytest.raises(StoreError, match="There is no store"):
        Memory(postgres.new_database(), create=False)
    with pytest.raises(InputError, match="pg_dump"):
        shared.backup(tmp_path / "backup")
    with pytest.raises(StoreError, match="KV version 2"):
        Memory(url, keyring=f"vault+{vault.address}/absent")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="refused the token"):
        patch.setenv("VAULT_TOKEN", "wrong")
        Memory(url)
    postgres.sql("UPDATE olvido.format SET version = 999", url)
    with pytest.raises(StoreError, match="newer Olvido"):
        Memory(url)
