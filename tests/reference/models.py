"""scikit-learn meta-estimators built from given weights, without training."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer

from tests.reference.scores import count_classes


def make_linear_model(strategy, weights, intercepts, sparse_output=False):
    """Build a fitted meta-estimator with one `LogisticRegression` per row of `weights`.

    `strategy` is "rest" (multiclass one-vs-rest), "labels" (multilabel one-vs-rest)
    or "one" (one-vs-one). `sparse_output` applies to "labels" only.
    """
    estimators = []
    for row, intercept in zip(weights, intercepts, strict=True):
        estimator = LogisticRegression()
        estimator.coef_, estimator.intercept_ = np.array([row]), np.array([intercept])
        estimator.classes_, estimator.n_features_in_ = np.arange(2), len(row)
        estimators.append(estimator)
    if strategy == "one":
        model = OneVsOneClassifier(LogisticRegression())
        model.classes_ = np.arange(count_classes(len(estimators)))
        model.estimators_, model.pairwise_indices_ = tuple(estimators), None
    else:
        is_multilabel = strategy == "labels"
        model = OneVsRestClassifier(LogisticRegression())
        model.classes_, model.estimators_ = np.arange(len(estimators)), estimators
        target = np.ones((2, len(estimators))) if is_multilabel else model.classes_
        model.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(target)
        model.label_binarizer_.sparse_input_ = sparse_output and is_multilabel
    model.n_features_in_ = len(weights[0])
    return model
