"""`olvido bench fleet --preset writers` and `million`: many writers at once on PostgreSQL, and many records."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from olvido.errors import InputError
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.speed.children import of_either
from olvido.lab.bench.speed.corpus import Corpus, ReadyVectors
from olvido.lab.bench.speed.phases import Figures, milliseconds, name_of, percentiles
from olvido.memory import Memory
from olvido.records import Progress

SECONDS, DELAY = 10, 0.02
EACH, SIZES = 1000, (10_000, 1_000_000)


def _require_empty(url: str) -> None:
    import psycopg

    if url.startswith(("postgresql://", "postgres://")):
        with psycopg.connect(url) as connection:
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'olvido'").fetchall():
                return
    raise InputError("This benchmark needs --store with the URL of an empty PostgreSQL database.")


def writers(url: str, release: Path | None, progress: Progress) -> Report:
    """Threads of one process, with the real embedder. The release goes first, and this code migrates its store."""
    _require_empty(url)
    if not os.environ.get("OLVIDO_KEYRING", "").startswith("vault+"):
        raise InputError("This benchmark needs a Vault in OLVIDO_KEYRING.")
    texts, results = [f"I {text}." for text in Corpus(4000, 1).texts(0, 0, 4000)], Results()
    cases = {
        "8_writers": (8, False, 0, True),
        "1_writer": (1, False, 0, True),
        "8_writers_slow_keyring": (8, False, DELAY, True),
        "1_writer_slow_keyring": (1, False, DELAY, True),
        "8_writers_slow_keyring_no_spare_keys": (8, False, DELAY, False),
        "1_writer_slow_keyring_no_spare_keys": (1, False, DELAY, False),
        "8_writers_default_path": (8, True, 0, True),
    }
    for arm, code in {**({"release": release} if release else {}), "olvido": None}.items():
        for done, (case, (count, *settings)) in enumerate(cases.items(), 1):
            call = ["writing", url, [f"{arm} {case} {n}" for n in range(count)], texts, *settings, SECONDS]
            results.setdefault(arm, {})[case] = of_either(code, call, dict(os.environ))["adds_per_s"]
            progress(f"Writing as {arm}", done, len(cases))
    return make_report("fleet", {"preset": "writers", "seconds": SECONDS, "keyring_delay_s": DELAY}, results)


def _one_user(url: str, corpus: Corpus, users: range) -> Figures:
    cold, warm, forgets = list[float](), list[float](), list[float]()
    with Memory(url, embedder=ReadyVectors()) as memory:
        for user in users:
            first, *later = milliseconds(
                partial(memory.recall, q, user_id=name_of(user)) for q in corpus.queries(user, 60)
            )
            cold, warm = [*cold, first], warm + later[10:]
            going = memory.transcript(user_id=name_of(user))[:10]
            forgets += milliseconds(partial(memory.forget, user_id=name_of(user), ids=[record.id]) for record in going)
    return percentiles("cold_recall", cold) | percentiles("recall", warm) | percentiles("forget", forgets)


def million(url: str, progress: Progress) -> Report:
    """Ready-made vectors. The same ten users are timed at each size."""
    _require_empty(url)
    corpus, results, filled = Corpus(SIZES[-1], SIZES[-1] // EACH), Results(), 0

    def fill(user: int) -> None:
        said = [{"role": "user", "content": text} for text in corpus.texts(user, 0, EACH)]
        memory.add(said, user_id=name_of(user), infer=False)

    for size in SIZES:
        with Memory(url, embedder=ReadyVectors(), cache_mb=0) as memory, ThreadPoolExecutor(2) as pool:
            for _ in pool.map(fill, range(filled, size // EACH)):
                progress("Storing", filled := filled + 1, corpus.users)
        os.sync()
        results["olvido" if size == SIZES[-1] else f"at_{size}"] = _one_user(url, corpus, range(SIZES[0] // EACH))
    return make_report("fleet", {"preset": "million", "records": SIZES[-1], "users": corpus.users}, results)
