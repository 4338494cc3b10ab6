"""The row space basis preserves the objective."""

import numpy as np
from numpy.testing import assert_allclose

from ovx._core import LOGISTIC_LOSS
from ovx._training.linear.row_space import RowSpaceBasis


def test_expand_weights_wide_x_preserves_scores_and_penalties():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, size=(10, 40)), rng.normal(size=(2, 10))
    basis = RowSpaceBasis.try_create(X, LOGISTIC_LOSS, 1)
    expanded_weights = basis.expand_weights(weights)
    assert_allclose(X @ expanded_weights.T, basis.coordinates @ weights.T)
    assert_allclose(expanded_weights @ expanded_weights.T, weights @ weights.T)


def test_try_create_nearly_dependent_rows_returns_none():
    X = np.random.default_rng(0).normal(3, size=(10, 40))
    X[1] = X[0] + 1e-5 * X[1]
    assert RowSpaceBasis.try_create(X, LOGISTIC_LOSS, 1) is None
