"""What makes the store fast must not make it wrong. The timings themselves are `olvido bench speed`'s."""

import gc
import subprocess
import sys
import tracemalloc

import pytest
from helpers import current, hashed
from hypothesis import given, settings
from hypothesis import strategies as st
from wordfreq import top_n_list

from olvido import InputError, Memory
from olvido.lab.bench import soak
from olvido.lab.bench.speed import run as speed
from olvido.lab.bench.speed.corpus import Corpus, ReadyVectors
from olvido.language.terms import stems
from olvido.lineage.postings import Postings, keywords
from olvido.records import no_progress

WORDS = "dying die skies sky Capability capable the I'm café naïve 猫 东京 x9 run running RUNS a_b 3.14 \x80".split(" ")


@settings(deadline=None)
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join), min_size=32, max_size=40))
def test_postings_agree_before_and_after_they_are_indexed(texts):
    wanted = sorted(keywords(" ".join(WORDS)) | {"absent"})
    for order in (wanted, wanted[::-1]):
        postings = Postings()
        postings.add(0, texts)
        for term in order * 2:
            assert postings.rows(term).tolist() == [n for n, text in enumerate(texts) if term in keywords(text)]


def test_a_stem_begins_as_its_word_does():
    words = [word for word in top_n_list("en", 300_000) if word.isascii() and word.isalnum()]
    assert len(words) > 200_000
    assert [
        w for w, stem in zip(words, stems(words), strict=True) if not w.startswith(stem[: max(1, len(stem) - 2)])
    ] == []


def test_a_first_recall_equals_a_later_one(store):
    corpus = Corpus(300, 1)
    with Memory(store, embedder=hashed) as memory:
        memory.add([{"role": "user", "content": text} for text in corpus.texts(0, 0, 300)], user_id="u", infer=False)
        warm = {query: memory.recall(query, user_id="u") for query in corpus.queries(0, 20) * 2}
    for query, hits in warm.items():
        with Memory(store, embedder=hashed) as memory:
            assert memory.recall(query, user_id="u") == hits


def test_the_cache_keeps_to_its_cap_and_stays_right(store):
    corpus, embed = Corpus(6000, 20), ReadyVectors()
    with Memory(store, embedder=embed) as memory:
        for user, texts in corpus.chunks():
            memory.add([{"role": "user", "content": text} for text in texts], user_id=f"u{user}", infer=False)

    def held(cache_mb):
        with Memory(store, embedder=embed, cache_mb=cache_mb) as memory:
            tracemalloc.start()
            for user in range(20):
                for query in corpus.queries(0, 6):
                    memory.recall(query, user_id=f"u{user}")
            gc.collect()
            size, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert current(memory, "u0") == sorted(corpus.texts(0, 0, 300))
        return size / 2**20

    assert 3 < held(8) < 8.8 < 16 < held(512)
    with pytest.raises(InputError, match="cache_mb"):
        Memory(store, cache_mb=-1)


def test_help_loads_no_model_library():
    command = [sys.executable, "-X", "importtime", "-m", "olvido", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in lines}
    assert loaded & {"numpy", "torch", "onnxruntime", "ray", "psycopg"} == {"numpy"}


def test_the_speed_benchmark_measures_olvido():
    phases = ("load", "first", "recall", "write", "scan")
    found = speed.measure({"main olvido": Corpus(200, 2)}, 10, phases, sys.executable, None)["stores"]["main olvido"]
    names = (
        "recall_at_10",
        "kept_texts_on_disk",
        "kept_vectors_on_disk",
        "deleted_texts_on_disk",
        "deleted_vectors_on_disk",
    )
    assert [found[name] for name in names] == [1, 1, 1, 0, 0]
    assert min(found["recall_ms"], found["adds_per_s"]) > 0


def test_a_short_soak():
    found = soak.run("quick", None, no_progress)["results"]["olvido"]
    assert {fault: found[fault] for fault in soak.FAULTS if found[fault]} == {}
    assert min(found["forgotten"], found["superseded"], found["aborted"]) > 0
    assert found["kept_on_disk"] == found["kept"] > 0


def test_the_soaks_audit_finds_each_fault(store):
    with Memory(store, embedder=ReadyVectors()) as memory:
        for token in ("amber1gone", "amber2aborted", "birch3elsewhere"):
            memory.add(f"Note {token}", user_id="amber", infer=False)
    ledger = soak.Ledger({"added": {"amber4lost"}, "forgotten": {"amber1gone"}, "aborted": {"amber2aborted"}})
    found = soak.audit(str(store), ledger)
    assert [found[fault] for fault in ("lost", "revived", "aborted_kept", "crossed", "on_disk")] == [1] * 5
