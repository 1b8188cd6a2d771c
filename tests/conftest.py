import os
import shutil

os.environ.setdefault("OMP_NUM_THREADS", "1")

import cluster
import pytest
from helpers import hashed, tiny_model

from olvido import Memory
from olvido.recall.embedders import MiniLM

SERVED = [
    pytest.param(kind, marks=pytest.mark.cluster)
    for kind in ("postgres", "postgres and vault", "postgres and pgbouncer")
]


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


@pytest.fixture(params=["plain", "sealed", *SERVED])
def where(request, tmp_path):
    kind = request.param
    store = request.getfixturevalue("postgres").new_database() if "postgres" in kind else tmp_path / "store"
    store = request.getfixturevalue("pgbouncer").url(store) if "pgbouncer" in kind else store
    keyring = request.getfixturevalue("vault").url if "vault" in kind else tmp_path / "keyring"
    return {"store": store, "keyring": None if kind == "plain" else keyring}


@pytest.fixture
def one(where):
    with Memory(**where, embedder=hashed) as memory:
        yield memory


@pytest.fixture
def other(where, one):
    with Memory(**where, embedder=hashed) as memory:
        yield memory
