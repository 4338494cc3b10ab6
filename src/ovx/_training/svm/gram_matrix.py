"""The kernel values between all rows of X, computed with matrix products.

The products are computed in fixed tiles of the upper triangle, and mirrored. BLAS
multiplies the densest columns of a sparse X. For distances, each column of a dense X
is first shifted so that its range includes 0, which avoids catastrophic cancellation.

If the problems have different rows, their gamma can differ. A shared matrix then holds
inner products or distances, and each problem applies the kernel to its submatrix.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import drop_empty_columns
from ovx._utils.thread_pool import parallel_for

TILE_SIZE = 384  # A square tile of this size fits in the CPU cache.
# A sparse column of higher density is faster in a dense product.
MAX_SPARSE_DENSITY = 0.08


def resolve_gamma(svm: Any, X: Any) -> Any:
    """Return the numeric value of `svm.gamma` for the training rows `X`."""
    if svm.gamma == "auto":
        return 1 / X.shape[1]
    if svm.gamma != "scale":
        return svm.gamma
    if sp.issparse(X):
        size = X.shape[0] * X.shape[1]
        variance = np.square(X.data).sum() / size - (X.data.sum() / size) ** 2
    else:
        variance = X.var()
    return 1 / (X.shape[1] * variance) if variance else 1.0


def apply_kernel(svm: Any, gamma: float, values: np.ndarray) -> None:
    """Convert `values` from `compute_gram_matrix` to kernel values, in place."""
    if svm.kernel == "linear":
        return
    with np.errstate(all="ignore"):  # `SVC.fit` reports an overflow
        if svm.kernel == "rbf":
            values *= -gamma
            np.exp(values, out=values)
            return
        values *= gamma
        values += svm.coef0
        if svm.kernel == "sigmoid":
            np.tanh(values, out=values)
        else:
            for start in range(0, len(values), 64):
                _raise_to_power(values[start : start + 64], svm.degree)


def _raise_to_power(values: np.ndarray, degree: int) -> None:
    """Exponentiate in place by squaring, which is much faster than `np.power`."""
    base = values.copy()
    values.fill(1)
    for bit in f"{degree:b}":
        values *= values
        if bit == "1":
            values *= base


def _remove_offsets(X: np.ndarray) -> np.ndarray:
    """Shift each column by the minimum offset such that its range includes 0.

    Unlike centering on the mean, this increases no magnitude, even with outliers.
    """
    offsets = np.clip(0, X.min(axis=0), X.max(axis=0))
    return X - offsets if offsets.any() else X


def _split_by_density(X: Any) -> tuple[np.ndarray, Any]:
    """Split the CSR matrix `X` into a dense array and CSR, by column density."""
    X = drop_empty_columns(X)[0]
    counts = np.bincount(X.indices, minlength=X.shape[1])
    is_dense = counts > MAX_SPARSE_DENSITY * X.shape[0]
    return X[:, is_dense].toarray(), X[:, ~is_dense]


def compute_gram_matrix(
    X: Any,
    use_distances: bool,
    transform_tile: Callable[[np.ndarray], None] | None = None,
    n_threads: int = 1,
) -> np.ndarray:
    """Return the inner products, or the squared distances, of all pairs of rows.

    `transform_tile` modifies each tile in place. The tiles are fixed, so the result
    does not depend on `n_threads`.
    """
    if sp.issparse(X):
        X_dense, X_sparse = _split_by_density(X)
        squared_norms = np.asarray(X.multiply(X).sum(axis=1)).ravel()
    else:
        X_dense, X_sparse = _remove_offsets(X) if use_distances else X, None
        squared_norms = np.einsum("ij,ij->i", X_dense, X_dense)
    n_rows = len(X_dense)
    chunks = [slice(start, start + TILE_SIZE) for start in range(0, n_rows, TILE_SIZE)]
    sparse_chunks = [] if X_sparse is None else [X_sparse[chunk] for chunk in chunks]
    matrix = np.empty((n_rows, n_rows))

    def fill_tile_columns(chunk_indices: Iterator[int]) -> None:
        for j in chunk_indices:
            columns = chunks[j]
            sparse_T = sparse_chunks[j].T.tocsr() if sparse_chunks else None
            for i, rows in enumerate(chunks[: j + 1]):
                tile = X_dense[rows] @ X_dense[columns].T
                if sparse_chunks:
                    tile += (sparse_chunks[i] @ sparse_T).toarray()
                if use_distances:
                    tile *= -2
                    tile += squared_norms[rows, None]
                    tile += squared_norms[columns]
                    if i == j:
                        np.fill_diagonal(tile, 0)
                if transform_tile:
                    transform_tile(tile)
                matrix[rows, columns] = tile
                if i != j:
                    matrix[columns, rows] = tile.T

    # Schedule the columns by decreasing tile count, for load balancing.
    order = reversed(range(len(chunks)))
    parallel_for(order, fill_tile_columns, min(n_threads, len(chunks)))
    return matrix
