"""Tests of `ovx.tune_thresholds`."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict

import ovx
from ovx._training import threshold_tuner
from tests.helpers import IGNORE_CONSTANT_LABELS, make_multilabel_data


def test_tune_thresholds_micro_average_reaches_max_f1():
    rng = np.random.default_rng(0)
    scores = rng.random((60, 4)).round(2)
    Y = rng.random((60, 4)) < scores**2
    max_f1 = max(
        f1_score(Y, scores >= threshold, average="micro")
        for threshold in np.unique(scores)
    )
    assert (
        f1_score(Y, scores > ovx.tune_thresholds(Y, scores), average="micro") >= max_f1
    )


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_tune_thresholds_rare_labels_are_not_overpredicted(method):
    X, Y = make_multilabel_data(6, 600)
    rare_labels = np.zeros((600, 30), int)
    rare_labels[np.random.default_rng(0).integers(600, size=30), range(30)] = 1
    Y = np.c_[Y, rare_labels]
    model = ovx.OneVsRestClassifier(LogisticRegression())
    scores = cross_val_predict(model, X, Y, cv=3, method=method)
    for average in ("micro", "macro"):
        predictions = scores > ovx.tune_thresholds(Y, scores, average)
        assert predictions[:, 6:].mean() < 0.01
        assert f1_score(Y, predictions, average="micro") > 0.75


def make_noisy_scores(seed, n_rows=400, n_labels=30):
    rng = np.random.default_rng(seed)
    Y = rng.random((n_rows, n_labels)) < 0.03
    return Y, (rng.normal(size=Y.shape) + 3 * Y - 2).round(2)


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("seed", range(3))
def test_tune_thresholds_chunking_and_dropped_negatives_keep_result(
    monkeypatch, seed, average
):
    Y, scores = make_noisy_scores(seed)
    expected = ovx.tune_thresholds(Y, scores, average)
    monkeypatch.setattr(threshold_tuner, "_MAX_CHUNK_SCORES", 500)
    monkeypatch.setattr(threshold_tuner, "_MIN_NEGATIVES", 1)
    monkeypatch.setattr(threshold_tuner, "_NEGATIVES_PER_POSITIVE", 4)
    assert_array_equal(ovx.tune_thresholds(sp.csc_array(Y), scores, average), expected)


@pytest.mark.parametrize("seed", range(3))
def test_tune_thresholds_integer_weights_equal_repeated_rows(seed):
    Y, scores = make_noisy_scores(seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(Y)) ** 2
    expected = ovx.tune_thresholds(Y.repeat(weights, 0), scores.repeat(weights, 0))
    label_weights = np.tile(weights, (30, 1)).T
    for weight_params in ({"sample_weight": weights}, {"label_weight": label_weights}):
        assert_array_equal(ovx.tune_thresholds(Y, scores, **weight_params), expected)
