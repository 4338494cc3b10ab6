"""A refit is atomic: a concurrent call uses either the old or the new fit."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import count

import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import ovx
from tests.helpers import META_ESTIMATORS, make_multiclass_data, make_seeded_classifier

X, y = make_multiclass_data(3, 30)
# Predictions from `estimators_` and `classes_` of different fits match neither fit.
OLD_TARGET, NEW_TARGET = y, 12 - y


def fit_with_expected_predictions(cls, base_estimator):
    """Return a model newly fitted on OLD_TARGET, and predictions for both targets."""
    predictions = [
        make_seeded_classifier(cls, base_estimator).fit(X, target).predict(X).tolist()
        for target in (OLD_TARGET, NEW_TARGET)
    ]
    return make_seeded_classifier(cls, base_estimator).fit(X, OLD_TARGET), predictions


@contextmanager
def trace_estimator_lines(callback):
    """Simulate thread switches: run `callback` before each line of `_estimators`."""

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("ovx._estimators"):
            return None
        if event == "line":
            callback()
        return trace

    previous_trace = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous_trace)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_predict_at_each_line_of_refit_is_consistent(cls):
    model, expected = fit_with_expected_predictions(cls, RidgeClassifier())
    fit_indices = []

    def record_prediction():
        model.verbose = 0  # Invalidate the cached Predictor.
        fit_indices.append(expected.index(model.predict(X).tolist()))

    with trace_estimator_lines(record_prediction):
        model.fit(X, NEW_TARGET)
    assert fit_indices == sorted(fit_indices) and set(fit_indices) == {0, 1}


@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize("should_copy", [False, True], ids=["predict", "deepcopy"])
def test_refit_at_each_line_of_call_is_consistent(cls, should_copy):
    original_model, expected = fit_with_expected_predictions(cls, RidgeClassifier())
    original_model.predict(X)
    fit_indices = set()
    for refit_line in count():
        model, line_counter = copy.copy(original_model), count()

        def refit(model=model, line_counter=line_counter, refit_line=refit_line):
            if next(line_counter) == refit_line:
                model.fit(X, NEW_TARGET)

        with trace_estimator_lines(refit):
            result = copy.deepcopy(model) if should_copy else model.predict(X)
        if next(line_counter) <= refit_line:
            break
        predictions = result.predict(X) if should_copy else result
        fit_indices.add(expected.index(predictions.tolist()))
        assert model.predict(X).tolist() == expected[1]
    assert fit_indices == {0, 1}


@pytest.mark.parametrize("base_estimator", [RidgeClassifier(), GaussianNB()], ids=repr)
def test_predict_during_refit_in_other_thread_is_consistent(base_estimator):
    model, expected = fit_with_expected_predictions(
        ovx.OneVsRestClassifier, base_estimator
    )
    targets = [NEW_TARGET, OLD_TARGET] * 3
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: [model.fit(X, target) for target in targets])
        while wait([future], timeout=1e-4).not_done:
            assert model.predict(X).tolist() in expected
        future.result()
    assert model.predict(X).tolist() == expected[0]
