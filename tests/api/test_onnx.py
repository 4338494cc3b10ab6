"""Tests of ONNX export for each base estimator that the user guide lists."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests.helpers import IGNORE_CONSTANT_LABELS, make_multiclass_data

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx", "1.21")
X, y = make_multiclass_data()
X = abs(X).astype(np.float32)


def predict_with_onnx(model):
    graph = skl2onnx.to_onnx(ovx.to_sklearn(model), X[:1], options={"zipmap": False})
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
        MultinomialNB(),
        DecisionTreeClassifier(min_samples_leaf=30, random_state=0),
        RandomForestClassifier(5, min_samples_leaf=9, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "target",
    [y, y % 2, np.c_[0 * y, y % 2, y > 2]],
    ids=["multiclass", "binary", "multilabel"],
)
def test_onnx_export_one_vs_rest_probabilities_match(estimator, target):
    model = ovx.OneVsRestClassifier(estimator).fit(X, target)
    assert_allclose(predict_with_onnx(model)[1], model.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_` was deprecated")
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), SVC()], ids=repr
)
@pytest.mark.parametrize("target", [y + 100, y % 2 + 100], ids=["multiclass", "binary"])
def test_onnx_export_one_vs_one_labels_match(estimator, target):
    model = ovx.OneVsOneClassifier(estimator).fit(X, target)
    assert_array_equal(predict_with_onnx(model)[0].ravel(), model.predict(X))
