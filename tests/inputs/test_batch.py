"""Tests of batches from large DataFrames, whose columns are read without a copy."""

import copy
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx._inputs.dataframe import ColumnarSlice
from ovx._inputs.numeric import create_numeric_batch
from tests.internals import get_response_methods

pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature")

rng = np.random.default_rng(0)
X, y = rng.integers(100, size=(301, 43)).astype(float), np.arange(301) % 3
DTYPES = "f8 f4 i8 u1 i2".split()
COLUMNS = {f"Column_{j}": X[:, j].astype(DTYPES[j % 5]) for j in range(43)}
ZERO_COPY_FRAMES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "strided": lambda: pd.DataFrame(COLUMNS).loc[np.arange(301).repeat(2)].iloc[::2],
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "Arrow": lambda: pa.table(COLUMNS),
}
COPIED_FRAMES = {
    "categorical": lambda: pd.DataFrame(COLUMNS).astype({"Column_2": "category"}),
    "objects": lambda: pd.DataFrame(COLUMNS).astype({"Column_2": object}),
    "polars in chunks": lambda: pl.concat(pl.DataFrame(COLUMNS).iter_slices(200)),
    "Arrow in chunks": lambda: pa.Table.from_batches(pa.table(COLUMNS).to_batches(200)),
}


@pytest.fixture(autouse=True)
def low_conversion_limit(monkeypatch):
    monkeypatch.setattr("ovx._inputs.numeric.MAX_CONVERTED_VALUES", 100)


@cache
def get_fitted_model(estimator):
    return ovx.OneVsRestClassifier(estimator).fit(X[::2], y[::2])


@pytest.mark.parametrize("frame_type", ZERO_COPY_FRAMES | COPIED_FRAMES)
@pytest.mark.parametrize(
    "estimator",
    [RidgeClassifier(), SVC(), DecisionTreeClassifier(random_state=0)],
    ids=repr,
)
def test_batch_large_frame_matches_array(
    instruction_set, force_threads, frame_type, estimator
):
    force_threads(3)
    predictor = ovx.compile(copy.deepcopy(get_fitted_model(estimator)))
    frame = (ZERO_COPY_FRAMES | COPIED_FRAMES)[frame_type]()
    method = getattr(predictor, get_response_methods(predictor)[-1])
    assert_array_equal(method(frame), method(X))
    chunk = create_numeric_batch(frame).numeric.fetch_chunk(5, 9)
    assert isinstance(chunk, ColumnarSlice) == (frame_type in ZERO_COPY_FRAMES)
    assert_array_equal(chunk, X[5:9])


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()], ids=str)
@pytest.mark.parametrize(
    "make_input",
    [
        *(
            pytest.param(partial(pd.DataFrame(COLUMNS).astype, dtype), id=dtype)
            for dtype in ["Float32", "Int8", "float[pyarrow]", "int8", "float32"]
        ),
        lambda: pd.DataFrame(COLUMNS).astype("i1").astype({"Column_2": "i2"}),
        lambda: pl.DataFrame(COLUMNS).cast(pl.Int8),
        lambda: pl.concat(pl.DataFrame(COLUMNS).cast(pl.Int16).iter_slices(200)),
        lambda: X.astype(">i2"),
    ],
)
def test_batch_output_dtype_matches_sklearn(make_input, scaler):
    estimator = make_pipeline(scaler, RidgeClassifier())
    model = ovx.OneVsRestClassifier(estimator).fit(np.float32(X), y)
    actual = ovx.compile(model).decision_function(make_input())
    expected = model.estimators_[0].decision_function(make_input())
    assert actual.dtype == expected.dtype


def test_batch_single_block_frame_shares_memory():
    frame = pd.DataFrame(X)
    assert np.shares_memory(
        create_numeric_batch(frame).numeric.matrix, frame.to_numpy()
    )


def test_batch_integer_frame_for_lightgbm_matches_array():
    estimator = pytest.importorskip("lightgbm").LGBMClassifier(
        n_estimators=3, n_jobs=1, verbose=-1
    )
    model = ovx.compile(ovx.OneVsRestClassifier(estimator).fit(X, y))
    frame = pl.DataFrame(COLUMNS).cast(pl.Int64)
    assert_array_equal(model.predict_proba(frame), model.predict_proba(X))


@pytest.mark.parametrize("frame_type", ["pandas", "nullable", "pandas on Arrow"])
def test_batch_frame_with_missing_value_raises(frame_type):
    frame = ZERO_COPY_FRAMES[frame_type]()
    frame.iloc[299, 40] = None
    with pytest.raises(ValueError, match="NaN"):
        ovx.OneVsRestClassifier(RidgeClassifier()).fit(X, y).predict(frame)
