"""Nothing is lost, and nothing half done is seen: threads, processes, kills and full disks."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_up import assert_same_model, mixed_table

import deciban

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="forks, and limits a file's size")

ROWS, FRESH = mixed_table(400), mixed_table(30, seed=1)


@pytest.fixture
def restless():
    """Makes threads take turns far more often."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.fixture
def path(tmp_path):
    rows = {"text": ["red fox", "blue sky"], "y": ["a", "b"]}
    deciban.train(rows, plain=True).save(tmp_path / "model")
    return tmp_path / "model"


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def test_scores_during_changes_come_from_some_whole_model(restless):
    novel = [row | {"tree": "beech", "text": "new words"} for row in ROWS[:2].to_pylist()]
    steps = [("learn", ROWS[100:]), ("learn", novel[0]), ("learn", novel)]
    steps += [("forget", rows) for _, rows in steps]
    model, twin = (deciban.train(ROWS[:100], plain=True) for _ in range(2))
    states = []
    for change, rows in steps:
        getattr(twin, change)(rows)
        states.append(twin.predict_proba(FRESH))
    calls = [
        lambda: model.predict_proba(FRESH.to_batches(10), threads=2),
        lambda: model.predict_proba(FRESH),
        lambda: np.array([list(model.predict_one(FRESH[:1].to_pylist()[0]).values())]),
    ] * 2
    done, ready = threading.Event(), threading.Barrier(len(calls) + 1)

    def score(call):
        ready.wait()
        found = [call()]
        while not done.is_set():
            found.append(call())
        return found

    with ThreadPoolExecutor(len(calls)) as pool:
        running = [pool.submit(score, call) for call in calls]
        ready.wait()
        try:
            for change, rows in steps * 5:
                getattr(model, change)(rows)
        finally:
            done.set()
    for found in (one for future in running for one in future.result()):
        alike = [state[: len(found)] for state in states if state.shape[1] == found.shape[1]]
        assert any(np.allclose(found, state, 0, 1e-7) for state in alike)
    assert_same_model(model, twin, FRESH)


def test_a_stream_of_predictions_keeps_the_model_it_began_with():
    model = deciban.train(ROWS[:100], plain=True)
    wanted = model.predict_proba(FRESH)[:, 0].tolist()
    stream = model.predict_batches(FRESH.to_batches(3), threads=1)
    model.learn(ROWS[100:])
    assert stream.read_all()["p_ash"].to_pylist() == pytest.approx(wanted, abs=1e-12)
    assert_same_model(model, deciban.train(ROWS, plain=True), FRESH)


def test_threads_that_learn_at_once_all_count(restless):
    model = deciban.train(ROWS[:100], plain=True)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(model.learn, [*ROWS[100:340].to_batches(20), *ROWS[340:].to_pylist()]))
    assert_same_model(model, deciban.train(ROWS, plain=True), FRESH)


TWENTY = """
import multiprocessing, sys
import filelock
from deciban import load, updating

load(sys.argv[1]).learn({"text": "The children inherit the imports.", "y": "a"})

def learn(number):
    ready.wait()
    with updating(sys.argv[1]) as model:
        model.learn({"text": f"word{number}", "y": "ab"[number % 2]})

forking = multiprocessing.get_context("fork")
ready = forking.Barrier(20)
children = [forking.Process(target=learn, args=[number]) for number in range(20)]
for child in children:
    child.start()
for child in children:
    child.join()
sys.exit(any(child.exitcode for child in children))
"""


@posix_only
def test_twenty_processes_that_update_one_file_all_count(path):
    done = python(TWENTY, path)
    assert done.returncode == 0, done.stderr
    summary = deciban.load(path).summary()
    assert summary["class_counts"] == [11, 11]
    assert summary["terms"][0]["values"] == 24


def test_an_error_while_updating_leaves_the_file_and_frees_the_lock(path):
    before = path.read_bytes()
    with pytest.raises(KeyError), deciban.updating(path) as model:
        model.learn({"text": "new", "y": "a"})
        raise KeyError
    assert path.read_bytes() == before
    with deciban.updating(path) as model:
        model.learn({"text": "new", "y": "b"})
    assert deciban.load(path).summary()["class_counts"] == [1, 2]


CUT_SHORT = """
import resource, signal, sys
from deciban import updating

with updating(sys.argv[1]) as model:
    model.learn({"text": " ".join(f"word{number}" for number in range(2000)), "y": "a"})
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
"""


@posix_only
def test_a_save_that_runs_out_of_room_leaves_the_old_file(path):
    before = path.read_bytes()
    done = python(CUT_SHORT, path, "SIG_IGN")
    assert f"DecibanError: Cannot write {path}: File too large" in done.stderr
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.tmp"))


@posix_only
def test_a_kill_in_the_middle_of_a_save_leaves_the_old_file_and_frees_the_lock(path):
    before = path.read_bytes()
    assert python(CUT_SHORT, path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert path.read_bytes() == before
    with deciban.updating(path) as model:
        model.learn({"text": "new", "y": "b"})
    assert deciban.load(path).summary()["class_counts"] == [1, 2]
