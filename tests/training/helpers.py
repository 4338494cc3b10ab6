"""Helpers shared by the training tests."""

import numpy as np


def stack_weights(model):
    """Return a row of `[*coef_, intercept_]` per non-constant binary model."""
    linear_models = [
        estimator for estimator in model.estimators_ if hasattr(estimator, "coef_")
    ]
    return np.array(
        [
            np.append(estimator.coef_, estimator.intercept_)
            for estimator in linear_models
        ]
    )
