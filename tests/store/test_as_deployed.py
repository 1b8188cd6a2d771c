"""PostgreSQL and Vault as they are really run. Every test that takes `where` also runs behind PgBouncer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
import requests
from cluster import until
from helpers import current, hashed

from olvido import Memory, StoreError, doctor
from olvido.store import lapsing
from olvido.store.opening import open_store

pytestmark = pytest.mark.cluster


def lives(memory):
    memory.add("I have epilepsy. I sail.", user_id="ana", infer=False)
    assert memory.forget(user_id="ana", about="epilepsy", match="literal").status == "complete"
    assert current(memory) == ["I sail."]


def test_behind_pgbouncer_nothing_is_left_for_the_next_client(postgres, pgbouncer, tmp_path):
    url = pgbouncer.url(postgres.new_database())
    state = (
        "SELECT current_setting('search_path'), current_setting('lock_timeout'), "
        "(SELECT count(*) FROM pg_prepared_statements), pg_backend_pid()"
    )
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as client:
        [before] = client.execute(state).fetchall()
        with Memory(url, keyring=tmp_path / "keyring", embedder=hashed) as memory:
            for _ in range(6):
                lives(memory)
            with ThreadPoolExecutor(3) as pool:
                seen = set(pool.map(lambda _: postgres.sql(f"{state} FROM pg_sleep(1)", url)[0], range(3)))
            held = "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
            held += " AND datname = current_database()"
            assert client.execute(held).fetchone() == (0,)
            with memory.engine.store.writing():
                assert client.execute(held).fetchone() == (1,)
    assert {row[:3] for row in seen} == {before[:3]}
    assert len(seen) == 3, "Each of the pooler's connections was looked at."


def test_behind_pgbouncer_a_lease_lasts_while_its_holder_lives(postgres, pgbouncer, tmp_path, monkeypatch):
    monkeypatch.setattr(lapsing, "LIFETIME", 2)
    url = pgbouncer.url(postgres.new_database())

    def is_free():
        with other.lease("work", wait=False) as taken:
            return taken

    with (
        closing(open_store(url, tmp_path / "keyring")) as one,
        closing(open_store(url)) as other,
        one.lease("work", wait=True),
    ):
        time.sleep(2.5)
        assert not is_free()
        one.close()
        until(is_free)


def test_a_role_with_no_special_rights(postgres, tmp_path):
    url = postgres.new_database()
    postgres.sql(f"CREATE ROLE {(role := 'r' + url[-12:])} LOGIN", url)
    postgres.sql("REVOKE EXECUTE ON FUNCTION pg_control_checkpoint, pg_control_system FROM PUBLIC", url)
    own = url.replace("olvido@", f"{role}@")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        postgres.sql("SELECT pg_control_checkpoint()", own)
    with pytest.raises(StoreError, match="needs CREATE"):
        Memory(own, keyring=tmp_path / "keyring")
    postgres.sql(f"CREATE SCHEMA olvido AUTHORIZATION {role}", url)
    with Memory(own, keyring=tmp_path / "keyring", embedder=hashed) as memory:
        lives(memory)
    assert [check for check in doctor(own) if not check.ok] == []


def new_token(vault, **options):
    vault.client.sys.create_or_update_policy("keys", {"path": {"secret/*": {"capabilities": CAPABILITIES}}})
    return vault.client.auth.token.create(policies=["keys"], **options)["auth"]["client_token"]


CAPABILITIES = ["create", "read", "update", "delete", "list"]


def expires(vault, token):
    def is_known():
        return requests.get(f"{vault.address}/v1/auth/token/lookup-self", headers={"X-Vault-Token": token}).ok

    return until(lambda: not is_known())


def test_a_token_is_renewed_while_nothing_happens(vault, store, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", new_token(vault, ttl="5s"))
    with Memory(store, keyring=vault.url, embedder=hashed) as memory:
        expires(vault, new_token(vault, ttl="6s"))
        lives(memory)


def test_a_token_that_expires_is_read_again_or_named_as_the_cause(vault, store, tmp_path, monkeypatch):
    (file := tmp_path / "token").write_text(first := new_token(vault, ttl="1h", renewable=False))
    monkeypatch.setenv("VAULT_TOKEN_FILE", str(file))
    with Memory(store, keyring=vault.url, embedder=hashed) as memory:
        vault.client.auth.token.revoke(first)
        with pytest.raises(StoreError, match="has expired") as raised:
            lives(memory)
        assert first not in str(raised.value)
        file.write_text(new_token(vault, ttl="1h") + "\n")
        lives(memory)


@contextmanager
def standby(vault, behind):
    """A mock of a standby, before the real Vault. Just after a write its reads are old, or get a 412."""
    remembered, changed, stale = {}, {}, []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            name = self.path.replace("/metadata/", "/data/").replace("/destroy/", "/data/")
            if self.command == "GET" and time.monotonic() < changed.get(name, 0) + 0.3:
                stale.append(name)
                refusal = 412, b'{"errors": ["required index state not present"]}'
                status, body = remembered.get(self.path, (404, b'{"errors": []}')) if behind == "old" else refusal
            else:
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {"X-Vault-Token": self.headers["X-Vault-Token"]}
                reply = requests.request(self.command, vault.address + self.path, data=sent, headers=headers)
                status, body = reply.status_code, reply.content
                if self.command == "GET":
                    remembered[self.path] = status, body
                elif reply.ok and "/users/" in name:
                    changed[name] = time.monotonic()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_DELETE = do_LIST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"vault+http://127.0.0.1:{server.server_port}/secret/olvido", stale
        server.shutdown()


@pytest.mark.parametrize("behind", ["old", "412"])
def test_a_standby_that_lags(vault, store, behind):
    with standby(vault, behind) as (url, stale):
        with Memory(store, keyring=url, embedder=hashed) as one, Memory(store, keyring=url, embedder=hashed) as other:
            [said] = one.add("I have epilepsy.", user_id="ana", infer=False)
            other.add("I sail.", user_id="ana", infer=False)
            assert current(one) == ["I have epilepsy.", "I sail."]
            assert one.forget(user_id="ana", ids=[said.id]).status == "complete"
            assert current(other) == ["I sail."]
            page = f"olvido/{one.engine.store.setting('ring')}/users/{one.engine.store.keys.user_tag('ana')}/0"
        assert stale
    value = vault.client.secrets.kv.v2.read_secret_version(page, raise_on_deleted_version=True)["data"]["data"]["value"]
    assert value.count('":""') == 2
