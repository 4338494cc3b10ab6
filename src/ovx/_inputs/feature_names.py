"""Validating the columns of X against those seen during fit."""

import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ovx._inputs.containers import is_frame
from ovx._utils.warning_filters import suppress_warnings


def _normalize_name(name: object) -> str:
    """Return a column name as a booster stores it, with underscores for spaces."""
    levels = name if isinstance(name, tuple) else (name,)
    return " ".join(map(str, levels)).replace(" ", "_")


@dataclass(eq=False)
class FeatureNameValidator:
    """Validates the number and the names of the columns of X.

    `check` calls scikit-learn's validation, which is slower than a prediction, so
    callers run it only if `is_exact_match` returns False. `estimator_name` is the class
    name in messages, and `normalizes_names` is True for gradient boosting libraries.
    """

    estimator_name: str
    n_features: int | None
    names: np.ndarray | None
    normalizes_names: bool

    def __post_init__(self) -> None:
        self._name_list = None if self.names is None else self.names.tolist()
        self._arrow_names: Any = None  # column names of the last matching pandas frame

    def check(self, X: Any) -> None:
        """Raise or warn with scikit-learn's message if the columns of `X` differ."""
        if self.normalizes_names and self._is_normalized_match(X):
            return
        estimator = self._stub_estimator
        names = getattr(X, "column_names", X.columns) if is_frame(X) else None
        if type(names) is not list or self._name_list is None:
            validate_data(estimator, X, skip_check_array=True, reset=False)
        elif names != self._name_list:
            # scikit-learn does not detect column names in some polars/Arrow versions.
            with suppress_warnings():
                validate_data(estimator, X, skip_check_array=True, reset=False)
            raise ValueError(
                "The feature names should match those that were passed during fit. "
                f"X has {reprlib.repr(names)}, not {reprlib.repr(self._name_list)}."
            )

    def _is_normalized_match(self, X: Any) -> bool:
        """Compare column counts, and normalized names if `X` and `self` have names."""
        if np.shape(X)[1:] != (self.n_features,):
            return False
        if self._name_list is None or not is_frame(X):
            return True
        names = map(_normalize_name, getattr(X, "column_names", X.columns))
        return list(names) == list(map(_normalize_name, self._name_list))

    def is_exact_match(self, X: Any, n_features: int) -> bool:
        """Return whether the columns of `X` match exactly, so `check` is redundant."""
        if n_features != self.n_features:
            return False
        columns = X.columns if hasattr(type(X), "columns") else None
        if columns is None or type(columns).__name__ == "RangeIndex":
            return self._name_list is None
        if type(columns) is list:  # polars or Arrow
            is_arrow = bool(columns) and type(columns[0]) is not str
            return (X.column_names if is_arrow else columns) == self._name_list
        if getattr(getattr(columns, "dtype", None), "storage", None) != "pyarrow":
            return np.asarray(columns).tolist() == self._name_list
        names = columns.array.__arrow_array__()
        if self._arrow_names is None or not names.equals(self._arrow_names):
            if names.to_pylist() != self._name_list:
                return False
            self._arrow_names = names
        return True

    @cached_property
    def _stub_estimator(self) -> BaseEstimator:
        """An estimator with only the attributes that `validate_data` reads."""
        estimator = type(self.estimator_name, (BaseEstimator,), {})()
        if self.n_features is not None:
            estimator.n_features_in_ = self.n_features
        if self.names is not None:
            estimator.feature_names_in_ = self.names
        return estimator
