"""`score` equals scikit-learn's `accuracy_score`, including on its fast paths."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score

import ovx
from tests.helpers import make_multiclass_data, make_multilabel_data

pl = pytest.importorskip("polars")


def assert_score_equals_accuracy(model, X, y):
    for weights in (None, np.arange(len(X)) % 3):
        expected = accuracy_score(y, model.predict(X), sample_weight=weights)
        assert model.score(X, y, weights) == expected


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("substitute_class", ["b", "unknown"])
@pytest.mark.filterwarnings("ignore:elementwise comparison failed")  # NumPy 1.24 warns
def test_score_with_string_classes_equals_accuracy(container, substitute_class):
    X, y = make_multiclass_data(3)
    y = np.array(["c", "a", "b"])[np.unique(y, return_inverse=True)[1]].tolist()
    model = ovx.OneVsOneClassifier(RidgeClassifier()).fit(X, container(y))
    assert_score_equals_accuracy(model, X, container([substitute_class] * 20 + y[20:]))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(X, container(y[1:]))
    # Mixed label types raise in recent scikit-learn versions, but not in 1.6.
    with suppress(TypeError, ValueError):
        assert model.score(X, np.arange(len(X)) % 3) == 0


def test_score_with_classes_assigned_as_list_equals_accuracy():
    X, y = make_multiclass_data(3)
    model = ovx.OneVsRestClassifier(RidgeClassifier()).fit(X, y)
    model.classes_ = ["c", "a", "b"]
    assert_score_equals_accuracy(
        model, X, np.array(["c", "a", "b"])[np.arange(len(X)) % 3]
    )


@pytest.mark.parametrize("fit_container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "convert", [np.asarray, np.bool_, sp.csr_array, lambda Y: 2 * Y]
)
def test_score_with_multilabel_target_equals_accuracy(fit_container, convert):
    X, Y = make_multilabel_data()
    model = ovx.OneVsRestClassifier(RidgeClassifier()).fit(X, fit_container(Y))
    assert_score_equals_accuracy(model, X, convert(Y.astype(int)))
    assert 0 < model.score(X, Y) < 1
