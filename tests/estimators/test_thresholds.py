"""A fixed `threshold` is aligned by label name and must be in the scores' range."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import ovx
from tests.estimators.helpers import make_one_vs_rest
from tests.helpers import make_multiclass_data, make_multilabel_data

X, Y = make_multilabel_data(4)
Y_FRAME = pd.DataFrame(Y, columns=list("wxyz"))
THRESHOLDS = [0.01, 0.4, 0.5, 0.99]
THRESHOLDS_BY_NAME = {"z": 0.99, "y": 0.5, "x": 0.4, "w": 0.01}


@pytest.mark.parametrize(
    ("target", "threshold"),
    [
        (Y_FRAME, THRESHOLDS_BY_NAME),
        (Y_FRAME, pd.Series(THRESHOLDS_BY_NAME)),
        (Y_FRAME, pd.Series(THRESHOLDS)),
        (Y, {3: 0.99, 2: 0.5, 1: 0.4, 0: 0.01}),
        (Y, pd.Series(THRESHOLDS)[[3, 1, 2, 0]]),
        # Y has no label names, so the thresholds are matched by position.
        (Y, pd.Series(THRESHOLDS, index=list("dcba"))),
    ],
)
def test_per_label_threshold_is_aligned_with_labels(target, threshold):
    model = make_one_vs_rest(threshold=threshold).fit(X, target)
    assert_array_equal(model.predict(X), model.predict_proba(X) > THRESHOLDS)


@pytest.mark.parametrize("container", [dict, pd.Series])
@pytest.mark.parametrize(
    ("threshold", "message"),
    [
        ({"w": 0.5, "x": 0.5, "y": 0.5}, r"missing \['z'\]"),
        (THRESHOLDS_BY_NAME | {"q": 0}, "extra"),
    ],
)
def test_threshold_with_mismatched_names_raises(container, threshold, message):
    with pytest.raises(ValueError, match=message):
        make_one_vs_rest(threshold=container(threshold)).fit(X, Y_FRAME)
    model = make_one_vs_rest().fit(X, Y_FRAME)
    with pytest.raises(ValueError, match=message):
        model.set_params(threshold=container(threshold)).predict(X)


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_add_label_with_named_thresholds_keeps_alignment(container):
    model = make_one_vs_rest(threshold=container(THRESHOLDS_BY_NAME))
    model.fit(X, Y_FRAME).add_label(X, Y[:, 0], "v")
    assert_array_equal(model.predict(X), model.predict_proba(X) > [*THRESHOLDS, 0.5])


@pytest.mark.parametrize("threshold", [-2.2, 50, [0.5, 0.5, 1.01, 0.5]])
def test_threshold_outside_probability_range_raises(threshold):
    with pytest.raises(ValueError, match="probabilities, from 0 to 1"):
        make_one_vs_rest(threshold=threshold).fit(X, Y)
    with pytest.raises(ValueError, match="probabilities, from 0 to 1"):
        make_one_vs_rest().fit(X, Y).set_params(threshold=threshold).predict(X)
    model = make_one_vs_rest(LinearSVC(), threshold=threshold).fit(X, Y)
    assert_array_equal(model.predict(X), model.decision_function(X) > threshold)


@pytest.mark.parametrize("base_estimator", [LogisticRegression(), LinearSVC()])
def test_threshold_infinite_gives_constant_predictions(base_estimator):
    model = make_one_vs_rest(base_estimator, threshold=[np.inf, -np.inf] * 2).fit(X, Y)
    assert_array_equal(model.predict(X), [[0, 1, 0, 1]] * len(X))


def test_tune_thresholds_reordered_frames_align_by_name():
    probabilities = make_one_vs_rest().fit(X, Y).predict_proba(X)
    scores = pd.DataFrame(probabilities, columns=list("wxyz"))
    assert_array_equal(
        ovx.tune_thresholds(Y_FRAME, scores[list("zxwy")], "macro"),
        ovx.tune_thresholds(Y, probabilities, "macro"),
    )
    with pytest.raises(ValueError, match="missing"):
        ovx.tune_thresholds(Y_FRAME, scores.rename(columns={"w": "v"}))


def test_threshold_wrong_length_nan_or_multiclass_target_raises():
    X, Y = make_multilabel_data()
    model = make_one_vs_rest().fit(X, Y)
    for threshold in ([0.5, 0.5], np.nan):
        with pytest.raises(ValueError, match="one for each of 5"):
            model.set_params(threshold=threshold).predict(X)
    with pytest.raises(ValueError, match="for multilabel"):
        model.set_params(threshold=0.3).fit(*make_multiclass_data())


@pytest.mark.parametrize(
    ("saved_threshold", "expected"),
    [
        ([2, 0.5, 0.3, -1], [np.inf, 0.5, 0.3, -np.inf]),
        (-2.2, -np.inf),
        (pd.Series([0.1, 0.2, 0.3, 0.4], index=list("abcd")), [0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_threshold_saved_in_format_1_keeps_predictions(saved_threshold, expected):
    model = make_one_vs_rest().fit(X, Y_FRAME)
    state = model.__getstate__() | {"estimators_": model.estimators_}
    loaded_model = pickle.loads(pickle.dumps(ovx.OneVsRestClassifier(None)))
    loaded_model.__setstate__(state | {"threshold": saved_threshold, "_ovx_format": 1})
    assert_array_equal(loaded_model.predict(X), model.predict_proba(X) > expected)
