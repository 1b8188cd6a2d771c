import pytest
from helpers import hashed

from olvido import Memory

SERVED = [
    pytest.param(kind, marks=pytest.mark.cluster)
    for kind in ("postgres", "postgres and vault", "postgres and pgbouncer")
]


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
