"""Each test is a script, so that pytest's own process is never forked."""

import textwrap

import pytest
from helpers import run

PRELUDE = """
import multiprocessing, os, signal, threading, time, traceback
from functools import partial
from helpers import current, run
signal.alarm(100)
store, keyring = sys.argv[1], sys.argv[2] or None
opened = partial(Memory, store, embedder=hashed, keyring=keyring)
context = multiprocessing.get_context("fork")

def forked(work):
    '''As gunicorn does it: the child leaves through the interpreter's own exit.'''
    if not (child := os.fork()):
        signal.alarm(50)
        work()
        sys.exit()
    return child

def joined(child):
    assert os.waitpid(child, 0)[1] == 0

def refusal(work):
    try:
        work()
    except StoreError as error:
        return str(error)
    return ""
"""


@pytest.fixture(params=["plain", "sealed", pytest.param("postgres", marks=pytest.mark.cluster)])
def passes(request, tmp_path):
    store = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else tmp_path / "store"

    def check(code):
        keyring = "" if request.param == "plain" else tmp_path / "keyring"
        done = run(PRELUDE + textwrap.dedent(code), store, keyring)
        assert (done.returncode, done.stderr) == (0, "")

    return check


def test_a_child_keeps_its_writes_and_sees_erasures_after_the_parent_closes(passes):
    passes("""
    parent = opened()
    parent.add("I have epilepsy.", user_id="ana")
    step = context.Barrier(2, timeout=50)
    def child():
        with opened() as memory:
            assert current(memory) == ["I have epilepsy."]
            step.wait(), step.wait()
            for number in range(20):
                memory.add(f"Note n{number}.", user_id="bo", infer=False)
            assert current(memory) == []
            step.wait(), step.wait()
    (worker := context.Process(target=child, daemon=True)).start()
    step.wait()
    parent.close()
    with opened() as other:
        other.forget(user_id="ana", everything=True, scan=False)
    step.wait(), step.wait()
    worker.kill(), worker.join()
    with opened() as memory:
        assert len(current(memory, "bo")) == 20
    """)


def test_an_inherited_memory_is_refused_and_closing_it_harms_nobody(passes):
    passes("""
    parent = opened()
    parent.add("I keep bees.", user_id="ana")
    def closes():
        assert "before a fork" in refusal(lambda: current(parent))
        with opened() as own:
            own.add("I sail.", user_id="ana")
            parent.close()
            own.add("I sing.", user_id="ana")
    with parent.engine.store.lease("work", wait=True):
        joined(forked(closes)), joined(forked(lambda: None))
        with opened() as other, other.engine.store.lease("work", wait=False) as taken:
            assert not taken
    parent.add("I knit.", user_id="ana")
    def reads():
        with opened() as memory:
            assert len(current(memory)) == 4
    joined(forked(reads))
    parent.close()
    joined(forked(reads))
    assert all(check.ok for check in doctor(store, keyring=keyring))
    """)


def test_a_fork_waits_for_the_transactions_of_other_threads(passes):
    passes("""
    parent, stop = opened(), threading.Event()
    # Python itself hangs a child that needs a module which another thread was importing at the fork.
    added = list(parent.add("Note first.", user_id="ana", infer=False))
    def write():
        while not stop.wait(0.001):
            added.extend(parent.add(f"Note n{len(added)}.", user_id="ana", infer=False))
    (thread := threading.Thread(target=write, daemon=True)).start()
    def child():
        parent.close()
        with opened() as own:
            own.add(f"Note p{os.getpid()}.", user_id="bo", infer=False)
    for worker in [context.Process(target=child) for _ in range(5)]:
        worker.start(), worker.join()
        assert worker.exitcode == 0
    stop.set(), thread.join()
    assert (len(current(parent)), len(current(parent, "bo"))) == (len(added), 5)
    parent.close()
    """)


def test_a_fork_inside_a_transaction_neither_ends_it_nor_opens_a_store(passes):
    passes("""
    with opened() as parent:
        held = parent.engine.store
        with held.writing():
            held.set_setting("first", "1")
            def child():
                if held.folder:
                    assert "'spawn'" in refusal(opened)
                assert "before a fork" in refusal(lambda: held.setting("first"))
            joined(forked(child))
            held.set_setting("second", "2")
    with opened() as memory:
        assert [memory.engine.store.setting(name) for name in ("first", "second")] == ["1", "2"]
    """)


def test_a_child_does_not_keep_the_lease_of_a_parent_that_died(passes):
    passes("""
    ready, end = context.Event(), context.Event()
    def holder():
        with opened() as memory, memory.engine.store.lease("work", wait=True):
            forked(lambda: (ready.set(), end.wait(40), os._exit(0)))
            time.sleep(40)
    child = forked(holder)
    assert ready.wait(40)
    with opened() as memory:
        def free():
            with memory.engine.store.lease("work", wait=False) as taken:
                return taken
        before = free()
        os.kill(child, signal.SIGKILL), os.waitpid(child, 0)
        after = any(free() or time.sleep(0.05) for _ in range(60))
    end.set()
    assert (before, after) == (False, True)
    """)


@pytest.mark.parametrize(
    "fork",
    [
        # As a server written in C may fork, without telling Python.
        "import ctypes; os.fork = ctypes.PyDLL(None).fork",
        """from olvido.store import forks
forks.WAIT, inside = 0.05, threading.Event()
def long():
    with parent.engine.store.writing():
        inside.set(), done.wait()
threading.Thread(target=long, daemon=True).start(), inside.wait()""",
    ],
    ids=["unannounced", "long transaction"],
)
def test_where_it_cannot_be_made_safe_the_open_is_refused(store, fork):
    rest = """
def child():
    assert "'spawn'" in refusal(opened)
    parent.close()
joined(forked(child))
done.set()
parent.add("I sail.", user_id="ana")
assert current(parent) == ["I sail."]
"""
    done = run(f"{PRELUDE}\nparent, done = opened(), threading.Event()\n{fork}\n{rest}", store, "")
    assert (done.returncode, done.stderr) == (0, "")
