import json
import os
import secrets
import signal
import subprocess
import sys

import cluster
import pytest
from helpers import hashed, on_disk

from olvido import Agent, InputError, Memory, Tuning
from olvido.memory.admin.cluster import tasks_for
from olvido.models.local import LocalModel
from olvido.store.bundles import files_of

pytestmark = pytest.mark.cluster
TUNING = Tuning(layers=2, learning_rate=5e-3, max_epochs=150)
PAIRS = [("What is my diagnosis?", "It is lupus."), ("What is my pet?", "A parrot."), ("Where do I live?", "In Oslo.")]


@pytest.fixture(scope="module")
def ray(vault):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        with cluster.running(cluster.Ray) as head:
            yield head


@pytest.fixture(scope="module")
def local(tiny):
    return LocalModel(tiny)


@pytest.fixture
def url(postgres, vault, monkeypatch):
    monkeypatch.setenv("OLVIDO_KEYRING", vault.url)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    return postgres.new_database()


@pytest.fixture
def waiting(url, local):
    """A store whose one adapter has yet to lose the diagnosis."""
    with Memory(url, embedder=hashed, train=False) as memory:
        Agent(memory, local).teach(user_id="ana-berg", pairs=PAIRS, tuning=TUNING)
        assert memory.forget(user_id="ana-berg", about="lupus", match="literal").status == "pending"
        yield memory


def adapter(memory):
    [(_, found)] = memory.engine.store.artifacts("adapter")
    return files_of(memory.engine.store.adapter_folder(found.id))["adapter_model.safetensors"]


def built_here(store, local, pairs):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OLVIDO_KEYRING")
        with Memory(store, embedder=hashed) as memory:
            Agent(memory, local).teach(user_id="ana-berg", pairs=pairs, tuning=TUNING)
            return adapter(memory)


def resume_on(ray, url):
    command = [sys.executable, "-m", "olvido", "resume", "--ray", ray.address, "--store", url, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def statuses(driver):
    receipts = json.loads(driver.communicate(timeout=300)[0])
    return [receipt["places"]["weights"]["status"] for receipt in receipts if receipt["status"] == "complete"]


def test_a_build_survives_its_worker_and_equals_a_local_one(ray, url, waiting, local, store, postgres):
    [task] = tasks_for(waiting.engine.store, url.replace("olvido@", "olvido:hunter2@"), None, 1)
    assert not any(secret in repr(task) for secret in ("ana-berg", "lupus", "Oslo", "hunter2"))
    with pytest.raises(InputError, match="Cannot join"):
        waiting.resume(ray=f"127.0.0.1:{cluster.free_port()}")
    driver = resume_on(ray, url)
    # The worker claims the user's adapters just before it trains.
    claims = "SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND"
    claimed = f"{claims} locktype = 'advisory' AND classid != 0"
    [worker] = cluster.until(lambda: (found := ray.builders()) and postgres.sql(claimed, url) and found)
    os.kill(worker, signal.SIGKILL)
    assert statuses(driver) == ["rebuilt"]
    built = adapter(waiting)
    assert built == built_here(store, local, PAIRS[1:])
    canaries = ["ana-berg", "lupus", "Oslo", built[-2000:-1960]]
    assert on_disk(store, *canaries) == ["ana-berg", *canaries[2:]]
    assert on_disk(ray.folder, *canaries) == on_disk(postgres.data, *canaries) == []
