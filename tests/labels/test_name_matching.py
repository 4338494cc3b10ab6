"""Aligning columns with labels by name."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ovx import LabelBinarizer, MultiLabelBinarizer, label_binarize
from ovx._labels.name_matching import get_indices_by_name, get_names

pl = pytest.importorskip("polars")
COLUMNS = {"b": [1], "a": [0]}
FRAME_FACTORIES = pd.DataFrame, pl.DataFrame, pa.table


@pytest.mark.parametrize(
    "container",
    [dict, pd.Series, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch],
)
def test_get_names_named_container_returns_names(container):
    assert get_names(container(COLUMNS)) == ["b", "a"]


@pytest.mark.parametrize("container", [np.array, list, pd.DataFrame, pl.DataFrame])
def test_get_names_default_names_returns_none(container):
    assert get_names(container(np.eye(2))) is None


def test_get_names_range_index_is_unnamed_only_if_default():
    assert get_names(pd.Series([5, 6])) is None
    assert get_names(pd.Series([5, 6])[::-1]) == [1, 0]


@pytest.mark.parametrize(
    ("names", "expected_names", "expected_indices"),
    [
        (["c", "a", "b"], np.array(["a", "b", "c"]), [1, 2, 0]),
        (["10", "2"], np.array([2, 10]), [1, 0]),
        ([10, 2], ["2", "10"], [1, 0]),
        (["1", 1], [1, "1"], [1, 0]),
        (["1", "1"], [1, "1"], [0, 1]),
        (["None", "a"], ["a", None], [1, 0]),
    ],
)
def test_get_indices_by_name_permuted_or_stringified_names_returns_indices(
    names, expected_names, expected_indices
):
    assert get_indices_by_name(names, expected_names, "Y").tolist() == expected_indices


@pytest.mark.parametrize(
    ("names", "details"),
    [
        ("a", r"missing \['b'\]\."),
        ("abc", r"extra \['c'\]\."),
        ("aba", r"repeated \['a'\]\."),
        ("ax", r"missing \['b'\], extra \['x'\]\."),
    ],
)
def test_get_indices_by_name_mismatch_raises(names, details):
    with pytest.raises(ValueError, match=f"names in Y do not match.*: {details}"):
        get_indices_by_name(names, np.array(["a", "b"]), "Y")


@pytest.mark.parametrize("make_frame", FRAME_FACTORIES)
def test_inverse_transform_named_frame_aligns_by_name(make_frame):
    multilabel_binarizer = MultiLabelBinarizer().fit([["a", "b"]])
    label_binarizer = LabelBinarizer()
    assert multilabel_binarizer.inverse_transform(make_frame(COLUMNS)) == [("b",)]
    assert label_binarizer.fit(["a", "b"]).inverse_transform(make_frame(COLUMNS)) == [
        "b"
    ]
    assert label_binarizer.inverse_transform(make_frame({"b": [1]})) == ["b"]
    with pytest.raises(ValueError, match=r"missing \['b'\], extra \['a'\]"):
        label_binarizer.inverse_transform(make_frame({"a": [1]}))
    scores = make_frame({"10": [0.1], "1": [0.2], "2": [0.7]})
    assert label_binarizer.fit([1, 2, 10]).inverse_transform(scores) == [2]
    for binarizer in (multilabel_binarizer, label_binarizer):
        with pytest.raises(ValueError, match=r"extra \[.*'x'\]"):
            binarizer.inverse_transform(make_frame({"a": [1], "x": [0]}))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_inverse_transform_unnamed_frame_aligns_by_position(make_frame):
    binarizer = MultiLabelBinarizer(classes=[1, 0]).fit([])
    assert binarizer.inverse_transform(make_frame(np.array([[1, 0]]))) == [(1,)]


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("classes", [[10, 2], [2.0, 1.5], [(1, 2), "a"], [True, None]])
def test_inverse_transform_set_output_frame_round_trips(output, classes):
    binarizer = MultiLabelBinarizer(classes=classes).set_output(transform=output)
    Y = binarizer.fit_transform([classes[:1]])
    for columns in (list(Y.columns), list(Y.columns)[::-1]):
        assert binarizer.inverse_transform(Y[columns]) == [(classes[0],)]


@pytest.mark.parametrize("make_frame", FRAME_FACTORIES)
def test_label_binarizer_indicator_frame_aligns_by_name(make_frame):
    binarizer = LabelBinarizer().fit(make_frame({"a": [1], "b": [1]}))
    Y = make_frame(COLUMNS)
    assert binarizer.get_feature_names_out().tolist() == ["a", "b"]
    assert binarizer.transform(Y).tolist() == [[0, 1]]
    assert binarizer.inverse_transform(Y).tolist() == [[0, 1]]
    assert binarizer.transform([[1, 0]]).tolist() == [[1, 0]]
    assert label_binarize(Y, classes=["a", "b"]).tolist() == [[0, 1]]
    assert label_binarize(Y, classes=["b", "a"]).tolist() == [[1, 0]]
    assert label_binarize(Y, classes=[0, 1]).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match=r"missing \['b'\], extra \['x'\]"):
        binarizer.transform(make_frame({"a": [1], "x": [0]}))
    assert binarizer.fit(np.eye(2)).transform(Y).tolist() == [[1, 0]]


def test_get_names_name_equal_to_attribute_is_treated_as_data():
    assert get_names(pd.DataFrame({"column_names": ["x"]})) == ["column_names"]
    y = pd.Series(["p", "q"], index=["columns", "validate"])
    assert LabelBinarizer().fit(y).classes_.tolist() == ["p", "q"]


def test_binarizers_xarray_coordinates_align_by_name():
    Y = pytest.importorskip("xarray").DataArray(pd.DataFrame(COLUMNS))
    assert MultiLabelBinarizer().fit([["a", "b"]]).inverse_transform(Y) == [("b",)]
    assert label_binarize(Y, classes=["a", "b"]).tolist() == [[0, 1]]
