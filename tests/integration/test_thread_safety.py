"""Concurrent calls on one model from many threads."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info

import ovx
from tests.helpers import make_multiclass_data

BASE_ESTIMATORS = [LogisticRegression(), SVC(), DecisionTreeClassifier(random_state=0)]


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("cls", [ovx.OneVsRestClassifier, ovx.OneVsOneClassifier])
def test_predict_concurrent_with_fit_returns_same_predictions(
    cls, base_estimator, force_threads
):
    force_threads(3)
    X, y = make_multiclass_data(9, 400)
    initial_pool_info = threadpool_info()
    expected = cls(base_estimator).fit(X, y).predict(X)
    model, barrier = cls(base_estimator).fit(X, y), threading.Barrier(8)

    def predict_and_fit(_):
        barrier.wait()
        return (
            model.predict(X),
            cls(base_estimator).fit(X[:99], y[:99]),
            model.predict(X),
        )

    with ThreadPoolExecutor(8) as pool:
        for first, _, second in pool.map(predict_and_fit, range(8)):
            assert_array_equal([first, second], [expected] * 2)
    assert threadpool_info() == initial_pool_info


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="GIL build")
def test_import_on_free_threaded_build_keeps_gil_disabled(instruction_set):
    X, y = make_multiclass_data()
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X.astype("f4"), y)
    model.predict(X)
    model.predict(X.astype("f4"))
    assert not sys._is_gil_enabled()


def test_single_row_predictions_during_cache_invalidation_are_correct():
    """Without a GIL, threads race for cached plans that other threads invalidate."""
    X, y = make_multiclass_data()
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    expected, label_sets = model.predict(X), [["a", "b"]] * 50

    def predict_rows(thread_index):
        for i in range(2000):
            if thread_index == 0 and i % 20 == 0:
                model.n_jobs = None
            if thread_index == 1 and i % 20 == 0:
                assert ovx.MultiLabelBinarizer().fit_transform(label_sets).sum() == 100
            assert model.predict(X[i % 200][None]) == expected[i % 200]
            assert model.predict_proba(X[i % 200][None]).argmax() == expected[i % 200]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(predict_rows, range(4)))
