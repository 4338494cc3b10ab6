"""Linear models with given weights, which the kernel tests share."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest

import ovx
from tests.helpers import make_exact_floats
from tests.reference.models import make_linear_model

# Values for the `strategy` parameter of `make_linear_model`.
STRATEGIES = [
    pytest.param("rest", id="ovr"),
    pytest.param("labels", id="multilabel"),
    pytest.param("one", id="ovo"),
]


class ExactModel(NamedTuple):
    """A shared scikit-learn model whose weights are small multiples of 1/8."""

    sklearn_model: Any
    weights: np.ndarray
    intercepts: np.ndarray

    def to_ovx(self):
        """Return a new ovx model, which has no cached plans and may be modified."""
        return ovx.from_sklearn(self.sklearn_model)

    def compute_scores(self, X):
        return X @ self.weights.T + self.intercepts


@cache
def get_exact_model(strategy, n_models, n_features, dtype="f8", sparse_output=False):
    rng = np.random.default_rng([n_models, n_features])
    weights = make_exact_floats(rng, n_models, n_features, dtype=dtype)
    intercepts = make_exact_floats(rng, n_models, dtype=dtype)
    model = make_linear_model(strategy, weights, intercepts, sparse_output)
    return ExactModel(model, weights, intercepts)
