"""`fit_method="each"`, which calls `fit` on one clone per problem."""

import subprocess
import sys
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from ovx._training import clone_fitter
from ovx._utils.constant_model import get_first_nonconstant
from tests.helpers import (
    LAYOUTS,
    META_ESTIMATORS,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_seeded_classifier,
)
from tests.training.helpers import stack_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC(random_state=0)])
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_empty_columns_matches_sklearn(meta_estimator, estimator):
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.random((150, 400)) * (rng.random((150, 400)) < 0.005))
    y = rng.integers(4, size=150)
    models = iter_ovx_and_sklearn(meta_estimator, estimator)
    actual, expected = (model.fit(X, y) for model in models)
    assert_allclose(stack_weights(actual), stack_weights(expected), atol=1e-10)
    binary_model = get_first_nonconstant(actual.estimators_)
    assert binary_model.n_features_in_ == 400
    assert binary_model.get_params() == estimator.get_params()


def test_fit_class_patched_into_sklearn_receives_all_columns():
    def fit(self, X, y):
        assert X.shape[1] == 14
        return LogisticRegression.fit(self, X, y)

    patched_class = type("LogisticRegression", (LogisticRegression,), {"fit": fit})
    X, y = make_multiclass_data()
    with mock.patch.object(linear_model, "LogisticRegression", patched_class):
        OneVsRestClassifier(patched_class()).fit(sp.csr_matrix(np.c_[X, 0 * X]), y)


INTELEX_SCRIPT = """
import pickle
import numpy as np, scipy.sparse as sp, sklearnex
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression as Original
{}
from sklearn.linear_model import LogisticRegression as Patched

assert Patched is not Original
X, y = load_iris(return_X_y=True)
for cls in Original, Patched:
    for data in X, sp.csr_matrix(np.c_[X, 0 * X]):
        for n_jobs in 1, 2:
            model = ovx.OneVsOneClassifier(cls(), n_jobs=n_jobs).fit(data, y)
            assert model.score(data, y) > 0.9
    model = ovx.OneVsRestClassifier(cls(), fit_method="joint").fit(X, y)
    assert type(model.estimator) is cls and type(model.estimators_[0]) is Original
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.95
"""


@pytest.mark.skipif(not find_spec("sklearnex"), reason="needs scikit-learn-intelex")
@pytest.mark.parametrize("order", [1, -1], ids=["import first", "patch first"])
def test_fit_with_intelex_patch_supports_each_and_joint(order):
    statements = "\n".join(["import ovx", "sklearnex.patch_sklearn()"][::order])
    script = INTELEX_SCRIPT.format(statements)
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "name", ["can_mutate_input", "shares_random_state", "needs_support_fix"]
)
def test_fit_many_problems_inspects_estimator_once(name, monkeypatch):
    spy = mock.Mock(wraps=getattr(clone_fitter, name))
    monkeypatch.setattr(clone_fitter, name, spy)
    OneVsOneClassifier(LinearSVC()).fit(*make_multiclass_data(3))
    assert spy.call_count == 1


def convert_to_container(container, X):
    module = pytest.importorskip(container)
    if container == "dask.dataframe":
        return module.from_array(X, chunksize=70, columns=list("abcdefg"))
    return module.DataArray(X) if container == "xarray" else module.asarray(X)


