"""Tests of the importer of `MLPClassifier`."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ovx
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONSTANT_LABELS,
    ReferenceOutputs,
    assert_same_predictions,
    compute_reference_votes,
    iter_ovx_and_sklearn,
    make_multiclass_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_multiclass_data(4, 200, 9)
Y = np.c_[y % 2, y > 1, X[:, 0] > 0].astype(int)
TARGETS = {
    "binary": np.array(["no", "yes"])[y % 2],
    "multiclass": y + 5,
    "multilabel": Y,
}


def make_mlp(layers=(20, 7), activation="relu"):
    return MLPClassifier(
        layers, activation, learning_rate_init=0.03, max_iter=8, random_state=0
    )


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("target", TARGETS)
def test_mlp_compiled_matches_sklearn(instruction_set, target, activation, dtype):
    model = make_mlp(activation=activation).fit(X.astype(dtype), TARGETS[target])
    inputs = X, X.astype(np.float32), sp.csr_matrix(X.clip(0)), X.astype(np.int8)
    ReferenceOutputs(model, *inputs).assert_compiles("linear")


@pytest.mark.parametrize("layers", [(), (1,), (70, 130, 3)], ids=str)
def test_mlp_of_any_depth_after_transformers_matches_sklearn(layers):
    model = make_pipeline(StandardScaler(), PCA(6), make_mlp(layers, "tanh")).fit(X, y)
    ReferenceOutputs(model, X).assert_compiles("linear")


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (MultiOutputClassifier(make_mlp()), Y),
        (MultiOutputClassifier(make_mlp()), np.c_[y, y % 2]),
        (CalibratedClassifierCV(make_mlp(), cv=2), y),
    ],
    ids=["binary_outputs", "outputs", "calibrated"],
)
def test_mlp_inside_sklearn_classifier_matches_sklearn(model, target):
    ReferenceOutputs(model.fit(X, target), X).assert_compiles("linear")


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS, "ignore:Label .* is present in all")
@pytest.mark.parametrize(
    "target", [y, np.c_[Y, y < 0, y >= 0].astype(int)], ids=["y", "Y"]
)
def test_mlp_in_one_vs_rest_matches_sklearn(target):
    models = iter_ovx_and_sklearn(ovx.OneVsRestClassifier, make_mlp())
    actual, expected = (model.fit(X, target) for model in models)
    assert_same_predictions(actual, expected, X)
    assert ovx.describe(actual).python_steps == []


def test_mlp_in_one_vs_one_matches_reference_votes():
    model = ovx.OneVsOneClassifier(make_mlp()).fit(X, y)
    assert ovx.describe(model).path == "linear"
    actual = model.decision_function(X)
    np.testing.assert_allclose(actual, compute_reference_votes(model, X), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "target"),
    [(make_mlp(), np.zeros(len(X), int)), (ClassifierChain(make_mlp()), Y)],
    ids=["one_class", "chain"],
)
def test_mlp_unsupported_case_runs_in_python(model, target):
    predictor = ovx.compile(model.fit(X, target))
    assert ovx.describe(predictor).python_steps == [type(model).__name__]
    assert_same_predictions(predictor, model, X)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_mlp_with_nonfinite_input_raises(value):
    predictor, rows = ovx.compile(make_mlp().fit(X, y)), X.copy()
    rows[150, 3] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        predictor.predict(rows)


def test_mlp_with_too_many_layers_runs_in_python():
    mlp = MLPClassifier((2,) * 300, "tanh", max_iter=1, random_state=0)
    actual, expected = (
        model.fit(X, y % 2)
        for model in iter_ovx_and_sklearn(ovx.OneVsRestClassifier, mlp)
    )
    assert ovx.describe(actual).reason == "301 MLP layers exceed the limit of 16"
    assert_same_predictions(actual, expected, X)


@pytest.mark.parametrize(
    ("cls", "path"),
    [(ovx.OneVsOneClassifier, "generic"), (ovx.OneVsRestClassifier, "linear")],
)
def test_mlp_with_many_hidden_units_runs_in_python_only_in_one_vs_one(cls, path):
    model = cls(MLPClassifier(2100, max_iter=1, random_state=0))
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    assert ovx.describe(model).path == ovx.describe(ovx.compile(pipeline)).path == path


def test_mlp_with_wide_sparse_input_is_compiled():
    X_wide = sp.csr_matrix(X)
    X_wide.resize(len(X), 2**20)
    model = MLPClassifier((2, 2), max_iter=1, random_state=0).fit(X_wide, y)
    assert ovx.describe(ovx.compile(model)).python_steps == []
