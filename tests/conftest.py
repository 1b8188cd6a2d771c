import os
import shutil

os.environ.setdefault("OMP_NUM_THREADS", "1")

import cluster
import pytest
from helpers import hashed, tiny_model

from olvido import Memory
from olvido.recall.embedders import MiniLM


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="session")
def minilm():
    return MiniLM()


@pytest.fixture
def memory(store, minilm):
    """On the real default embedder."""
    with Memory(store, embedder=minilm) as opened:
        yield opened


@pytest.fixture
def fast(store):
    """On a hashing embedder, for tests of thousands of records or of several processes."""
    with Memory(store, embedder=hashed) as opened:
        yield opened


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small, randomly initialised Llama with a real tokenizer."""
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def postgres():
    with cluster.running(cluster.Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if not shutil.which("pgbouncer"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed.")
    with cluster.running(lambda folder: cluster.PgBouncer(postgres, folder)) as server:
        yield server


@pytest.fixture(scope="session")
def vault():
    with cluster.running(cluster.Vault) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("VAULT_TOKEN", server.client.token)
        yield server
