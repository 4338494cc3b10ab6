"""Interrupts, interpreter shutdown and thread start failures in the thread pool."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

import ovx
from ovx._text import analyzer_config
from ovx._utils import thread_pool
from ovx.feature_extraction.text import TfidfVectorizer
from tests.helpers import make_multiclass_data

SETUP_SCRIPT = """
import atexit, random, signal
import numpy as np
from sklearn.linear_model import LogisticRegression
import ovx
from ovx._utils import thread_pool

thread_pool.get_max_threads = lambda n_jobs=None: 3
X = np.random.default_rng(0).normal(size=(40_000, 20))
model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X[:200], np.arange(200) % 9)
expected = (X @ model.coef_.T + model.intercept_).argmax(axis=1)
"""


def run_script(body):
    """Run `body` in a new process and return its stdout; a deadlock times out."""
    command = [sys.executable, "-c", SETUP_SCRIPT + body]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_predict_with_random_interrupts_does_not_deadlock():
    script = """
model.predict(X)
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for _ in range(3000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
        for _ in range(100):  # Bound the loop: a finalizer may suppress the interrupt.
            model.predict(X)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
print((model.predict(X) == expected).all())
"""
    assert run_script(script) == "True"


def test_predict_at_exit_returns_result():
    script = "atexit.register(lambda: print((model.predict(X) == expected).all()))"
    assert run_script(script) == "True"


def fail_to_start(*_):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("start_thread", [fail_to_start, lambda *_: None])
def test_predict_without_worker_threads_runs_on_caller(
    start_thread, monkeypatch, force_threads
):
    X, y = make_multiclass_data(5, 2000)
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    expected = (X @ model.coef_.T + model.intercept_).argmax(axis=1)
    force_threads(3)
    monkeypatch.setattr(thread_pool, "_pool", thread_pool._ThreadPool())
    monkeypatch.setattr(thread_pool, "start_new_thread", start_thread)
    assert_array_equal(model.predict(X), expected)


def test_transform_long_document_checks_for_interrupts(monkeypatch):
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3)).fit(["ab cd"])

    def raise_interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(analyzer_config, "check_interrupt", raise_interrupt)
    assert vectorizer.transform(["ab"]).nnz == 3
    with pytest.raises(KeyboardInterrupt):
        vectorizer.transform(["ab", "ab cd " * 100_000])


def test_parallel_for_interrupt_on_caller_cancels_worker_task():
    started_event, outcomes = threading.Event(), []
    caller_thread_id = threading.get_ident()

    def run_tasks(_):
        if threading.get_ident() == caller_thread_id:
            assert started_event.wait(30)
            raise KeyboardInterrupt
        started_event.set()
        outcomes.append("started")
        for _ in range(10_000):
            thread_pool.check_interrupt()
            threading.Event().wait(0.001)
        outcomes.append("finished")

    with pytest.raises(KeyboardInterrupt):
        thread_pool.parallel_for(range(2), run_tasks, 2)
    assert outcomes == ["started"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_parallel_for_on_sigint_stops_all_threads():
    completed_tasks = []

    def run_tasks(tasks):
        for task in tasks:
            if task == 10:
                os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(0.001)
            completed_tasks.append(task)

    with pytest.raises(KeyboardInterrupt):
        thread_pool.parallel_for(range(100_000), run_tasks, 3)
    assert len(completed_tasks) < 50_000
