"""LabelBinarizer and label_binarize."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import preprocessing

from ovx import LabelBinarizer, label_binarize
from tests.helpers import to_dense

pl = pytest.importorskip("polars")


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pl.Series, pa.array, pd.Categorical]
)
@pytest.mark.parametrize(
    "classes", [[7], [3, -1], ["b", "a", "long" * 9], [2.0, 5.0, 1.0], [True, False]]
)
@pytest.mark.parametrize(
    "options", [{}, {"sparse_output": True}, {"neg_label": -2, "pos_label": 0}]
)
def test_label_binarizer_any_container_matches_sklearn(container, classes, options):
    y = classes * 5
    binarizer = LabelBinarizer(**options)
    reference = preprocessing.LabelBinarizer(**options)
    Y = binarizer.fit_transform(container(y))
    assert_array_equal(to_dense(Y), to_dense(reference.fit_transform(y)), strict=True)
    assert_array_equal(binarizer.classes_, reference.classes_, strict=True)
    assert binarizer.inverse_transform(Y).tolist() == y


def test_transform_binary_with_unknown_label_returns_one_column():
    binarizer = LabelBinarizer().fit(["a", "b"])
    with pytest.warns(UserWarning, match="unknown.*'z'"):
        assert binarizer.transform(["a", "b", "z"]).tolist() == [[0], [1], [0]]


def test_binarize_int8_input_does_not_overflow():
    assert_array_equal(
        LabelBinarizer().fit_transform(np.eye(200, dtype="int8")), np.eye(200)
    )
    Y = label_binarize(np.int8([44, 1]), classes=[300, 44, 1], pos_label=1000)
    assert Y.tolist() == [[0, 1000, 0], [0, 0, 1000]]


@pytest.mark.parametrize(
    "y", [["a", None], [1.0, np.nan], pl.Series([1, None]), pd.array([1, None])]
)
def test_fit_missing_label_raises(y):
    with pytest.raises(ValueError, match="missing"):
        LabelBinarizer().fit(y)


@pytest.mark.parametrize("y", [[4, 5], [4, 5, 6], np.eye(3)])
def test_inverse_transform_sparse_scores_matches_dense(y):
    binarizer = LabelBinarizer().fit(y)
    scores = np.random.default_rng(0).integers(-1, 2, (99, len(y))) * 0.7
    sparse_scores = sp.csr_matrix(scores)
    assert_array_equal(
        binarizer.inverse_transform(sparse_scores), binarizer.inverse_transform(scores)
    )
    assert_array_equal(sparse_scores.toarray(), scores)
    with pytest.raises(ValueError, match="column for each"):
        binarizer.inverse_transform(np.ones((2, 5)))


def test_label_binarize_indicator_with_unsorted_classes_matches_sklearn():
    Y, classes = np.tri(3, dtype=int), [7, 9, 8]
    expected = preprocessing.label_binarize(Y, classes=classes)
    assert_array_equal(label_binarize(Y, classes=classes), expected)
