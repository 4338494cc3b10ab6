"""Fitting and predicting on a local Dask cluster of worker processes."""

import os
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    make_multiclass_data,
    make_multilabel_data,
    make_sparse_topic_data,
)

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


class PidRecordingClassifier(LogisticRegression):
    """Records the process ID in `fit`.

    The one worker that deletes the file named by OVX_TEST_CRASH_FILE exits at once.
    """

    def fit(self, X, y):
        self.pid_ = os.getpid()
        if crash_file := os.environ.get("OVX_TEST_CRASH_FILE"):
            try:
                Path(crash_file).unlink()
                os._exit(1)
            except FileNotFoundError:
                pass
        return super().fit(X, y)


class UnpickleCountingArray(np.ndarray):
    """An array that counts how often it is unpickled in each process."""

    unpickle_count = 0

    def __setstate__(self, state):
        UnpickleCountingArray.unpickle_count += 1
        super().__setstate__(state)


@pytest.mark.parametrize("fit_method", ["each", "joint"])
def test_distributed_fit_equals_local_fit(client, fit_method):
    X, y = make_multiclass_data(9)
    model = ovx.OneVsOneClassifier(
        LogisticRegression(), n_jobs=-1, fit_method=fit_method
    )
    with parallel_config("dask"):
        distributed_scores = model.fit(X, y).decision_function(X)
    assert_array_equal(
        distributed_scores, model.set_params(n_jobs=1).fit(X, y).decision_function(X)
    )


@pytest.mark.parametrize("fit_method", ["each", "joint", "hard_negatives"])
def test_distributed_pruning_equals_local_pruning(client, fit_method):
    X, Y = make_sparse_topic_data()
    model = ovx.OneVsRestClassifier(
        LinearSVC(random_state=0), prune=0.05, fit_method=fit_method
    )
    expected = model.fit(X, Y).coef_.toarray()
    with parallel_config("dask"):
        assert_array_equal(
            model.set_params(n_jobs=-1).fit(X, Y).coef_.toarray(), expected
        )


def test_distributed_svm_fit_computes_gram_matrix_on_workers(client, monkeypatch):
    X, Y = make_multilabel_data(20, n_features=100)
    model = ovx.OneVsRestClassifier(SVC(tol=1e-8), fit_method="joint")
    expected = model.fit(X, Y).decision_function(X)
    # The patch applies to this process only, not to the workers.
    monkeypatch.setattr("ovx._training.svm.kernel_fitter.compute_gram_matrix", None)
    with parallel_config("dask"):
        assert_allclose(model.fit(X, Y).decision_function(X), expected, atol=1e-6)


def test_distributed_fit_sends_features_once_per_worker(client):
    X, Y = make_multilabel_data(40)
    with parallel_config("dask"):
        model = ovx.OneVsRestClassifier(PidRecordingClassifier()).fit(
            X.view(UnpickleCountingArray), Y
        )
    assert os.getpid() not in {estimator.pid_ for estimator in model.estimators_}
    assert max(client.run(lambda: UnpickleCountingArray.unpickle_count).values()) == 1


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
@pytest.mark.parametrize(
    "data",
    [make_multiclass_data(2), make_multiclass_data(4), make_multilabel_data()],
    ids=["binary", "multiclass", "multilabel"],
)
def test_prediction_on_dask_array_is_lazy(client, method, data):
    X, y = data
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    lazy_result = getattr(model, method)(
        da.from_array(X, chunks=((90, 0, 110), (3, 4)))
    )
    expected = getattr(model, method)(X)
    model.fit(-X, y)
    assert isinstance(lazy_result, da.Array)
    assert (lazy_result.shape, lazy_result.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy_result.compute(), expected)


def test_distributed_fit_recovers_from_worker_crash(client, tmp_path):
    X, Y = make_multilabel_data(40)
    crash_file = tmp_path / "crash"
    crash_file.touch()
    client.run(lambda: os.environ.update(OVX_TEST_CRASH_FILE=str(crash_file)))
    with parallel_config("dask"):
        model = ovx.OneVsRestClassifier(PidRecordingClassifier()).fit(X, Y)
    assert not crash_file.exists()
    assert_array_equal(
        model.coef_, ovx.OneVsRestClassifier(PidRecordingClassifier()).fit(X, Y).coef_
    )
