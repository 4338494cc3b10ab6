"""A mutation through `estimators_` takes effect in the next prediction."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx._estimators import estimator_store
from ovx._ir.operators.model import N_PROBE_ROWS
from ovx._kernels.dispatch import FLOAT64, get_kernel_module
from tests.helpers import (
    OverriddenPredictClassifier,
    assert_same_predictions,
    assert_scores_close,
    make_multiclass_data,
)
from tests.reference.models import make_linear_model

X, y = make_multiclass_data()


def scale_coef_in_place(estimators):
    estimators[1].coef_ *= -3


def fill_coef_slice(estimators):
    estimators[1].coef_[..., 2:][...] = 4


def set_one_coefficient(estimators):
    estimators[1].coef_[0, -1] = 1e4


def assign_coef(estimators):
    estimators[1].coef_ = -estimators[1].coef_


def assign_all_coefs(estimators):
    for estimator in estimators:
        estimator.coef_ = -estimator.coef_


def negate_all_coefs_in_place(estimators):
    for estimator in estimators:
        np.negative(estimator.coef_, out=estimator.coef_)


def swap_coefs(estimators):
    estimators[0].coef_, estimators[1].coef_ = estimators[1].coef_, estimators[0].coef_


def alias_coef(estimators):
    estimators[0].coef_ = estimators[1].coef_


def sparsify_coefs(estimators):
    for estimator in estimators[1:]:
        if hasattr(estimator, "sparsify"):
            estimator.sparsify()


def shift_intercept_in_place(estimators):
    estimators[1].intercept_[...] += 5


def shift_all_intercepts(estimators):
    for index, estimator in enumerate(estimators):
        estimator.intercept_ += 1e3 * (index % 3 - 1)


def assign_intercept(estimators):
    estimators[1].intercept_ = estimators[1].intercept_ - 5


def replace_estimator(estimators):
    estimators[2] = copy.deepcopy(estimators[0])


def replace_with_regressor(estimators):
    estimators[2] = LinearRegression().fit(*make_multiclass_data(2))


def reverse_estimators(estimators):
    estimators.reverse()


def continue_training(estimators):
    fit = getattr(estimators[1], "partial_fit", estimators[1].fit)
    fit(*make_multiclass_data(2, seed=3))


def refit_estimator(estimators):
    estimators[1].fit(*make_multiclass_data(2, seed=4))


def patch_response_methods(estimators):
    estimators[1].decision_function = lambda X: np.full(X.shape[0], 1e9)
    estimators[1].predict = lambda X: np.ones(X.shape[0], int)


def patch_predict(estimators):
    estimators[1].predict = lambda X: (estimators[1].decision_function(X) < 0) * 1


def assign_class(estimators):
    estimators[1].__class__ = OverriddenPredictClassifier


def compute_reference_argmax(estimators, X):
    """Return the index of the highest-scoring estimator for each row of `X`."""
    scores = [getattr(e, "decision_function", e.predict)(X) for e in estimators]
    return np.argmax(scores, axis=0)


def assert_prediction_matches_estimators(model):
    assert_array_equal(model.predict(X), compute_reference_argmax(model.estimators_, X))


@pytest.mark.parametrize(
    "mutate",
    [
        scale_coef_in_place,
        fill_coef_slice,
        assign_coef,
        shift_intercept_in_place,
        assign_intercept,
        swap_coefs,
        alias_coef,
        replace_estimator,
        replace_with_regressor,
        sparsify_coefs,
        continue_training,
        refit_estimator,
    ],
)
@pytest.mark.parametrize(
    "base_estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        SGDClassifier(random_state=0),
        SGDClassifier(average=True, random_state=0),
        SGDRegressor(random_state=0),
    ],
    ids=repr,
)
def test_predict_after_linear_mutation_uses_new_weights(base_estimator, mutate):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, y)
    shallow_copy = copy.copy(model)
    for _ in range(2):
        assert_prediction_matches_estimators(model)
        assert_prediction_matches_estimators(shallow_copy)
        mutate(model.estimators_)
        if mutate is sparsify_coefs and type(base_estimator) is SGDRegressor:
            return
    assert_prediction_matches_estimators(model)


def test_predict_after_mutation_through_earlier_reference_uses_new_weights():
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    coef_before_predict = model.estimators_[0].coef_
    model.predict(X)
    coef_view = model.estimators_[1].coef_[0, :3]
    model.estimators_[2].coef_ = assigned_coef = np.ones((1, 7))
    for array in (coef_before_predict, coef_view, assigned_coef):
        model.predict(X)
        array *= -2
        assert_prediction_matches_estimators(model)


@pytest.mark.parametrize(
    ("base_estimator", "mutate"),
    [
        (SVC(), lambda estimator: estimator._dual_coef_.__imul__(2)),
        (SVC(), lambda estimator: estimator.support_vectors_.__iadd__(1)),
        (SVC(), lambda estimator: estimator.set_params(kernel="poly")),
        (MultinomialNB(), lambda estimator: estimator.class_log_prior_.__imul__(3)),
        (BernoulliNB(), lambda estimator: estimator.set_params(binarize=2.0)),
        (
            make_pipeline(StandardScaler(), LinearSVC()),
            lambda estimator: estimator[0].mean_.fill(0),
        ),
        (
            make_pipeline(StandardScaler(), LinearSVC()),
            lambda estimator: estimator[1].coef_.fill(1),
        ),
        (
            make_pipeline(PCA(3), LinearSVC()),
            lambda estimator: estimator[0].components_.fill(1),
        ),
        (
            make_pipeline(FactorAnalysis(3), LinearSVC()),
            lambda estimator: estimator[0].mean_.fill(9),
        ),
        (
            CalibratedClassifierCV(LinearSVC()),
            lambda estimator: setattr(
                estimator.calibrated_classifiers_[1].calibrators[0], "a_", 9.0
            ),
        ),
    ],
)
def test_derived_weights_after_mutation_are_recomputed(base_estimator, mutate):
    model = ovx.OneVsRestClassifier(base_estimator).fit(abs(X), y)
    initial_scores = ovx.predict_top_k(model, abs(X), 5)[1]
    mutate(model.estimators_[2])
    assert (ovx.predict_top_k(model, abs(X), 5)[1] != initial_scores).any()
    assert_same_predictions(ovx.to_sklearn(model), model, abs(X))


@pytest.mark.parametrize("shape", [(1, 3), (1, 99), (2, 7), (0,)])
@pytest.mark.parametrize("n_mutated", [1, 5])
def test_predict_with_wrong_coef_shape_raises(shape, n_mutated):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model.predict(X)
    for estimator in model.estimators_[:n_mutated]:
        estimator.coef_ = np.ones(shape)
    with pytest.raises(ValueError):
        model.predict(X)


# Each value is (strategy, weight shape, row count, name of the expected kernel class).
EXECUTION_PATHS = {
    "cached_plan": ("rest", (5, 7), 9, "LinearStage"),
    "quantized_multiclass": ("rest", (70, 120), 99, "QuantizedLinearStage"),
    "quantized_multilabel": ("labels", (70, 120), 99, "QuantizedLinearStage"),
    "qweighted": ("one", (66, 7), 9, "QWeightedSink"),
    "wide_weights": ("labels", (3, 200_000), 1, "LinearStage"),
}


@pytest.mark.parametrize("path", EXECUTION_PATHS)
@pytest.mark.parametrize(
    "mutate",
    [
        negate_all_coefs_in_place,
        assign_all_coefs,
        shift_all_intercepts,
        reverse_estimators,
        set_one_coefficient,
        patch_response_methods,
        patch_predict,
        assign_class,
        swap_coefs,
        replace_estimator,
        sparsify_coefs,
    ],
)
def test_fast_path_after_mutation_is_invalidated(
    created_kernels, record_calls, path, mutate
):
    strategy, shape, n_rows, kernel_name = EXECUTION_PATHS[path]
    if "quantized" in path and not get_kernel_module(FLOAT64).supports_quantization:
        pytest.skip("this instruction set does not support quantization")
    rng = np.random.default_rng(0)
    reference = make_linear_model(
        strategy, rng.normal(size=shape), rng.normal(size=shape[0])
    )
    reference.estimators_ = list(reference.estimators_)
    model, X = ovx.from_sklearn(reference), rng.normal(size=(n_rows, shape[1]))
    model.predict(X)
    if strategy == "one":  # One-vs-one stores a tuple, but some mutations need a list.
        model.estimators_ = list(model.estimators_)
    estimators = model.estimators_
    python_calls = record_calls(LogisticRegression, "decision_function")
    model.predict(X)
    python_calls.clear()
    assert_array_equal(model.predict(X), model.predict(X))
    if kernel_name:
        assert created_kernels[kernel_name] and not python_calls
    else:
        assert python_calls

    mutate(estimators)
    mutate(reference.estimators_)
    if strategy == "labels":
        expected = np.transpose([e.predict(X) for e in reference.estimators_])
    elif strategy == "rest":
        expected = compute_reference_argmax(reference.estimators_, X)
    else:
        expected = reference.predict(X)
    for _ in range(2):
        assert_array_equal(model.predict(X), expected)


def test_predict_exposed_trees_uses_mutations_and_compiles_only_large_batches(
    record_calls, monkeypatch
):
    monkeypatch.setattr(estimator_store, "MIN_ROWS_TO_COMPILE", 50)
    X, y = make_multiclass_data(3)
    model = ovx.OneVsRestClassifier(DecisionTreeClassifier(max_depth=2))
    trees = model.fit(X, np.eye(3, dtype=int)[y]).estimators_
    python_calls = record_calls(DecisionTreeClassifier, "predict_proba")
    for tree in trees:
        tree.tree_.threshold[0] += 1
        for rows, uses_python in [(X[:50], False), (X[:49], True)] * 2:
            python_calls.clear()
            actual = model.predict_proba(rows)
            assert (len(rows) in python_calls) == uses_python
            expected = [estimator.predict_proba(rows)[:, 1] for estimator in trees]
            assert_scores_close(actual, np.transpose(expected))


def test_predict_unexposed_trees_compiles_on_first_call(record_calls):
    X, y = make_multiclass_data(3)
    model = ovx.OneVsRestClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, y)
    python_calls = record_calls(DecisionTreeClassifier, "predict_proba")
    model.predict(X[:1])
    assert python_calls == [N_PROBE_ROWS]


def test_available_methods_after_estimator_replacement_are_updated():
    X, y = make_multiclass_data(3)
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    model.predict_proba(X[:1])
    model.estimators_[:] = [LinearSVC().fit(X, y == label) for label in range(3)]
    assert not hasattr(model, "predict_proba")
    assert_scores_close(
        ovx.predict_top_k(model, X, 1)[1][:, 0], model.decision_function(X).max(1)
    )
