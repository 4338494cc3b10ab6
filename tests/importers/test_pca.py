"""Tests of the importer of `PCA`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx._ir.operators.model import ModelOperator
from tests.helpers import (
    FLOAT_DTYPES,
    META_ESTIMATORS,
    ReferenceOutputs,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
)
from tests.internals import get_graph

X, y = make_multiclass_data(4, 300, 12)
X = X.astype(np.float32).astype(float)
SUFFIXES = {
    "linear": ([LogisticRegression()], "linear"),
    "scaled": ([StandardScaler(), LogisticRegression()], "linear"),
    "normalized": ([Normalizer(), LogisticRegression()], "linear"),
    "second_pca": ([PCA(3), LogisticRegression()], "linear"),
    "kernel": ([SVC()], "kernel"),
}


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pca_before_model_matches_sklearn(instruction_set, suffix, whiten):
    steps, path = SUFFIXES[suffix]
    model = make_pipeline(PCA(5, whiten=whiten), *steps).fit(X + 3, y)
    inputs = X + 3, X.astype(np.float32), X.astype(np.int8), sp.csr_matrix(X.clip(0))
    ReferenceOutputs(model, *inputs).assert_compiles(path)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("suffix", ["linear", "scaled", "kernel"])
def test_pca_after_scaler_matches_sklearn_within_float32_tolerance(suffix, dtype):
    steps, path = SUFFIXES[suffix]
    model = make_pipeline(StandardScaler(), PCA(5), *steps).fit(X.astype(np.float32), y)
    ReferenceOutputs(model, X.astype(dtype)).assert_compiles(path, tolerance=1e-4)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_pca_in_meta_estimator_matches_sklearn(cls):
    base_estimator = make_pipeline(PCA(5), LogisticRegression())
    actual, expected = (m.fit(X, y) for m in iter_ovx_and_sklearn(cls, base_estimator))
    assert_same_predictions(actual, expected, X)
    assert ovx.describe(actual).python_steps == []


def test_pca_shared_by_all_binary_models_is_computed_once():
    model = ovx.OneVsRestClassifier(make_pipeline(PCA(5), LogisticRegression()))
    operators = get_graph(model.fit(X, y)).find_operators(ModelOperator)
    assert [operator.n_outputs for operator in operators] == [5, 4]


@pytest.mark.parametrize(
    "final", [DecisionTreeClassifier(), BernoulliNB(), GaussianNB()], ids=repr
)
def test_pca_before_threshold_or_python_model_runs_in_python(final):
    model = make_pipeline(PCA(5), final).fit(X, y % 2)
    predictor = ovx.compile(model)
    assert ovx.describe(predictor).python_steps[0] == "PCA"
    assert_same_predictions(predictor, model, X)


def test_pca_with_invalid_input_raises():
    frame = pd.DataFrame(X).add_prefix("x")
    predictor = ovx.compile(make_pipeline(PCA(5), SVC()).fit(frame, y))
    with pytest.raises(ValueError, match="feature names should match"):
        predictor.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="NaN"):
        predictor.predict(frame.mask(frame > 4))


def test_pca_modified_after_compile_does_not_change_predictor():
    model = make_pipeline(PCA(5, whiten=True), SVC()).fit(X, y)
    predictor, expected = ovx.compile(model), ReferenceOutputs(model, X)
    for name in "components_", "mean_", "explained_variance_":
        getattr(model[0], name)[:] = 1
    expected.assert_matches(predictor)


@pytest.mark.parametrize(
    "steps", [[PCA(whiten=True)], [PCA(), StandardScaler()]], ids=repr
)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_pca_with_rescaled_null_component_matches_sklearn(steps, dtype):
    X_one_hot = np.c_[X, np.eye(5)[np.arange(len(X)) % 5]].astype(dtype)
    model = make_pipeline(*steps, LogisticRegression()).fit(X_one_hot, y)
    actual = ovx.compile(model).predict_proba(X_one_hot)
    np.testing.assert_allclose(actual, model.predict_proba(X_one_hot), atol=1e-5)


def test_pca_in_float32_with_large_mean_matches_sklearn():
    X_shifted = (X + 1e5).astype(np.float32)
    pca = PCA(5, svd_solver="full")
    model = make_pipeline(pca, LogisticRegression()).fit(X_shifted, y)
    actual = ovx.compile(model).predict_proba(X_shifted)
    np.testing.assert_allclose(actual, model.predict_proba(X_shifted), atol=1e-5)


def test_pca_in_float32_with_float16_input_returns_float32():
    model = make_pipeline(PCA(5), LogisticRegression()).fit(X.astype(np.float32), y)
    actual = ovx.compile(model).predict_proba(X.astype(np.float16))
    expected = model.predict_proba(X.astype(np.float16))
    assert actual.dtype == model.predict_proba(X.astype(np.float32)).dtype
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_pca_in_nested_pipeline_is_compiled():
    preprocessing = make_pipeline(StandardScaler(), PCA(5))
    model = make_pipeline(preprocessing, LogisticRegression()).fit(X, y)
    ReferenceOutputs(model, X).assert_compiles("linear")


def test_pca_after_many_scalers_matches_sklearn():
    scalers = [Normalizer() for _ in range(600)]
    model = make_pipeline(*scalers, PCA(5), LogisticRegression()).fit(X, y)
    assert_same_predictions(ovx.compile(model), model, X)
