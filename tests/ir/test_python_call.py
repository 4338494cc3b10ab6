"""Tests of the Python fallback, which calls the methods of unsupported estimators."""

import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, get_config, multiclass
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ovx
from tests.helpers import (
    assert_same_predictions,
    assert_scores_close,
    compute_reference_votes,
    make_documents,
    make_multiclass_data,
    make_multilabel_data,
)
from tests.internals import set_fallback_chunk_size, set_fallback_threads


def test_fallback_one_vs_one_accepts_input_of_base_estimator(single_openmp_thread):
    documents, y = make_documents()
    frame = pd.DataFrame({"word": [text[:3] for text in documents], "size": y + 0.5})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["word"])
    )
    X_missing = np.where(np.eye(120, 4), np.nan, y[:, None])
    for estimator, X in [
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), documents),
        (make_pipeline(encoder, LogisticRegression()), frame),
        (HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3), X_missing),
    ]:
        model = ovx.OneVsOneClassifier(estimator).fit(X, y)
        assert_array_equal(
            model.predict(X), compute_reference_votes(model, X).argmax(axis=1)
        )


def test_fallback_chunked_input_matches_sklearn(monkeypatch):
    set_fallback_chunk_size(monkeypatch, 64)
    X, Y = make_multilabel_data(n_rows=301)
    model = ovx.OneVsRestClassifier(GaussianNB()).fit(X, sp.csr_matrix(Y))
    model.n_jobs = 2
    assert_same_predictions(model, ovx.to_sklearn(model), X)
    assert_allclose(
        ovx.predict_top_k(model, X, 1)[1][:, 0], model.predict_proba(X).max(1)
    )


@pytest.mark.parametrize(
    ("package", "class_name"),
    [("xgboost", "XGBClassifier"), ("lightgbm", "LGBMClassifier")],
)
def test_fallback_boosting_library_matches_reference(package, class_name):
    logging_params = {"verbosity": -1 if package == "lightgbm" else 0}
    estimator = getattr(pytest.importorskip(package), class_name)(
        n_estimators=5, n_jobs=1, **logging_params
    )
    X, y = make_multiclass_data()
    model = ovx.OneVsRestClassifier(estimator).fit(X, y)
    assert_same_predictions(
        model, multiclass.OneVsRestClassifier(estimator).fit(X, y), X
    )
    model = ovx.OneVsOneClassifier(estimator).fit(X, y)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert_scores_close(
        model.decision_function(X), compute_reference_votes(model, X), 1e-6
    )


def test_fallback_input_mutating_estimator_receives_copy():
    class InputMutatingClassifier(LogisticRegression):
        def decision_function(self, X):
            scores = super().decision_function(X)
            X[:] = 0
            return scores

    X, y = make_multiclass_data()
    model, reference = (
        ovx.OneVsRestClassifier(estimator).fit(X, y)
        for estimator in (InputMutatingClassifier(), LogisticRegression())
    )
    assert_same_predictions(model, reference, X)
    assert_array_equal(X, make_multiclass_data()[0])


def test_fallback_worker_threads_inherit_sklearn_config(monkeypatch):
    set_fallback_threads(monkeypatch, 2)
    recorded_values, worker_started = [], threading.Event()

    class ConfigRecordingClassifier(LogisticRegression):
        def decision_function(self, X):
            recorded_values.append(get_config()["assume_finite"])
            if threading.current_thread() is not threading.main_thread():
                worker_started.set()
            assert len(recorded_values) == 1 or worker_started.wait(30)
            return super().decision_function(X)

    X, y = make_multiclass_data()
    model = ovx.OneVsRestClassifier(ConfigRecordingClassifier()).fit(X, y)
    model.set_params(n_jobs=2)
    with config_context(assume_finite=True):
        model.predict(X)
    assert recorded_values == [True] * 5
