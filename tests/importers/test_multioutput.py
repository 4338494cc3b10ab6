"""Tests of importing `MultiOutputClassifier` and other multi-output classifiers."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    IGNORE_PLATT_DEPRECATION,
    OverriddenPredictClassifier,
    ReferenceOutputs,
    assert_compiles,
    assert_same_predictions,
    make_documents,
    make_multiclass_data,
    make_multilabel_data,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_PLATT_DEPRECATION)

X, Y = make_multilabel_data(6, 230, 8)
X = X.clip(0)
y = make_multiclass_data(5, 230)[1]
TARGETS = {
    "int64": Y,
    "bool": Y > 0,
    "int16": Y.astype(np.int16),
    "float32": Y.astype(np.float32),
    "signs": 2 * Y - 1,
    "strings": np.array(["no", "yes"])[Y],
    "objects": np.array(["no", "yes"], object)[Y],
    "multiclass": np.c_[y, Y[:, 0] + 7, Y[:, 1] + Y[:, 2]],
    "multiclass_strings": np.array(list("abcde"))[np.c_[y, Y[:, 0]]],
}
BASE_ESTIMATORS = {
    "logistic": LogisticRegression(),
    "ridge": RidgeClassifier(),
    "naive_bayes": MultinomialNB(),
    "scaled": make_pipeline(StandardScaler(), LogisticRegression()),
    "kernel": SVC(probability=True, random_state=0),
    "calibrated": CalibratedClassifierCV(LinearSVC(), cv=2),
    "calibrated_kernel": CalibratedClassifierCV(SVC(), cv=2, method="isotonic"),
    "ovr": ovx.OneVsRestClassifier(LogisticRegression()),
}


class OverriddenPredictSVC(LinearSVC):
    """A classifier that ovx cannot import and that has no `predict_proba`."""

    def predict(self, X):
        return super().predict(X)


@pytest.mark.parametrize("name", BASE_ESTIMATORS)
@pytest.mark.parametrize("target", ["int64", "multiclass", "multiclass_strings"])
def test_multioutput_supported_base_estimator_matches_sklearn(name, target):
    model = MultiOutputClassifier(BASE_ESTIMATORS[name])
    model.fit(X[:120], TARGETS[target][:120])
    assert_compiles(model, "kernel" if "kernel" in name else "linear", X)


@cache
def get_float32_reference(target):
    X_float32 = X.astype(np.float32)
    model = MultiOutputClassifier(LogisticRegression()).fit(X_float32, TARGETS[target])
    return ReferenceOutputs(model, X_float32, X, sp.csr_array(X))


@pytest.mark.parametrize("target", TARGETS)
def test_multioutput_any_target_dtype_preserves_classes(
    instruction_set, force_threads, target
):
    force_threads(3)
    get_float32_reference(target).assert_compiles("linear")


@pytest.mark.parametrize("label", [0, 1, 5])
def test_multioutput_single_class_output_matches_sklearn(label):
    model = MultiOutputClassifier(MultinomialNB()).fit(X, np.c_[Y, 0 * y + label])
    assert_compiles(model, "linear", X)


@pytest.mark.parametrize("estimator", [MultinomialNB(), GaussianNB()], ids=repr)
def test_multioutput_after_partial_fit_matches_sklearn(estimator):
    model = MultiOutputClassifier(estimator).partial_fit(X, Y, classes=[[0, 1]] * 6)
    assert_same_predictions(ovx.compile(model), model, X)
    assert len(ovx.predict_labels(model, X)) == len(X)
    assert not hasattr(model, "classes_")


@cache
def get_mixed_model():
    model = MultiOutputClassifier(LogisticRegression()).fit(X, Y)
    model.estimators_[2] = SVC(probability=True, random_state=0).fit(X, Y[:, 2])
    return model


def test_multioutput_mixed_estimator_types_matches_sklearn():
    assert_compiles(get_mixed_model(), "kernel and linear", X)


def test_multioutput_equal_vectorizers_are_shared():
    documents, topics = make_documents()
    estimator = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = MultiOutputClassifier(estimator).fit(documents, np.c_[topics, topics % 2])
    predictor = assert_compiles(model, "shared steps, then linear", documents)
    iterator_output = predictor.predict_proba(iter(documents))
    np.testing.assert_equal(iterator_output, predictor.predict_proba(documents))


def test_multioutput_dask_input_matches_numpy_input():
    da = pytest.importorskip("dask.array")
    model = MultiOutputClassifier(LogisticRegression()).fit(X, TARGETS["multiclass"])
    predictor, X_dask = ovx.compile(model), da.from_array(X, chunks=(100, -1))
    assert_array_equal(predictor.predict(X_dask).compute(), model.predict(X))
    np.testing.assert_equal(predictor.predict_proba(X_dask), predictor.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (MultiOutputClassifier(GaussianNB()), "multiclass"),
        (KNeighborsClassifier(), "int64"),
    ],
)
def test_multioutput_unsupported_estimator_falls_back(model, target):
    model = clone(model).fit(X, TARGETS[target])
    predictor = ovx.compile(model)
    assert ovx.describe(predictor).path == "generic"
    assert_same_predictions(predictor, model, X)


def compute_label_scores(model):
    if not hasattr(model, "predict_proba"):
        return np.column_stack(
            [estimator.decision_function(X) for estimator in model.estimators_]
        )
    proba = model.predict_proba(X)
    return np.array(proba)[:, :, 1].T if type(proba) is list else proba


def fit_multioutput(estimator, target="int64"):
    return MultiOutputClassifier(estimator).fit(X, TARGETS[target])


MULTILABEL_FACTORIES = {
    "mixed": get_mixed_model,
    "string_classes": lambda: fit_multioutput(LogisticRegression(), "strings"),
    "no_probabilities": lambda: fit_multioutput(LinearSVC()),
    "fallback_signs": lambda: fit_multioutput(OverriddenPredictSVC(), "signs"),
    "custom_threshold": lambda: fit_multioutput(OverriddenPredictClassifier()),
    "chain": lambda: ClassifierChain(
        LogisticRegression(), order=[5, 4, 3, 2, 1, 0]
    ).fit(X, Y),
    "neighbors": lambda: KNeighborsClassifier().fit(X, Y),
}


@pytest.mark.parametrize("name", MULTILABEL_FACTORIES)
def test_ranking_sklearn_multilabel_model_matches_its_scores(name):
    model = MULTILABEL_FACTORIES[name]()
    scores = compute_label_scores(model)
    masks = model.predict(X) == model.classes_[0][1]
    for classifier in (model, ovx.compile(model)):
        top_scores = ovx.predict_top_k(classifier, X, 2)[1]
        assert_allclose(top_scores, -np.sort(-scores)[:, :2])
        label_lists = ovx.predict_labels(classifier, X)
        for pairs, mask, row in zip(label_lists, masks, scores, strict=True):
            assert dict(pairs) == pytest.approx({j: row[j] for j in mask.nonzero()[0]})


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()], ids=repr)
def test_ranking_multiclass_outputs_raises(estimator):
    model = fit_multioutput(estimator, "multiclass")
    with pytest.raises(ValueError, match="more than two classes"):
        ovx.predict_top_k(model, X, 2)
    with pytest.raises(ValueError, match="multilabel"):
        ovx.predict_labels(model, X)
