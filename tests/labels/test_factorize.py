"""Reading labels from each supported container."""

from functools import cache
from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.naive_bayes import GaussianNB

from ovx import LabelBinarizer, MultiLabelBinarizer, OneVsRestClassifier
from tests.labels.containers import (
    LABEL_SET_CONTAINERS,
    STRING_CONTAINERS,
    ArrowStream,
    import_or_skip,
)
from tests.reference import labels as reference

pl = pytest.importorskip("polars")


@cache
def make_label_sets(label_type, max_labels, n_rows=300):
    """Return random label rows with their reference classes and column indices."""
    rng = np.random.default_rng(max_labels)
    labels = rng.integers(-(2**40), 2**40, 300).tolist()
    if label_type is str:
        labels = [("é€x" * 9)[: value % 25] + str(value % 999) for value in labels]
    sizes = rng.integers(max_labels + 1, size=n_rows)
    rows = [[labels[i] for i in rng.integers(300, size=size)] for size in sizes]
    return rows, *reference.binarize(rows)


@pytest.mark.parametrize("container", LABEL_SET_CONTAINERS)
@pytest.mark.parametrize("label_type", [int, str])
@pytest.mark.parametrize("max_labels", [3, 12, 90])
def test_factorize_label_sets_any_container_matches_reference(
    container, label_type, max_labels, force_threads, monkeypatch
):
    force_threads(3)
    monkeypatch.setattr("ovx._labels.arrow._MIN_ROWS_PER_THREAD", 50)
    rows, classes, columns = make_label_sets(label_type, max_labels)
    convert = LABEL_SET_CONTAINERS[container]
    binarizer = MultiLabelBinarizer(sparse_output=True)
    Y = binarizer.fit_transform(convert(rows))
    assert binarizer.classes_.tolist() == classes
    assert binarizer.classes_.dtype == (np.int64 if label_type is int else object)
    assert [row.tolist() for row in np.split(Y.indices, Y.indptr[1:-1])] == columns
    binarizer.set_params(sparse_output=False)
    assert_array_equal(binarizer.transform(convert(rows)), Y.toarray())
    expected = reference.unbinarize(columns, classes)
    for indicator in (Y, Y.toarray(), Y.tocoo()):
        assert binarizer.inverse_transform(indicator) == expected


@pytest.mark.parametrize("method", ["__hash__", "__eq__"])
@pytest.mark.parametrize("side_effect", ["clear row", "clear rows", "raise"])
def test_factorize_label_method_with_side_effect_raises(method, side_effect):
    def apply_side_effect(*_):
        if side_effect == "raise":
            raise RuntimeError(f"{method} failed")
        (row if side_effect == "clear row" else rows).clear()
        return 1

    Label = type("Label", (), {"__hash__": lambda _: 1, method: apply_side_effect})
    row = [Label() for _ in range(50)]
    rows = [row, *([Label()] for _ in range(50))]
    with pytest.raises(RuntimeError):
        MultiLabelBinarizer().fit(rows)


def test_factorize_missing_rows_and_labels_are_skipped():
    rows = [["a", None], None, np.nan, pd.NA, [float("nan"), "b"]]
    expected = [[1, 0], [0, 0], [0, 0], [0, 0], [0, 1]]
    nullable_rows = [["a", None], None, None, [], [None, "b"]]
    for y in (rows, pa.array(nullable_rows), pl.Series(nullable_rows)):
        assert MultiLabelBinarizer().fit_transform(y).tolist() == expected
        Y = MultiLabelBinarizer(classes=["a", "b", None]).fit_transform(y)
        assert Y[:, 2].tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("container", STRING_CONTAINERS)
@pytest.mark.parametrize("sep", ["|", "::", "→"])
@pytest.mark.filterwarnings("error")
def test_factorize_delimited_strings_splits_and_strips(container, sep):
    strings = ["a| b", "", "b|", None, "\u00a0B c\t||a ", "[draft]"]
    strings = [row and row.replace("|", sep) for row in strings]
    binarizer = MultiLabelBinarizer(sep=sep)
    Y = binarizer.fit_transform(container(strings))
    assert binarizer.inverse_transform(Y) == [
        ("a", "b"),
        (),
        ("b",),
        (),
        ("B c", "a"),
        ("[draft]",),
    ]


