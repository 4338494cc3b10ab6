"""Reading dense or sparse matrices that have one column per label."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import build_csr, compute_indptr, to_canonical_csr


def to_array_or_csr(Y: Any) -> Any:
    """Return `Y` as a canonical CSR matrix if it is sparse, and else as an array."""
    return to_canonical_csr(Y) if sp.issparse(Y) else np.asarray(Y)


def get_stored_values(Y: Any) -> np.ndarray:
    return Y.data if sp.issparse(Y) else Y


def mask_to_csr(Y: Any, mask: np.ndarray) -> Any:
    """Return a CSR indicator of the entries of `Y` that `mask` selects.

    `Y` is an array or canonical CSR, and `mask` matches `get_stored_values(Y)`.
    """
    n_columns = Y.shape[1]
    if sp.issparse(Y):
        indices, indptr = Y.indices, Y.indptr
        if not mask.all():
            indices, indptr = indices[mask], compute_indptr(mask)[indptr]
    else:
        flat_indices = np.flatnonzero(mask)
        indptr = flat_indices.searchsorted(np.arange(len(Y) + 1) * n_columns)
        indices = flat_indices % max(n_columns, 1)
    dtype = np.int32 if max(len(indices), n_columns) < 2**31 else np.int64
    ones = np.ones(len(indices), np.int64)
    return build_csr(ones, indices.astype(dtype), indptr.astype(dtype), n_columns)
