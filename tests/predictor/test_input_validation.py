"""Tests of the validation of DataFrames, memory maps and invalid input."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import (
    META_ESTIMATORS,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    skip_unless_sklearn_supports_polars,
)

pl = pytest.importorskip("polars")
BASE_ESTIMATORS = [LogisticRegression(), SVC(), DecisionTreeClassifier(random_state=0)]


@pytest.mark.filterwarnings("ignore:invalid value encountered in reduce")
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), DecisionTreeClassifier(random_state=0)]
)
def test_predict_invalid_input_raises_like_sklearn(meta_estimator, estimator):
    X, y = make_multiclass_data()
    with pytest.raises(NotFittedError):
        next(iter_ovx_and_sklearn(meta_estimator, estimator)).predict(X)
    models = [
        model.fit(X, y) for model in iter_ovx_and_sklearn(meta_estimator, estimator)
    ]
    for X_invalid in (
        X[:, 1:],
        X[:0],
        X[0],
        X * np.inf,
        X[:, :, None],
        X + 1j,
        [["a"] * 7],
    ):
        for model in models:
            with pytest.raises(ValueError):
                model.predict(X_invalid)


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_predict_dataframe_is_validated_like_sklearn(
    meta_estimator, frame_class, monkeypatch
):
    if frame_class is pl.DataFrame:
        skip_unless_sklearn_supports_polars()
    monkeypatch.setattr("ovx._inputs.numeric.MAX_CONVERTED_VALUES", 1)
    X, y = make_multiclass_data(n_rows=300)
    columns = {"a": X[:, 0], "b": X[:, 1] > 0, "c": X[:, 2].astype(int), "d": X[:, 3]}
    frame = frame_class(columns)
    labels = pd.Series(np.array(list("vwxyz"))[y])
    model, reference = (
        classifier.fit(frame, labels)
        for classifier in iter_ovx_and_sklearn(meta_estimator, LogisticRegression())
    )
    assert list(model.feature_names_in_) == list("abcd")
    assert_same_predictions(model, reference, frame)
    assert_same_predictions(ovx.from_sklearn(reference), reference, frame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X[:, :4])
    values_with_null = [*columns["c"][:-1].tolist(), None]
    if frame_class is pd.DataFrame:
        values_with_null = pd.array(values_with_null)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame_class(columns | {"c": values_with_null}))


def test_predict_memory_map_and_list_match_array(tmp_path):
    X, y = make_multiclass_data()
    np.save(tmp_path / "X.npy", X)
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    assert_array_equal(
        model.predict(np.load(tmp_path / "X.npy", "r")), model.predict(X)
    )
    assert_array_equal(model.predict(X.tolist()), model.predict(X))


def copy_with_corruption(X, attribute, index, value):
    X = X.copy()
    getattr(X, attribute)[index] = value
    return X


@pytest.mark.parametrize("estimator", BASE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("container", [sp.csr_matrix, sp.csc_array])
@pytest.mark.parametrize(
    "corruption",
    [
        ("indices", 5, 10**6),
        ("indices", -1, -1),
        ("indptr", 3, 0),
        ("indptr", 3, 10**8),
        ("indptr", -1, 10**8),
        ("indptr", 0, -5),
    ],
)
def test_input_validation_of_malformed_sparse_matrix_raises(
    estimator, container, corruption
):
    X, y = make_multiclass_data(3, 30)
    X = container(X)
    model, X_invalid = (
        ovx.OneVsOneClassifier(estimator).fit(X, y),
        copy_with_corruption(X, *corruption),
    )
    binarizer = ovx.MultiLabelBinarizer(classes=range(7)).fit([])
    for call in (model.predict, lambda X: model.fit(X, y), binarizer.inverse_transform):
        with pytest.raises(ValueError):
            call(X_invalid)