@pytest.mark.parametrize("container", STRING_CONTAINERS[:-1])
@pytest.mark.filterwarnings("error")
def test_factorize_words_without_sep_or_serialized_list_raises(container):
    with pytest.raises(ValueError, match="`sep`"):
        MultiLabelBinarizer().fit(container(["cat", "dog"]))
    assert MultiLabelBinarizer().fit(container(["b", "a"])).classes_.tolist() == [
        "a",
        "b",
    ]
    for sep in (None, ",", "|"):
        with pytest.raises(ValueError, match="list written as a string"):
            MultiLabelBinarizer(sep=sep).fit(container(["['a', 'b']"]))


@pytest.mark.parametrize(
    "column",
    [
        pd.read_csv(StringIO("n,tags\n0,10\n0,\n0,2\n0,1.1")).tags,
        [10.0, None, np.int8(2), "1.1"],
        np.float32([10, np.nan, 2, 1.1]),
        np.float32([[10], [np.nan], [2], [1.1]]),
        pd.Series([10, None, 2, 1.1], dtype="Float64"),
        pd.Series([10, None, 2, 1.1], dtype="category"),
        pl.Series([10, None, 2, 1.1], dtype=pl.Float32),
        pa.array([10, None, 2, 1.1]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_factorize_numeric_column_with_sep_gives_string_labels(column):
    binarizer = MultiLabelBinarizer(sep="|").fit(["10|2", "10.0|02|1.1"])
    Y = binarizer.transform(column)
    assert binarizer.inverse_transform(Y) == [("10",), (), ("2",), ("1.1",)]
    assert binarizer.fit(column).classes_.tolist() == ["1.1", "10", "2"]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.filterwarnings("error")
def test_factorize_large_number_with_sep_is_exact_or_raises(container):
    binarizer = MultiLabelBinarizer(sep="|").fit(container([2**60 + 1]))
    assert binarizer.classes_.tolist() == [str(2**60 + 1)]
    with pytest.raises(ValueError, match=r"too large.*dtype=str"):
        binarizer.transform(container([2.0**60]))


def test_factorize_rows_of_arrow_arrays_gives_python_labels():
    binarizer = MultiLabelBinarizer().fit([pa.array(["b", "a"])])
    assert binarizer.classes_.tolist() == ["a", "b"]


def test_factorize_stream_without_pyarrow_reads_only_native_types(monkeypatch):
    pytest.importorskip("pyarrow", "16")
    monkeypatch.setattr("ovx._inputs.containers.find_spec", lambda name: None)
    binarizer = MultiLabelBinarizer()
    assert binarizer.fit_transform(ArrowStream(pa.array([["a"]]))).tolist() == [[1]]
    with pytest.raises(TypeError, match="Install pyarrow"):
        binarizer.fit(ArrowStream(pa.array([[True]])))


@pytest.mark.parametrize("binarizer_class", [LabelBinarizer, MultiLabelBinarizer])
def test_factorize_lazy_polars_frame_raises(binarizer_class):
    with pytest.raises(TypeError, match="Collect the rows"):
        binarizer_class().fit(pl.LazyFrame({"y": ["a"]}))


@pytest.mark.parametrize(
    "container",
    [
        lambda Y: import_or_skip("dask.array").from_array(Y.to_numpy(), 2),
        lambda Y: import_or_skip("dask.dataframe").from_pandas(Y, 2),
        lambda Y: import_or_skip("xarray").DataArray(Y),
        lambda Y: import_or_skip("array_api_strict").asarray(Y.to_numpy()),
        lambda Y: pytest.importorskip("pyarrow", "16").table(Y).to_reader(),
    ],
)
def test_indicator_lazy_or_third_party_container_is_materialized(container):
    Y = pd.DataFrame({"a": [1, 0, 1, 0], "b": [1, 1, 0, 0]})
    assert_array_equal(LabelBinarizer().fit_transform(container(Y)), Y)
    binarizer = MultiLabelBinarizer().fit([["a", "b"]])
    assert binarizer.inverse_transform(container(Y)) == [("a", "b"), ("b",), ("a",), ()]
    X = Y.to_numpy() + np.random.default_rng(0).normal(0, 0.01, Y.shape)
    assert_array_equal(
        OneVsRestClassifier(GaussianNB()).fit(X, container(Y)).predict(X), Y
    )
