"""Helpers for the tests of the meta-estimators."""

from sklearn.linear_model import LogisticRegression

import ovx


def is_exposed(model):
    """Return whether `ovx.describe` reports `model.estimators_` as exposed."""
    return "are exposed" in ovx.describe(model)


def make_one_vs_rest(base_estimator=None, **options):
    """Return a one-vs-rest classifier, by default over `LogisticRegression()`."""
    base_estimator = LogisticRegression() if base_estimator is None else base_estimator
    return ovx.OneVsRestClassifier(base_estimator, **options)
