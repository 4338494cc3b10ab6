"""Tests of the importers of linear models, alone and as base estimators."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import clone, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.svm import LinearSVC, LinearSVR

import ovx
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONVERGENCE,
    META_ESTIMATORS,
    assert_compiles,
    assert_same_predictions,
    iter_ovx_and_sklearn,
    make_multiclass_data,
    make_multilabel_data,
)

pytestmark = [
    pytest.mark.filterwarnings(IGNORE_CONVERGENCE),
    # The defaults of LogisticRegressionCV differ between scikit-learn versions.
    pytest.mark.filterwarnings("ignore::FutureWarning:sklearn.linear_model._logistic"),
]
X, y = make_multiclass_data(4, 210, 11)
X = X.clip(0) * np.arange(1, 12)
X[7] = 0
STANDALONE_CLASSIFIERS = [
    LogisticRegression(),
    LogisticRegression(fit_intercept=False),
    SGDClassifier("log_loss", alpha=3, random_state=0),
    SGDClassifier("modified_huber", alpha=3, random_state=0),
    linear_model.Perceptron(random_state=0),
    RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    LinearSVC(),
    # This solver ignores `max_iter`; the loose `tol` keeps the fit short.
    LinearSVC(multi_class="crammer_singer", C=0.01, tol=0.1, random_state=0),
    LinearDiscriminantAnalysis(),
    MultinomialNB(),
    ComplementNB(norm=True),
    BernoulliNB(binarize=1.1),
]
BASE_CLASSIFIERS = [
    LogisticRegression(),
    LogisticRegression(solver="liblinear", fit_intercept=False),
    linear_model.LogisticRegressionCV(Cs=2, cv=2),
    LinearSVC(random_state=0),
    SGDClassifier(random_state=0),
    SGDClassifier(loss="log_loss", alpha=0.1, average=True, random_state=0),
    SGDClassifier(loss="modified_huber", alpha=3, random_state=0),
    RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    linear_model.Perceptron(random_state=0),
]
BASE_REGRESSORS = [
    linear_model.LinearRegression(),
    linear_model.Lasso(0.01),
    LinearSVR(random_state=0),
    linear_model.SGDRegressor(random_state=0),
]


@pytest.mark.parametrize("model", STANDALONE_CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 4, 19])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_linear_classifier_compiled_matches_sklearn(model, n_classes, dtype):
    X_train, class_indices = X.astype(dtype), np.arange(len(X)) % n_classes
    X_train[:, 0] += class_indices
    model = clone(model).fit(X_train, np.char.add("c", class_indices.astype(str)))
    inputs = X_train, X * 1.01, sp.csr_array(X_train)
    tolerance = 1e-3 if dtype is np.float32 else 1e-9
    assert_compiles(model, "linear", *inputs, tolerance=tolerance)


def test_linear_classifier_sparsified_uses_sparse_weights():
    model = LinearSVC(penalty="l1", C=0.02, random_state=0).fit(X, y).sparsify()
    assert_compiles(model, "pruned linear", X, sp.csr_matrix(X))


def test_softmax_large_decision_values_matches_sklearn(instruction_set):
    assert_compiles(LogisticRegression().fit(X, y), "linear", X, X * 1e6)


def test_ridge_classifier_multilabel_matches_sklearn():
    X, Y = make_multilabel_data()
    model = RidgeClassifier().fit(X, Y)
    predictor = assert_compiles(model, "linear", X)
    actual = [sorted(dict(pairs)) for pairs in ovx.predict_labels(predictor, X)]
    assert actual == [list(row.nonzero()[0]) for row in model.predict(X)]


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
@pytest.mark.parametrize("estimator", BASE_CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_linear_base_estimator_multiclass_matches_sklearn(
    meta_estimator, estimator, n_classes
):
    X, y = make_multiclass_data(n_classes)
    y = np.array(list("wxyz"))[y]
    model, reference = iter_ovx_and_sklearn(meta_estimator, estimator)
    model.fit(X, y)
    reference.fit(X, y)
    assert ovx.describe(model).path == "linear"
    X_integer = X.round().astype(int) + 9
    for X_test in (X, X.astype(np.float32), sp.csr_matrix(X), X_integer):
        assert_same_predictions(model, reference, X_test)


@pytest.mark.parametrize("estimator", BASE_CLASSIFIERS + BASE_REGRESSORS, ids=repr)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_linear_base_estimator_multilabel_matches_sklearn(estimator, dtype, container):
    X, Y = make_multilabel_data(3)
    assert not Y.any(axis=1).all()  # Some rows have no label.
    X = X.astype(dtype)
    model, reference = iter_ovx_and_sklearn(ovx.OneVsRestClassifier, estimator)
    model.fit(X, container(Y))
    reference.fit(X, container(Y))
    assert model.multilabel_
    assert_same_predictions(model, reference, X, 1e-4 if dtype is np.float32 else 1e-9)
