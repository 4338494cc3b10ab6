"""Tuning a threshold for each label on user-supplied held-out scores."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from ovx._estimators.sample_weights import (
    check_nonzero_weights,
    multiply_weights,
    validate_label_weight,
    validate_sample_weight,
)
from ovx._inputs.array import to_canonical_csr, to_dense
from ovx._inputs.containers import to_indexable_table
from ovx._labels.indicator import get_stored_values
from ovx._labels.name_matching import get_indices_by_name, get_names
from ovx._labels.targets import validate_target
from ovx._training.threshold_tuner import AVERAGES, ThresholdTuner, iter_row_chunks


def _is_matrix_per_label(scores: Any) -> bool:
    is_sequence = isinstance(scores, list | tuple) or np.ndim(scores) == 3
    return is_sequence and len(scores) > 0 and np.ndim(scores[0]) == 2


def _select_positive_columns(matrices: Any, Y: Any) -> np.ndarray:
    """Return each label's probability, from one matrix per label."""
    shapes = sorted({np.shape(matrix) for matrix in matrices})
    n_rows, n_labels = (-1, -1) if Y is None else Y.shape
    if len(matrices) != n_labels or not set(shapes) <= {(n_rows, 1), (n_rows, 2)}:
        raise ValueError(
            f"`scores` has {len(matrices)} matrices of the shapes {shapes}. Expected "
            "one for each column of a 0/1 matrix Y, of shape (n_samples, 2)."
        )
    columns = np.column_stack([np.asarray(matrix)[:, -1] for matrix in matrices])
    # A model fitted on one class has only that column: assume the majority class in Y.
    has_one_class = np.array([np.shape(matrix)[1] == 1 for matrix in matrices])
    is_minority = np.bincount(Y.indices, minlength=n_labels) <= n_rows / 2
    columns[:, has_one_class & is_minority] = 0
    return columns


def tune_thresholds(
    Y: Any,
    scores: Any,
    average: str = "micro",
    *,
    sample_weight: Any = None,
    label_weight: Any = None,
) -> np.ndarray:
    """Tune a threshold for each label, to maximize F1 on unseen samples.

    `OneVsRestClassifier(threshold="micro")` does this within `fit`.

    Parameters
    ----------
    Y : array-like or sparse matrix of shape (n_samples, n_labels)
        The true labels, as 0 and 1.
    scores : array-like or sparse matrix of shape (n_samples, n_labels)
        Scores of held-out samples, as from `cross_val_predict`:
        probabilities if the model has them, else decision values. Data frames `Y` and
        `scores` are aligned by column name. In a sparse matrix, as from
        `predict_labels`, a label without a stored score exceeds no threshold. A list
        with a matrix for each label, as from `MultiOutputClassifier.predict_proba`,
        gives the probability of each label's second class.
    average : {"micro", "macro"}, default="micro"
        The F1 average to maximize. "micro" uses one global threshold for all labels.
        "macro" shrinks each label's optimal threshold toward the global threshold,
        with less shrinkage for labels with more positives.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each row.
    label_weight : array-like or sparse matrix, default=None
        A weight for each row and label, in the shape of `Y`. 0 excludes a score.

    Returns
    -------
    ndarray of shape (n_labels,)
        In the column order of `Y`, for the `threshold` of `OneVsRestClassifier`.
    """
    if average not in AVERAGES:
        raise ValueError(f'average must be "micro" or "macro", not {average!r}.')
    target = validate_target(Y)
    scores = to_indexable_table(scores, "scores")
    if _is_matrix_per_label(scores):
        scores = _select_positive_columns(scores, target.indicator)
    score_names = None if sp.issparse(scores) else get_names(scores)
    scores = check_array(
        to_canonical_csr(scores) if sp.issparse(scores) else scores,
        accept_sparse=True,
        dtype=[np.float64, np.float32],
        input_name="scores",
    )
    if (Y := target.indicator) is None or Y.shape != scores.shape:
        actual = "one class per row" if Y is None else f"shape {Y.shape}"
        raise ValueError(
            f"Y must be a 0/1 matrix with the shape of the scores, {scores.shape}, got "
            f"{actual}."
        )
    if target.names is not None and score_names is not None:
        scores = scores[:, get_indices_by_name(score_names, target.names, "`scores`")]
    weights = None
    if sample_weight is not None:
        weights = validate_sample_weight(sample_weight, Y.shape[0])
        check_nonzero_weights(weights, "`sample_weight`")
    if label_weight is not None:
        label_weight = validate_label_weight(label_weight, Y.shape, target.names)
        weights = multiply_weights(label_weight, weights)
        check_nonzero_weights(get_stored_values(weights), "`label_weight`")
        weights = weights.tocsr() if sp.issparse(weights) else weights
    tuner = ThresholdTuner(Y.shape[1], Y.nnz)
    for rows in iter_row_chunks(*Y.shape):
        chunk_weights = None if weights is None else weights[rows]
        tuner.add(to_dense(scores[rows], fill_value=-np.inf), Y[rows], chunk_weights)
    values = get_stored_values(scores)
    are_probabilities = values.min(initial=0) >= 0 and values.max(initial=0) <= 1
    default_threshold = 0.5 if are_probabilities else 0.0
    result = tuner.compute_thresholds(average, are_probabilities, default_threshold)
    return result["thresholds"]
