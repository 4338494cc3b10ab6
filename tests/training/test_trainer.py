"""The warnings and limits of `fit`, and column names across `partial_fit` calls."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    make_multiclass_data,
    make_multilabel_data,
)
from tests.training.helpers import stack_weights


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


def test_fit_too_many_pairs_raises():
    with pytest.raises(ValueError, match=r"12,497,500 pairs.*one-vs-rest"):
        OneVsOneClassifier(LinearSVC()).fit(np.ones((5000, 1)), np.arange(5000))


@pytest.mark.parametrize("meta_estimator", [OneVsRestClassifier, OneVsOneClassifier])
def test_fit_many_constant_labels_warns_once_with_truncated_list(meta_estimator, pd):
    X, y = make_multiclass_data(2)
    Y = pd.DataFrame({"varying": y, "all": 1} | dict.fromkeys("abcdefghijkl", 0))
    with pytest.warns(UserWarning) as warning_records:
        meta_estimator(LinearSVC()).fit(X, Y)
    listed_labels = [f"not {name}" for name in "abcdefghij"]
    assert [str(record.message) for record in warning_records] == [
        "Label all is present in all training examples. The same holds for: "
        f"{listed_labels} and 2 more."
    ]


class NameIgnoringClassifier(SGDClassifier):
    """A classifier that neither checks nor stores feature names."""

    def partial_fit(self, X, y, classes):
        return super().partial_fit(np.asarray(X), y, classes)


@pytest.mark.parametrize("names", [list("wxyz"), None, [3, 0, 1, 2]])
@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_permuted_label_columns_match_by_name(meta_estimator, names, pd):
    X, Y = make_multilabel_data(4)
    frame = pd.DataFrame(Y, columns=names)
    actual, expected = (
        meta_estimator(SGDClassifier(random_state=0)).partial_fit(X, frame)
        for _ in range(2)
    )
    for permutation in [2, 0, 3, 1], [0, 1, 3, 2]:
        actual.partial_fit(X, frame.iloc[:, permutation])
        expected.partial_fit(X, Y)
        assert_array_equal(stack_weights(actual), stack_weights(expected))
    for model in actual, expected:
        assert list(getattr(model, "label_names_", [])) == (names or [])


@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_different_label_names_raises(meta_estimator, pd):
    X, Y = make_multilabel_data(4)
    model = meta_estimator(SGDClassifier())
    model.partial_fit(X, pd.DataFrame(Y[:, :3], columns=list("abc")))
    for names in "abd", "ab", "abde", "abb":
        with pytest.raises(ValueError, match="names in y do not match"):
            model.partial_fit(X, pd.DataFrame(Y[:, : len(names)], columns=list(names)))


@pytest.mark.parametrize("estimator", [SGDClassifier(), NameIgnoringClassifier()])
@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_different_feature_names_raises(meta_estimator, estimator, pd):
    X, Y = make_multilabel_data(3)
    model = meta_estimator(estimator)
    model.partial_fit(pd.DataFrame(X, columns=list("abcdefg")), Y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.partial_fit(X, Y)
    expected = stack_weights(model)
    for names in "gfedcba", "abcdefz":
        with pytest.raises(ValueError, match="feature names should match"):
            model.partial_fit(pd.DataFrame(X, columns=list(names)), Y)
        assert_array_equal(stack_weights(model), expected)
