"""Reducing a wide dense X to coordinates in an orthonormal basis of its row space."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ovx._core import LOGISTIC_LOSS
from ovx._kernels.dispatch import FLOAT64

_ROWS_PER_FIT = 800  # row count at which a Gram matrix costs one logistic fit
_MAX_CONDITION_NUMBER = 1e7  # keeps the basis orthonormal to nine digits


class RowSpaceBasis(NamedTuple):
    """A basis that spans the optimal weights, and preserves scores and penalties."""

    X: np.ndarray
    coordinates: np.ndarray  # lower triangular, with the same Gram matrix as X

    @classmethod
    def try_create(cls, X: Any, loss: int, n_problems: int) -> Self | None:
        """Return the basis, or None if it would be slower or ill-conditioned."""
        # A block costs about three logistic fits, and twice that with a squared loss.
        n_fits = min(n_problems, 3) * (1 if loss == LOGISTIC_LOSS else 2)
        if sp.issparse(X) or len(X) > min(_ROWS_PER_FIT * n_fits, X.shape[1] / 3):
            return None
        X = X.astype(FLOAT64, copy=False)
        gram = X @ X.T
        row_norms = np.sqrt(gram.diagonal())
        gram /= np.outer(row_norms, row_norms)
        upper, info = lapack.dpotrf(gram)
        if info or not np.isfinite(upper).all():
            return None
        inverse_condition, _ = lapack.dpocon(upper, abs(gram).sum(axis=0).max())
        if inverse_condition * _MAX_CONDITION_NUMBER < 1:
            return None
        return cls(X, (upper * row_norms).T)

    def expand_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert each row of `weights` from the basis to the features of X."""
        scores = self.coordinates @ weights.T
        coef = self._solve_min_norm(scores)
        # One step of iterative refinement corrects the rounding error.
        return coef + self._solve_min_norm(scores - self.X @ coef.T)

    def _solve_min_norm(self, scores: np.ndarray) -> np.ndarray:
        """Return the minimum-norm weights that produce each column of `scores`."""
        return lapack.dpotrs(self.coordinates.T, scores)[0].T @ self.X
