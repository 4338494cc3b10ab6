"""The model of a binary problem that has one class, or no rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ovx._utils.sklearn_compat import count_rows

# The magnitude of a constant model's decision value. It exceeds typical decision
# values, but is small enough not to overflow a model or metric that uses the scores.
CONSTANT_DECISION_VALUE = 10.0
INPUT_FEATURE_ATTRIBUTES = "n_features_in_", "feature_names_in_"


class ConstantModel(BaseEstimator):
    """A binary model that predicts the same value for every row. It needs no fit.

    Parameters
    ----------
    value : {1, 0, None}, default=None
        1 if the problem had only positives, 0 if only negatives, None if no rows.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of the training data, if it is known.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of the training data, if all were strings.
    """

    def __init__(self, value: int | None = None) -> None:
        self.value = value

    @classmethod
    def _from_targets(
        cls, y: Any, feature_attributes: dict[str, Any], empty_sign: int = 0
    ) -> Self | None:
        """Create the model of the binary targets `y`, unless both classes occur.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The targets, in which 1 is the positive class.
        feature_attributes : dict
            The values of `n_features_in_` and `feature_names_in_`, where known.
        empty_sign : {1, -1, 0}, default=0
            The model's `sign` if `y` is empty.

        Returns
        -------
        ConstantModel or None
            None if `y` contains both classes.
        """
        if has_both_classes(y):
            return None
        sign = (1 if y[0] == 1 else -1) if len(y) else empty_sign
        return cls._from_sign(sign, feature_attributes)

    @classmethod
    def _from_sign(cls, sign: int, feature_attributes: dict[str, Any]) -> Self:
        """Create the model whose decision values have the given `sign`.

        Parameters
        ----------
        sign : {1, -1, 0}
            1 for only positives, -1 for only negatives, 0 for no rows.
        feature_attributes : dict
            The values of `n_features_in_` and `feature_names_in_`, where known.

        Returns
        -------
        ConstantModel
            The new model.
        """
        model = cls(int(sign > 0) if sign else None)
        model.__dict__.update(feature_attributes)
        return model

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the number and the names of the columns of `X`, if it has any.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training data. Its values are not used.
        y : object, default=None
            Ignored.

        Returns
        -------
        self : ConstantModel
            This model.
        """
        validate_data(self, X, skip_check_array=True)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the constant decision value for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows. Only their shape and column names are used.

        Returns
        -------
        ndarray of shape (n_samples,)
            10 if `value` is 1, -10 if it is 0, and 0 if it is None.
        """
        return np.full(self._count_rows(X), self.sign * CONSTANT_DECISION_VALUE)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the constant probabilities of both classes for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows. Only their shape and column names are used.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The second column is `value`, or 0.5 if that is None. Rows sum to 1.
        """
        probabilities = [(1 - self.sign) / 2, (1 + self.sign) / 2]
        return np.tile(probabilities, (self._count_rows(X), 1))

    def predict(self, X: Any) -> np.ndarray:
        """Return the constant class for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows. Only their shape and column names are used.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 if `value` is 1, and otherwise 0.
        """
        return np.full(self._count_rows(X), self.value or 0, dtype=np.int64)

    @property
    def sign(self) -> int:
        """The sign of the decision values: 1, -1, or 0 for a problem with no rows."""
        return 0 if self.value is None else 2 * self.value - 1

    def _count_rows(self, X: Any) -> int:
        validate_data(self, X, skip_check_array=True, reset=False)
        return count_rows(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def has_both_classes(y: np.ndarray) -> bool:
    return len(y) > 0 and y.min() != y.max()


def get_first_nonconstant(models: Sequence[Any]) -> Any:
    """Return the first of `models` that is not constant, or else `models[0]`."""
    return next((m for m in models if not isinstance(m, ConstantModel)), models[0])


def get_feature_attributes(estimator: object) -> dict[str, Any]:
    """Return `n_features_in_` and `feature_names_in_` of `estimator`, where set."""
    state = vars(estimator)
    return {name: state[name] for name in INPUT_FEATURE_ATTRIBUTES if name in state}


def infer_feature_attributes(X: Any) -> dict[str, Any]:
    """Return `n_features_in_` and `feature_names_in_` for `X`, where defined."""
    return get_feature_attributes(ConstantModel().fit(X))
