"""The keyword arguments of `fit`, and their slices for each problem."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ovx._training.validation_sets import ValidationSets
from ovx._utils.sklearn_compat import slice_fit_params

Kwargs = dict[str, Any]

# Parameters with one entry per feature, which are not sliced even if X is square.
PER_FEATURE_PARAMETERS = "feature_weights", "feature_name", "categorical_feature"


@dataclass
class FitParams:
    """The keyword arguments for the base estimator's `fit`, with derived metadata."""

    base_kwargs: Kwargs
    weight_key: str = "sample_weight"  # the base estimator's keyword for row weights
    has_weight: np.ndarray | None = None  # a row mask; None if no weight is zero
    # A CSC indicator with a row for each class of nonzero `class_weight`; None if no
    # class weight is zero.
    weighted_classes: Any = None
    validation: ValidationSets | None = None
    unsliced_keys: list[str | None] = field(default_factory=list)  # never row-sliced

    def slice_kwargs(self, X: Any, rows: np.ndarray | None) -> Kwargs:
        """Return the keyword arguments for `rows` of `X`, or for all rows if None."""
        kwargs = {
            key: copy.copy(value) if isinstance(value, np.ndarray) else value
            for key, value in self.base_kwargs.items()
            if rows is None or key in self.unsliced_keys
        }
        if row_kwargs := {k: v for k, v in self.base_kwargs.items() if k not in kwargs}:
            kwargs |= slice_fit_params(X, row_kwargs, rows)
        return kwargs

    def select_rows(self, X: Any, rows: np.ndarray) -> Self:
        """Return the `FitParams` of a fit on only `rows` of `X`."""
        has_weight = None if self.has_weight is None else self.has_weight[rows]
        kwargs = self.slice_kwargs(X, rows)
        return replace(self, base_kwargs=kwargs, has_weight=has_weight)
