"""Target representations and class weights."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from ovx import OneVsRestClassifier, OutputCodeClassifier, to_sklearn
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    INCREMENTAL_META_ESTIMATORS,
    LAYOUTS,
    META_ESTIMATORS,
    X_1D,
    Y_BINARY,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
    to_dense,
)

pl = pytest.importorskip("polars")


def test_fit_int8_indicator_with_129_labels_does_not_overflow():
    model = OneVsRestClassifier(KNeighborsClassifier(1))
    model.fit(np.eye(129), np.eye(129, dtype="int8"))
    assert_array_equal(model.predict(np.eye(129)), np.eye(129))


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize(
    "convert",
    [
        lambda Y: Y.astype(bool),
        lambda Y: Y.astype(float),
        lambda Y: 2 * Y - 1,
        lambda Y: Y.tolist(),
        lambda Y: Y.astype(object),
        lambda Y: sp.csr_array((Y.ravel(), np.indices(Y.shape).reshape(2, -1))),
        LAYOUTS["unsorted CSR"],
    ],
)
@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_fit_indicator_in_any_representation_gives_same_predictions(cls, convert):
    X, Y = make_multilabel_data()
    Y[:, 1] = 0
    expected = cls(LogisticRegression()).fit(X, Y).predict(X)
    assert_array_equal(
        to_dense(cls(LogisticRegression()).fit(X, convert(Y)).predict(X)), expected
    )


@pytest.mark.parametrize(
    "y",
    [
        [[1, 2], [3]] * 3,
        [[1, 2], [2, 1]] * 3,
        [["a", "b"]] * 6,
        [{1}] * 6,
        pl.Series([[1, 2]] * 6),
    ],
)
@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_fit_label_lists_raises_and_suggests_binarizer(cls, y):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        cls(LogisticRegression()).fit(X_1D, y)


@pytest.mark.filterwarnings("ignore:A column-vector y was passed")
@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize(
    "container",
    [list, tuple, pd.Series, pd.Categorical, pl.Series, pa.array, pd.DataFrame],
)
def test_fit_target_in_any_container_gives_same_predictions(cls, container):
    X, y = make_multiclass_data()
    y = np.array(list("vwxyz"))[y]
    model = make_seeded_classifier(cls, LogisticRegression())
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(X, container(y.tolist())).predict(X), expected)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_fit_with_class_weight_equals_sample_weight(cls):
    X, y = make_multiclass_data(3)
    y = np.array(list("abc"))[np.where(np.arange(200) < 80, 0, y)]
    model = make_seeded_classifier(cls, LogisticRegression())
    balanced_weights = sklearn.utils.compute_sample_weight("balanced", y)
    for class_weight, weights in [
        ({"c": 9}, np.where(y == "c", 9, 1)),
        ("balanced", balanced_weights),
    ]:
        expected = model.fit(X, y, sample_weight=weights).decision_function(X)
        weighted_model = (
            sklearn.clone(model).set_params(class_weight=class_weight).fit(X, y)
        )
        assert_allclose(weighted_model.decision_function(X), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"names \['z'\]"):
        model.set_params(class_weight={"z": 2}).fit(X, y)


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_multiclass_class_weight_on_base_estimator_raises(cls):
    X, y = load_iris(return_X_y=True)
    base_estimator = LogisticRegression(class_weight={0: 1, 1: 1, 2: 100})
    for estimator in (base_estimator, make_pipeline(PCA(), base_estimator)):
        with pytest.raises(ValueError, match="`class_weight` to the meta-estimator"):
            cls(estimator).fit(X, y)


def test_binary_class_weight_on_base_estimator_is_applied():
    model = OneVsRestClassifier(LogisticRegression(class_weight={0: 1, 1: 100}))
    model.fit(X_1D, Y_BINARY)
    assert model.predict(X_1D).sum() > 3


def test_output_code_any_seed_assigns_unique_codes():
    y = [0, 0, 1, 1, 2, 2]
    for seed in range(20):
        model = OutputCodeClassifier(DecisionTreeClassifier(), random_state=seed)
        assert_array_equal(model.fit(X_1D, y).predict(X_1D), y)
    with pytest.raises(ValueError, match="too few"):
        model.set_params(code_size=0.5).fit(X_1D, y)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fit_method", ["each", "joint"])
def test_output_code_zero_weight_class_is_never_predicted(seed, fit_method):
    X, y = make_multiclass_data()
    model = OutputCodeClassifier(
        LinearSVC(), class_weight={0: 0}, random_state=seed, fit_method=fit_method
    ).fit(X, y)
    assert_array_equal(model.decision_function(X).argmin(axis=1), 0)
    assert model.score(X[y > 0], y[y > 0]) > 0.5
    with pytest.raises(ValueError, match="weight 0"):
        to_sklearn(model)
