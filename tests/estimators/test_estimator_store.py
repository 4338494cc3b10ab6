"""The binary models are private until `estimators_` exposes them as Python objects."""

import copy
import gc
import hashlib
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

import ovx
from tests.estimators.helpers import is_exposed
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    META_ESTIMATORS,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)

X, y = make_multiclass_data(3, 60)
Y = make_multilabel_data(4, 60)[1]
BASE_ESTIMATORS = [RidgeClassifier(), SVC(), GaussianNB()]


def predict_on_dask_array(model):
    dask_array = pytest.importorskip("dask.array").from_array(X, chunks=25)
    model.predict(dask_array).compute(scheduler="sync")


def export_to_sklearn(model):
    with suppress(ValueError):  # Some voting rules cannot be exported.
        ovx.to_sklearn(model)


INSPECTIONS = {
    "predict": lambda model: (model.predict(X), ovx.predict_top_k(model, X, 1)),
    "score": lambda model: model.score(X, y),
    "dir": dir,
    "repr": repr,
    "html_repr": estimator_html_repr,
    "pipeline_html_repr": lambda model: estimator_html_repr(make_pipeline(model)),
    "coef_": lambda model: [getattr(model, n, 0) for n in ("coef_", "intercept_")],
    "check_is_fitted": check_is_fitted,
    "describe": ovx.describe,
    "from_sklearn": ovx.from_sklearn,
    "to_sklearn": export_to_sklearn,
    "compile": ovx.compile,
    "pickle": pickle.dumps,
    "copy": copy.copy,
    "deepcopy": lambda model: copy.deepcopy(model).estimators_,
    "clone": clone,
    "dask": predict_on_dask_array,
}


@pytest.mark.parametrize("inspection", INSPECTIONS)
@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_inspection_does_not_expose_estimators(cls, inspection):
    for base_estimator in BASE_ESTIMATORS:
        model = make_seeded_classifier(cls, base_estimator).fit(X, y)
        INSPECTIONS[inspection](model)
        assert not is_exposed(model)
        assert "estimators_" in dir(model)
        assert model.estimators_ is model.estimators_
        assert is_exposed(model)


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_copy_of_exposed_model_is_unexposed(cls, base_estimator):
    model, reference = (m.fit(X, y) for m in iter_ovx_and_sklearn(cls, base_estimator))
    loaded_model, loaded_estimators = pickle.loads(
        pickle.dumps((model, model.estimators_))
    )
    for model_copy, source_estimators in [
        (ovx.from_sklearn(reference), reference.estimators_),
        (copy.deepcopy(model), model.estimators_),
        (loaded_model, loaded_estimators),
    ]:
        assert not is_exposed(model_copy)
        assert not {*map(id, model_copy.estimators_)} & {*map(id, source_estimators)}
    assert not is_exposed(model.fit(X, y))


@pytest.mark.parametrize("should_predict_first", [False, True])
@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize(
    "base_estimator",
    [LogisticRegression(), RidgeClassifier(), SGDClassifier(random_state=0)],
    ids=repr,
)
def test_exposed_estimators_after_inspection_match_sklearn(
    base_estimator, cls, should_predict_first
):
    model, reference = (m.fit(X, y) for m in iter_ovx_and_sklearn(cls, base_estimator))
    if should_predict_first:
        model.predict(X)
    assert type(model.estimators_) is type(reference.estimators_)
    pairs = zip(model.estimators_, reference.estimators_, strict=True)
    pairs = [pair for pair in pairs if hasattr(pair[0], "coef_")]
    initial_states = [dict(vars(actual)) for actual, _ in pairs]
    for inspection in (*INSPECTIONS.keys() - {"dask"}, "predict"):
        INSPECTIONS[inspection](model)
    for (actual, expected), state in zip(pairs, initial_states, strict=True):
        assert vars(actual).keys() == state.keys() == vars(expected).keys()
        for name, value in state.items():
            assert vars(actual)[name] is value
            assert type(value) is type(vars(expected)[name])
        for name in ("coef_", "intercept_"):
            array = np.asarray(getattr(actual, name))
            expected_array = np.asarray(getattr(expected, name))
            assert array.shape == expected_array.shape
            assert array.dtype == expected_array.dtype
            assert_allclose(array, expected_array)
        assert_array_equal(actual.n_iter_, expected.n_iter_)
        hashlib.sha256(actual.coef_)  # sha256 requires a contiguous buffer
        actual.coef_.ravel()[:] = 0
        assert not actual.coef_.any()
    first_estimator, second_estimator = (actual for actual, _ in pairs[:2])
    assert not np.shares_memory(first_estimator.classes_, second_estimator.classes_)


def count_instances(cls):
    gc.collect()
    return sum(type(instance) is cls for instance in gc.get_objects())