@pytest.mark.parametrize(
    "container", ["dask.array", "dask.dataframe", "xarray", "array_api_strict"]
)
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_any_container_matches_ndarray(meta_estimator, container):
    X, y = make_multiclass_data(3)
    X_converted = convert_to_container(container, X)
    estimator = SGDClassifier(random_state=0)
    actual, expected = (
        make_seeded_classifier(meta_estimator, estimator).fit(X_input, y)
        for X_input in (X_converted, X)
    )
    assert_array_equal(stack_weights(actual), stack_weights(expected))
    assert hasattr(actual, "feature_names_in_") == (container == "dask.dataframe")
    if hasattr(actual, "partial_fit"):
        actual.partial_fit(X_converted, y)
        expected.partial_fit(X, y)
        assert_array_equal(stack_weights(actual), stack_weights(expected))


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_array_api_dispatch_matches_ndarray(meta_estimator, monkeypatch):
    xp = pytest.importorskip("array_api_strict")
    if sklearn.__version__.startswith("1.6."):
        pytest.importorskip("array_api_compat")
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    X, y = make_multiclass_data(3)
    model = make_seeded_classifier(meta_estimator, RidgeClassifier(solver="svd"))
    expected = stack_weights(model.fit(X, y, sample_weight=y + 1.0))
    with config_context(array_api_dispatch=True):
        model.fit(xp.asarray(X), xp.asarray(y), sample_weight=xp.asarray(y + 1.0))
    assert_allclose(stack_weights(model), expected)


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_dask_text_series_predicts_labels(meta_estimator):
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    words = ["red", "green", "blue"] * 9
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    model = make_seeded_classifier(meta_estimator, pipeline)
    model.fit(dd.from_pandas(pd.Series(words), 3), words)
    assert model.predict(words).tolist() == words


class InputMutatingClassifier(GaussianNB):
    def fit(self, X, y):
        super().fit(X, y)
        X[:] = 0
        return self


@pytest.mark.parametrize(
    ("mutating_estimator", "copying_estimator"),
    [
        (RidgeClassifier(copy_X=False), RidgeClassifier()),
        (InputMutatingClassifier(), GaussianNB()),
        (
            make_pipeline(StandardScaler(copy=False), GaussianNB()),
            make_pipeline(StandardScaler(), GaussianNB()),
        ),
    ],
)
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_mutating_estimator_leaves_x_unchanged(
    meta_estimator, mutating_estimator, copying_estimator
):
    X, y = load_iris(return_X_y=True)
    X_original = X.copy()
    actual, expected = (
        make_seeded_classifier(meta_estimator, estimator).fit(X, y).predict(X)
        for estimator in (mutating_estimator, copying_estimator)
    )
    assert_array_equal(actual, expected)
    assert_array_equal(X, X_original)


def test_fit_unsorted_csr_in_parallel_leaves_x_unchanged():
    # The arrays exceed 1 MB, so joblib passes them to workers as memory maps.
    X, y = make_multiclass_data(3, 120, 1500)
    X = LAYOUTS["unsorted CSR"](X)
    indices = X.indices.copy()
    serial_model, parallel_model = (
        OneVsRestClassifier(SVC(), n_jobs=n).fit(X, y) for n in (1, 2)
    )
    assert_array_equal(
        serial_model.decision_function(X), parallel_model.decision_function(X)
    )
    assert_array_equal(X.indices, indices)


class FailingClassifier(SGDClassifier):
    """Raises on a problem with `alpha` positive rows. `shuffle` selects the error."""

    def _raise_if_selected(self, y):
        if y.sum() == self.alpha:
            raise KeyboardInterrupt if self.shuffle else ZeroDivisionError

    def fit(self, X, y):
        self._raise_if_selected(y)
        return super().fit(X, y)

    def partial_fit(self, X, y, classes):
        self._raise_if_selected(y)
        return super().partial_fit(X, y, classes)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize(
    ("meta_estimator", "problem_name"),
    [(OneVsRestClassifier, "label 2"), (OneVsOneClassifier, "pair (0, 2)")],
)
def test_fit_error_leaves_model_unchanged(meta_estimator, problem_name, error, method):
    X, y = make_multiclass_data(3)
    estimator = FailingClassifier(alpha=3, shuffle=error is KeyboardInterrupt)
    model = meta_estimator(estimator).fit(X, y)
    expected = model.decision_function(X)
    rows = np.r_[np.flatnonzero(y < 2), np.flatnonzero(y == 2)[:3]]
    with pytest.raises(error) as excinfo:
        getattr(model, method)(X[rows] + 1, y[rows])
    assert error is KeyboardInterrupt or problem_name in excinfo.value.__notes__[0]
    assert_array_equal(model.decision_function(X), expected)
