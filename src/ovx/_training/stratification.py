"""Cross-validation splits: multilabel stratification, and validation of `cv`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._kernels import labels as label_kernels

Split = tuple[np.ndarray, np.ndarray]  # the train and test row indices


def make_stratified_splits(Y: Any, rows: np.ndarray, n_folds: int) -> list[Split]:
    """Split `rows` into seeded folds that balance each label of the indicator `Y`."""
    if n_folds > len(rows):
        raise ValueError(
            f"cv={n_folds} requires at least as many rows as folds, got {len(rows)}."
        )
    # An extra label that is set on every row balances the fold sizes.
    Y = sp.hstack((sp.csr_array(Y)[rows], sp.csr_array(np.ones((len(rows), 1)))), "csr")
    labels, indptr = Y.indices.astype(np.int64), Y.indptr.astype(np.int64)
    inverse_counts = 1 / np.bincount(labels).clip(min=1)
    # Rows with rare labels are the most constrained, so they are assigned first.
    permutation = np.random.RandomState(0).permutation(len(rows)).astype(np.int64)
    rarity = np.maximum.reduceat(inverse_counts[labels], indptr[:-1])[permutation]
    order = permutation[np.argsort(-rarity, kind="stable")]
    folds = label_kernels.assign_folds(labels, indptr, order, inverse_counts, n_folds)
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(n_folds)]


def validate_splits(splits: Iterable[Any], n_rows: int) -> list[Split]:
    """Convert user-provided `splits` to arrays of row indices, or raise ValueError."""
    valid_splits = []
    for split in splits:
        if not hasattr(split, "__len__") or len(split) != 2:
            raise ValueError(
                f"Each split of `cv` must be a pair (train, test), got {split!r:.80}."
            )
        train, test = (_validate_row_indices(indices, n_rows) for indices in split)
        valid_splits.append((train, test))
    if not valid_splits:
        raise ValueError(
            "`cv` yielded no splits. A generator is exhausted by one fit: pass a list."
        )
    return valid_splits


def _validate_row_indices(indices: Any, n_rows: int) -> np.ndarray:
    try:
        rows = np.arange(n_rows)[np.asarray(indices)] if np.size(indices) else None
    except IndexError as error:
        raise ValueError(
            f"A split of `cv` is invalid for the {n_rows} rows of X: {error}."
        ) from None
    if rows is None or rows.ndim != 1 or not rows.size:
        raise ValueError(
            "Each split of `cv` must have non-empty 1D index arrays on both sides "
            f"(train and test), got {indices!r:.80}."
        )
    return rows
