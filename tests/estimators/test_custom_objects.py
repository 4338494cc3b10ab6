"""User-defined subclasses, containers and attributes."""

import copy
import gc
import pickle
import threading
import weakref
from collections import deque

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multiclass
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ovx
from tests.helpers import META_ESTIMATORS, make_multiclass_data, make_multilabel_data
from tests.internals import get_model_operator

X, y = make_multiclass_data(3)
SCALED_PIPELINE = make_pipeline(StandardScaler(), LogisticRegression())


def compute_reference_scores(model):
    return np.transpose(
        [estimator.decision_function(X) for estimator in model.estimators_]
    )


def test_pickle_shallow_copies_together_preserves_shared_estimators():
    model = ovx.OneVsRestClassifier(SCALED_PIPELINE).fit(X, y)
    first_copy, second_copy = pickle.loads(pickle.dumps([model, copy.copy(model)]))
    second_copy.predict(X)
    first_copy.estimators_[0][-1].intercept_ += 100
    assert_allclose(
        second_copy.decision_function(X), compute_reference_scores(second_copy)
    )


@pytest.mark.parametrize(
    "container", [deque, lambda estimators: np.array(estimators, object)]
)
def test_estimators_in_any_sequence_are_checked_for_mutation(container):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model.estimators_ = estimators = container(model.estimators_)
    model.predict(X)
    estimators[0].intercept_ += 100
    assert_allclose(model.decision_function(X), compute_reference_scores(model))
    estimators[1] = SVC().fit(X, y == 1)
    assert_allclose(model.decision_function(X), compute_reference_scores(model))


class CustomGetStateClassifier(ovx.OneVsRestClassifier):
    def __getstate__(self):
        return dict(self.__dict__)


class CustomSetStateClassifier(ovx.OneVsRestClassifier):
    def __setstate__(self, state):
        self.__dict__.update(state)


class NoneInitializedClassifier(ovx.OneVsRestClassifier):
    def __init__(self, estimator):
        super().__init__(estimator)
        self.estimators_ = None


@pytest.mark.parametrize(
    "cls",
    [CustomGetStateClassifier, CustomSetStateClassifier, NoneInitializedClassifier],
)
@pytest.mark.parametrize(
    "base_estimator",
    [LogisticRegression(), SCALED_PIPELINE],
    ids=["linear", "pipeline"],
)
def test_subclass_with_custom_state_handling_round_trips(cls, base_estimator):
    assert hasattr(cls(base_estimator), "predict_proba")
    model = cls(base_estimator).fit(X, y)
    expected = model.predict_proba(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_predict_with_state_copied_from_sklearn_matches_sklearn():
    reference = multiclass.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model = ovx.OneVsRestClassifier(None)
    vars(model).update(vars(reference))
    assert_array_equal(model.predict(X), reference.predict(X))


def test_base_estimator_with_uncopyable_attributes_is_supported():
    class UncopyableClassifier(LogisticRegression):
        def fit(self, X, y):
            self.lock_, self.self_ = threading.Lock(), super().fit(X, y)
            return self

    model = ovx.OneVsRestClassifier(UncopyableClassifier()).fit(X, y)
    assert_allclose(model.decision_function(X), compute_reference_scores(model))


@pytest.mark.parametrize("get_referent", [lambda model: model, lambda _: np])
def test_pickle_estimator_with_reference_preserves_referent(get_referent):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model.estimators_[0].referent = get_referent(model)
    loaded_model = pickle.loads(cloudpickle.dumps(model))
    assert loaded_model.estimators_[0].referent is get_referent(loaded_model)
    assert_array_equal(loaded_model.predict(X), model.predict(X))


def test_predict_after_coef_mutation_frees_stale_compiled_weights():
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model.predict(X)
    weights_reference = weakref.ref(get_model_operator(model))
    assert weakref.WeakMethod(model.predict)() is not None
    model.estimators_[0].coef_ *= 2
    model.predict(X)
    gc.collect()
    assert weights_reference() is None


def test_predictor_public_array_mutation_does_not_change_predictions():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(frame, y)
    predictor = ovx.compile(model)
    with pytest.raises(ValueError, match="read-only"):
        predictor.classes_[0] = 1
    predictor.feature_names_in_[0] = "z"
    assert_array_equal(predictor.predict(frame), model.predict(frame))


def test_ranking_functions_on_subclass_call_overridden_methods():
    class AlwaysPositiveClassifier(ovx.OneVsRestClassifier):
        def predict(self, X):
            return np.ones_like(super().predict(X))

        def predict_proba(self, X):
            return super().predict_proba(X) ** 2

    X, Y = make_multilabel_data()
    model = AlwaysPositiveClassifier(LogisticRegression()).fit(X, Y)
    assert_allclose(
        ovx.predict_top_k(model, X, 1)[1][:, 0], model.predict_proba(X).max(1)
    )
    assert {len(row) for row in ovx.predict_labels(model, X)} == {5}
    assert "custom" in ovx.describe(model).reason


def test_predict_top_k_unsupported_classifier_ranks_prediction_first():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, y == 1)
    labels, scores = ovx.predict_top_k(ovx.compile(model), X, 1)
    assert_array_equal(labels[:, 0], model.predict(X))
    assert_array_equal(
        scores, np.take_along_axis(model.predict_proba(X), labels * 1, 1)
    )
    unsupported_svm = SVC(kernel=lambda a, b: a @ b.T, decision_function_shape="ovo")
    pairwise_predictor = ovx.compile(unsupported_svm.fit(X, y))
    with pytest.raises(ValueError, match="one score for each class"):
        ovx.predict_top_k(pairwise_predictor, X, 1)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_subclass_that_adds_predict_proba_still_predicts(cls):
    class Subclass(cls):
        def predict_proba(self, X):
            return np.eye(3)[self.predict(X)]

    options = {"random_state": 0} if cls is ovx.OutputCodeClassifier else {}
    actual, expected = (c(SVC(), **options).fit(X, y) for c in (Subclass, cls))
    assert_array_equal(actual.predict_proba(X).argmax(axis=1), expected.predict(X))


def test_classes_with_structured_dtype_are_predicted():
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    indices = model.predict(X)
    model.classes_ = np.array([(0, 0.5), (1, 1.5), (2, 2.5)], "i8, f8")
    assert_array_equal(model.predict(X), model.classes_[indices])
