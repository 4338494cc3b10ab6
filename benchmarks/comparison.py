"""Predicates that compare ovx's output (`actual`) with a baseline's (`expected`)."""

import numpy as np
import scipy.sparse as sp


def is_equal(actual, expected):
    """Return whether two dense or sparse outputs hold the same values."""
    if sp.issparse(actual) or sp.issparse(expected):
        return not (sp.csr_array(actual) != sp.csr_array(expected)).nnz
    return np.array_equal(actual, expected)


def has_same_labels(actual, expected, max_mismatch_rate=2e-3):
    """Return whether at most `max_mismatch_rate` of the labels differ.

    Rounding can change the label of a near tie, so one mismatch is always allowed
    unless there is only one row.
    """
    actual, expected = (
        Y.toarray() if sp.issparse(Y) else Y for Y in (actual, expected)
    )
    n_mismatches = np.count_nonzero(actual != np.reshape(expected, actual.shape))
    return n_mismatches <= max(max_mismatch_rate * actual.size, len(actual) > 1)


def has_close_scores(actual, expected, tolerance):
    """Return whether 99.5% of the rows agree within `tolerance` of their maximum."""
    row_max = abs(actual).max(axis=1, keepdims=True)
    is_close = abs(actual - expected) <= tolerance * row_max
    return is_close.all(axis=1).mean() >= 0.995  # rounding can flip a vote


def has_same_top_k(actual, expected):
    """Return whether two `(labels, scores)` pairs agree."""
    return has_same_labels(actual[0], expected[0]) and has_close_scores(
        actual[1], expected[1], 1e-4
    )
