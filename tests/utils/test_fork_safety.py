"""A forked child does not deadlock, even if threads of the parent hold locks."""

import multiprocessing
import sys
import threading
from contextlib import contextmanager

import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import ovx
from ovx._estimators import estimator_store
from ovx._utils.thread_pool import parallel_for
from tests.helpers import make_multiclass_data

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="fork is tested on Linux only"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]


def assert_succeeds_in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(30)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0, f"child.exitcode={exit_code} (None is a timeout)"


@contextmanager
def run_blocked(task, n_threads=1):
    """Run `task(block)` in a thread; yield once `n_threads` threads wait in `block`."""
    barrier, release_event = threading.Barrier(n_threads + 1), threading.Event()

    def block():
        if threading.current_thread() is not threading.main_thread():
            if not release_event.is_set():
                barrier.wait(30)
            release_event.wait()

    thread = threading.Thread(target=task, args=(block,))
    thread.start()
    try:
        barrier.wait(30)
        yield
    finally:
        release_event.set()
        thread.join()


def prepend_call(block, function):
    return lambda *args, **options: block() or function(*args, **options)


def test_predict_in_forked_child_with_threads_matches_parent(force_threads):
    force_threads(2)
    X, y = make_multiclass_data(n_rows=2000)
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    expected, predictor = model.predict(X), ovx.compile(model)
    predictor.predict(X[:1])

    def predict():
        for estimator in (model, predictor):
            assert_array_equal(estimator.predict(X), expected)
            assert_array_equal(estimator.predict(X[:1]), expected[:1])

    assert_succeeds_in_child(predict)


def test_fork_during_compilation_does_not_deadlock(monkeypatch):
    X, y = make_multiclass_data()
    expected = ovx.OneVsRestClassifier(SVC()).fit(X, y).predict(X)
    model = ovx.OneVsRestClassifier(SVC()).fit(X, y)

    def predict(block):
        monkeypatch.setattr(
            estimator_store,
            "import_estimators",
            prepend_call(block, estimator_store.import_estimators),
        )
        model.predict(X)

    with run_blocked(predict):
        assert_succeeds_in_child(lambda: assert_array_equal(model.predict(X), expected))


def test_fork_during_libsvm_fit_does_not_deadlock(monkeypatch):
    def fit():
        ovx.OneVsRestClassifier(SVC()).fit(*make_multiclass_data())

    def fit_blocked(block):
        monkeypatch.setattr(SVC, "_dense_fit", prepend_call(block, SVC._dense_fit))
        fit()

    with run_blocked(fit_blocked):
        assert_succeeds_in_child(fit)


def test_fork_with_busy_thread_pool_starts_new_workers():
    def wait_for_two_threads():
        """Return only if the child process starts a new worker thread."""
        barrier = threading.Barrier(2)
        parallel_for(range(2), lambda _: barrier.wait(10), 2)

    with run_blocked(
        lambda block: parallel_for(range(2), lambda _: block(), 2), n_threads=2
    ):
        assert_succeeds_in_child(wait_for_two_threads)
