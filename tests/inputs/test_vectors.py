"""Tests of embedding input: float16 arrays, and columns of vectors."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import DENSE_LAYOUTS, assert_same_predictions, make_multiclass_data
from tests.reference.models import make_linear_model

pl = pytest.importorskip("polars")
X, y = make_multiclass_data(n_features=19)
X = X.astype(np.float32)
MODEL = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float16_all_finite_values_convert_exactly(instruction_set, layout, dtype):
    all_values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    matrix = np.resize(all_values[np.isfinite(all_values)], (3400, 19))
    model = ovx.compile(
        make_linear_model("labels", np.eye(19, dtype=dtype), np.zeros(19, dtype))
    )
    scores = model.decision_function(DENSE_LAYOUTS[layout](matrix))
    assert_array_equal(scores, matrix.astype(dtype))
    assert scores.dtype == dtype


@pytest.mark.parametrize("column", [0, 18])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_float16_non_finite_value_raises(instruction_set, column, value, message):
    matrix = X.astype(np.float16)
    matrix[5, column] = value
    with pytest.raises(ValueError, match=message):
        MODEL.predict(matrix)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        DecisionTreeClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_float16_other_model_types_match_float32(estimator):
    predictor = ovx.compile(ovx.OneVsRestClassifier(estimator).fit(X, y))
    for matrix in (X, X[:1], X[1:2]):
        X_float16 = matrix.astype(np.float16)
        actual = ovx.predict_top_k(predictor, X_float16, 2)
        np.testing.assert_equal(
            actual, ovx.predict_top_k(predictor, X_float16.astype("f4"), 2)
        )


def to_fixed_size_list(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


COLUMN_FACTORIES = {
    "fixed-size list": to_fixed_size_list,
    "slice": lambda matrix: to_fixed_size_list(np.r_[matrix[:3], matrix])[3:],
    "chunks": lambda matrix: pa.chunked_array(
        map(to_fixed_size_list, np.split(matrix, [0, 7, 8, 150]))
    ),
    "list": lambda matrix: pa.array(list(matrix)),
    "polars array": pl.Series,
    "polars list": lambda matrix: pl.Series(matrix).arr.to_list(),
    "pandas": lambda matrix: pd.Series(
        pd.arrays.ArrowExtensionArray(to_fixed_size_list(matrix))
    ),
}


@pytest.mark.parametrize("column_type", COLUMN_FACTORIES)
@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_vector_column_fit_and_predict_match_matrix(
    force_threads, column_type, estimator
):
    force_threads(3)
    column = COLUMN_FACTORIES[column_type](X)
    reference = ovx.OneVsRestClassifier(estimator).fit(X, y)
    model = ovx.OneVsRestClassifier(estimator).fit(column, y)
    assert_same_predictions(model, reference, X)
    assert_array_equal(model.predict_proba(column), reference.predict_proba(X))


@pytest.mark.parametrize("dtype", ["f2", "i1"])
def test_vector_column_small_dtype_matches_matrix(dtype):
    matrix = X.astype(dtype)
    assert_array_equal(
        MODEL.predict_proba(COLUMN_FACTORIES["chunks"](matrix)),
        MODEL.predict_proba(matrix),
    )


def test_vector_column_custom_transformer_receives_unconverted_column():
    transformer = FunctionTransformer(lambda column: column.to_numpy())
    model = ovx.OneVsRestClassifier(make_pipeline(transformer, LogisticRegression()))
    assert_array_equal(
        model.fit(pl.Series(X), y).predict(pl.Series(X)), MODEL.predict(X)
    )


@pytest.mark.parametrize(
    ("second_row", "message"),
    [
        (None, "Row 1 of X has no vector"),
        ([1.0] * 18, "row 0 has 19 numbers, and row 1 has 18"),
        ([None] + [1.0] * 18, "NaN"),
    ],
)
def test_vector_column_null_or_ragged_row_raises(second_row, message):
    for column in (
        pa.array([[1.0] * 19, second_row]),
        pl.Series([[1.0] * 19, second_row]),
    ):
        with pytest.raises(ValueError, match=message):
            MODEL.predict(column)


def test_vector_column_wrong_length_raises():
    with pytest.raises(ValueError, match="18 features"):
        MODEL.predict(COLUMN_FACTORIES["chunks"](X[:, :18].copy()))
