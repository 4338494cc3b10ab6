"""A check of one base estimator under all multiclass meta-estimators."""

import copy

import numpy as np
from numpy.testing import assert_array_equal
from sklearn import multiclass

import ovx
from tests.helpers import ReferenceOutputs, assert_scores_close, compute_reference_votes


class MetaEstimatorReferences:
    """Each meta-estimator fitted with `estimator`, and its expected outputs.

    The outputs are computed on `X` and on `extra_inputs`.
    """

    def __init__(self, estimator, X, y, *extra_inputs):
        self.inputs = X, *extra_inputs
        output_code = multiclass.OutputCodeClassifier(
            estimator, code_size=2, random_state=1
        )
        models = [
            multiclass.OneVsRestClassifier(estimator).fit(X, target)
            for target in (y, np.c_[y % 2, y > 1], y % 2)
        ]
        models.append(output_code.fit(X, y))
        self.references = [ReferenceOutputs(model, *self.inputs) for model in models]
        # scikit-learn breaks ties differently if the estimator has only probabilities.
        self.one_vs_one = ovx.OneVsOneClassifier(estimator).fit(X, y)
        model = copy.deepcopy(self.one_vs_one)
        self.votes = [compute_reference_votes(model, X_test) for X_test in self.inputs]

    def assert_imports(self, path, tolerance=None):
        """Check that each model is imported to `path` and keeps its outputs."""
        for reference in self.references:
            model = ovx.from_sklearn(reference.model)
            assert ovx.describe(model).path == path
            reference.assert_matches(model, tolerance)
        model = copy.deepcopy(self.one_vs_one)
        assert ovx.describe(model).path == path
        for X, expected in zip(self.inputs, self.votes, strict=True):
            assert_scores_close(model.decision_function(X), expected, tolerance)
            assert_array_equal(model.predict(X), expected.argmax(axis=1))