@pytest.mark.parametrize("fit_method", ["each", "joint"])
def test_linear_fit_stores_no_object_per_label(fit_method):
    X, Y = make_multilabel_data(30, 60)
    initial_count = count_instances(RidgeClassifier)
    model = ovx.OneVsRestClassifier(RidgeClassifier(), fit_method=fit_method).fit(X, Y)
    model.predict(X)
    # Only the base estimator and one template remain.
    assert count_instances(RidgeClassifier) - initial_count <= 2
    assert len(model.estimators_) == 30


@pytest.mark.parametrize(
    ("base_estimator", "fit_method"),
    [(SGDClassifier(max_iter=1, tol=None), "each"), (RidgeClassifier(), "joint")],
)
def test_linear_fit_and_predict_allocate_weights_once(base_estimator, fit_method):
    n_labels, n_features = 128, 30_000
    rng = np.random.default_rng(0)
    indices = np.arange(40).repeat(5), rng.integers(n_features, size=200)
    X = sp.csr_matrix((np.ones(200), indices), (40, n_features))
    Y = rng.permuted(np.indices((40, n_labels))[0] % 2, axis=0)
    model = ovx.OneVsRestClassifier(base_estimator, fit_method=fit_method, n_jobs=1)
    tracemalloc.start()
    try:
        model.fit(X, Y).predict(X)
        ovx.compile(model).predict(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 1 < peak_bytes / (n_labels * n_features * 8) < 1.25


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
def test_shallow_copy_has_same_estimators_and_separate_parameters(base_estimator):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, Y)
    shallow_copy, expected = copy.copy(model), model.predict(X[:9])
    shallow_copy.threshold = np.inf
    assert not shallow_copy.predict(X[:9]).any()
    assert_array_equal(model.predict(X[:9]), expected)
    shallow_copy.estimators_.reverse()
    assert_array_equal(model.predict(X[:9]), expected[:, ::-1])


@pytest.mark.parametrize("use_search", [False, True])
@pytest.mark.parametrize(
    "step", [StandardScaler(), PCA(3), FactorAnalysis(3)], ids=repr
)
def test_frozen_step_mutation_affects_model_but_not_predictor(step, use_search):
    step = clone(step).fit(X)
    base_estimator = make_pipeline(FrozenEstimator(step), RidgeClassifier())
    base_estimator = (
        GridSearchCV(base_estimator, {}, cv=2) if use_search else base_estimator
    )
    model, reference = (
        m.fit(X, y)
        for m in iter_ovx_and_sklearn(ovx.OneVsRestClassifier, base_estimator)
    )
    predictor, initial_scores = ovx.compile(model), model.decision_function(X[:5])
    step.mean_ += 3
    assert_same_predictions(model, reference, X[:5])
    assert not np.allclose(model.decision_function(X[:5]), initial_scores)
    assert_array_equal(predictor.decision_function(X[:5]), initial_scores)


@pytest.mark.parametrize("base_estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("should_expose", [False, True])
def test_add_label_preserves_exposure_state(base_estimator, should_expose):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, Y[:, :3])
    shallow_copy, initial_predictions = copy.copy(model), model.predict(X[:9])
    exposed_estimators = model.estimators_ if should_expose else None
    model.add_label(X, Y[:, 3])
    assert is_exposed(model) == should_expose
    reference = ovx.OneVsRestClassifier(base_estimator).fit(X, Y)
    assert_same_predictions(model, reference, X[:9])
    assert_array_equal(shallow_copy.predict(X[:9]), initial_predictions)
    (exposed_estimators or shallow_copy.estimators_)[0].fit(X, 1 - Y[:, 0])
    if should_expose:
        reference.estimators_[0].fit(X, 1 - Y[:, 0])
    assert_same_predictions(model, reference, X[:9])
    assert_array_equal(model.estimators_[0].predict(X), reference.predict(X)[:, 0])


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_from_packed_or_mutated_estimators_matches_sklearn(cls, average):
    base_estimator = SGDClassifier(average=average, random_state=0)
    actual, expected = (
        model.fit(X, y) for model in iter_ovx_and_sklearn(cls, base_estimator)
    )
    for should_mutate in (False, False, True):
        assert not is_exposed(actual)
        for model in (actual, expected):
            if should_mutate:
                model.estimators_[1].coef_ *= -1
            model.partial_fit(X[:30], y[:30], classes=range(3))
        assert_same_predictions(actual, expected, X[:9])


def test_partial_fit_copies_all_exposed_estimators():
    model = ovx.OneVsOneClassifier(SGDClassifier(random_state=0))
    exposed_estimators = model.partial_fit(X, y, classes=range(3)).estimators_
    model.partial_fit(X[y == 0], y[y == 0])  # The pair (1, 2) gets no rows.
    assert not is_exposed(model)
    assert not {*map(id, model.estimators_)} & {*map(id, exposed_estimators)}
