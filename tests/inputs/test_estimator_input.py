"""Tests of input containers and feature name checks in the meta-estimators."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import ovx
from tests.helpers import META_ESTIMATORS, make_multiclass_data

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
xarray = pytest.importorskip("xarray")
X, y = make_multiclass_data()
FRAME = pd.DataFrame(X, columns=list("abcdefg"))


@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), GaussianNB()], ids=repr
)
def test_predict_xarray_dask_or_array_api_input_matches_ndarray(cls, base_estimator):
    array_api = pytest.importorskip("array_api_strict")
    for rows, containers in [
        (X, [xarray.DataArray(X), xarray.DataArray(X).chunk(50), array_api.asarray(X)]),
        (FRAME, [dd.from_pandas(FRAME, 3)]),
    ]:
        model = cls(base_estimator).fit(rows, y)
        for container in containers:
            assert_array_equal(
                model.predict(container), model.predict(rows), strict=True
            )
            assert_array_equal(
                ovx.predict_top_k(model, container, 2),
                ovx.predict_top_k(model, rows, 2),
            )


def test_predict_dask_series_of_documents_returns_labels():
    documents = pd.Series([f"word{label} and more" for label in y])
    base_estimator = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = ovx.OneVsRestClassifier(base_estimator).fit(documents, y)
    assert_array_equal(model.predict(dd.from_pandas(documents, 3)), y)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predict_dask_array_infers_output_type_without_all_zero_row(method):
    codes = y[:, None] + 1
    base_estimator = make_pipeline(OneHotEncoder(), LogisticRegression())
    predict = getattr(ovx.OneVsRestClassifier(base_estimator).fit(codes, y), method)
    lazy_result = predict(da.from_array(codes, chunks=((90, 0, 110), 1)))
    assert (lazy_result.shape, lazy_result.dtype) == (
        predict(codes).shape,
        predict(codes).dtype,
    )
    assert_array_equal(lazy_result.compute(), predict(codes))


@pytest.mark.parametrize("cls", META_ESTIMATORS)
@pytest.mark.parametrize(
    "steps",
    [
        ["passthrough", LogisticRegression()],
        [None, StandardScaler(), LogisticRegression()],
        [make_pipeline("passthrough", SVC())],
        ["passthrough", GaussianNB()],
    ],
    ids=repr,
)
def test_predict_pipeline_with_reordered_columns_raises(cls, steps):
    model = cls(make_pipeline(*steps)).fit(FRAME, y)
    assert list(model.feature_names_in_) == list(FRAME)
    assert model.score(FRAME, y) > 0.4
    with pytest.raises(ValueError, match="feature names"):
        model.predict(FRAME[FRAME.columns[::-1]])


def test_predict_column_transformer_accepts_any_column_order():
    column_selector = make_column_transformer((StandardScaler(), ["a", "c"]))
    model = ovx.OneVsRestClassifier(make_pipeline(column_selector, SVC())).fit(FRAME, y)
    assert_array_equal(model.predict(FRAME[list("cga")]), model.predict(FRAME))
