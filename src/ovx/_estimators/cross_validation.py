"""Out-of-fold scores, from which thresholds are tuned."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import indexable

from ovx._estimators.fit_data import FitData
from ovx._training.stratification import Split, make_stratified_splits, validate_splits
from ovx._training.threshold_tuner import ThresholdTuner, iter_row_chunks
from ovx._utils.sklearn_compat import select_indices

ScoreFunction = Callable[[Any], np.ndarray]  # maps rows of X to per-label scores


def resolve_splits(cv: Any, data: FitData) -> list[Split]:
    """Return the splits of `cv`, which is a number of folds, a splitter, or splits."""
    if isinstance(cv, Integral):
        return make_stratified_splits(*_get_nonzero_weight_targets(data), int(cv))
    if isinstance(cv, str):
        raise ValueError(f"`cv` must be a number, a splitter or splits, got cv={cv!r}.")
    if hasattr(cv, "split"):
        cv = cv.split(data.X, _get_splitter_target(data), **data.splitter_params)
    return validate_splits(cv, data.n_rows)


def _get_nonzero_weight_targets(data: FitData) -> tuple[Any, np.ndarray]:
    """Return the label indicator and the row indices, without zero-weight entries."""
    if (weights := data.weights) is None:
        return data.Y, np.arange(data.n_rows)
    if weights.ndim == 1:
        return data.Y, np.flatnonzero(weights)
    Y = sp.csr_array(data.Y.multiply(weights))
    Y.eliminate_zeros()
    return Y, np.flatnonzero(weights.sum(axis=1))


def _get_splitter_target(data: FitData) -> Any:
    """Return y in its input format, sparse or dense. A dense single column is 1-D."""
    if data.has_sparse_target:
        return data.Y.tocsr()
    Y = data.Y.astype(np.int8).toarray()
    return Y if Y.shape[1] > 1 else Y.ravel()


def collect_held_out_scores(
    data: FitData,
    splits: list[Split],
    is_pairwise: bool,
    fit_fold: Callable[[FitData], ScoreFunction],
) -> ThresholdTuner:
    """Call `fit_fold` on each training set, and return a tuner with the test scores."""
    (X,), Y, weights = indexable(data.X), data.Y.tocsr(), data.weights
    weights = weights.tocsr() if sp.issparse(weights) else weights
    if is_pairwise and np.shape(X) != (data.n_rows,) * 2:
        raise ValueError(
            f"A precomputed kernel X must be a square matrix, got shape {np.shape(X)}."
        )

    def select_rows(rows: np.ndarray, train: np.ndarray) -> Any:
        subset = select_indices(X, rows)
        return select_indices(subset, train, axis=1) if is_pairwise else subset

    label_counts = np.diff(Y.indptr)
    n_positives = sum(int(label_counts[test].sum()) for _, test in splits)
    tuner = ThresholdTuner(Y.shape[1], n_positives)
    for fold_number, (train, test) in enumerate(splits, 1):
        name = f"fold {fold_number} of {len(splits)}"
        try:
            scorer = fit_fold(data.select_fold(name, select_rows(train, train), train))
            for rows in map(test.__getitem__, iter_row_chunks(len(test), Y.shape[1])):
                chunk_weights = None if weights is None else weights[rows]
                tuner.add(scorer(select_rows(rows, train)), Y[rows], chunk_weights)
        except Exception as error:
            error.add_note(
                f"Raised in {name}, while tuning the thresholds. If a rare "
                "label has too few samples in it, increase `cv` or remove the label."
            )
            raise
        del scorer  # Free this fold's models before fitting the next fold.
    return tuner
