"""Tests of the `ClassifierChain` importer."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    IGNORE_CONVERGENCE,
    IGNORE_PLATT_DEPRECATION,
    ReferenceOutputs,
    assert_compiles,
    assert_same_predictions,
    make_multilabel_data,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_PLATT_DEPRECATION, IGNORE_CONVERGENCE)

X, Y = make_multilabel_data(6, 230, 8)
X = X.clip(0)
BASE_ESTIMATORS = {
    "logistic": LogisticRegression(),
    "linear_svc": LinearSVC(),
    "hard_sigmoid": SGDClassifier("modified_huber", alpha=0.3, random_state=0),
    "libsvm": SVC(kernel="linear"),
    "multinomial_nb": MultinomialNB(),
    "bernoulli_nb": BernoulliNB(binarize=0.3),
    "scaled": make_pipeline(StandardScaler(), LogisticRegression()),
}


@cache
def get_reference(name, chain_method, order):
    # "predict" uses class labels as features, so they differ for each output.
    target = Y + np.arange(6) * (chain_method == "predict")
    model = ClassifierChain(
        BASE_ESTIMATORS[name], order=order and list(order), chain_method=chain_method
    )
    return ReferenceOutputs(model.fit(X, target), X, X[:40], X[:11].astype(np.float32))


@pytest.mark.parametrize(
    ("name", "chain_method"),
    [
        ("logistic", "predict"),
        ("logistic", "predict_proba"),
        ("logistic", "predict_log_proba"),
        ("linear_svc", "decision_function"),
        ("hard_sigmoid", "predict_proba"),
        ("libsvm", "predict"),
        ("multinomial_nb", "predict_proba"),
        ("bernoulli_nb", "predict"),
        ("scaled", "predict"),
        ("scaled", "predict_proba"),
    ],
)
@pytest.mark.parametrize("order", [None, (3, 0, 5, 1, 4, 2)], ids=str)
def test_chain_linear_base_estimator_matches_sklearn(
    instruction_set, name, chain_method, order
):
    get_reference(name, chain_method, order).assert_compiles("chained linear")


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_chain_many_labels_after_sparse_scaler_matches_sklearn():
    X, Y = make_multilabel_data(70, 150)
    X = sp.csr_matrix(X.clip(0))
    chain = ClassifierChain(LogisticRegression(), order="random", random_state=0)
    assert_compiles(make_pipeline(Normalizer(), chain).fit(X, Y), "chained linear", X)


@pytest.mark.parametrize(
    "estimator",
    [SVC(), GaussianNB(), make_pipeline(Normalizer(), LinearSVC())],
    ids=["kernel", "unsupported", "normalized"],
)
def test_chain_nonlinear_base_estimator_falls_back(estimator):
    model = ClassifierChain(estimator).fit(X, Y)
    predictor = ovx.compile(model)
    assert ovx.describe(predictor).path == "generic"
    assert_same_predictions(predictor, model, X)
