"""The output operators, applied to user-supplied scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from ovx._inputs.array import materialize
from ovx._inputs.batch import InputBatch, cast_batch
from ovx._inputs.numeric import create_numeric_batch
from ovx._ir.lowering import compute_node
from ovx._ir.node import Node
from ovx._ir.operators.activations import NormalizedSigmoid
from ovx._ir.operators.input import create_input
from ovx._ir.operators.pairwise import (
    PairwiseCoupling,
    PairwiseVote,
    count_classes,
    count_pairs,
)
from ovx._kernels.dispatch import FLOAT64


def _read_scores(scores: Any) -> tuple[Node, InputBatch]:
    batch = create_numeric_batch(materialize(scores))
    assert batch.numeric
    if batch.numeric.signature.is_sparse:
        raise TypeError("The scores must be dense: implicit zeros are ambiguous.")
    return create_input(batch.numeric.n_features), batch


def _check_pair_count(pairs: Node) -> int:
    """Return the class count K for which `pairs` has K * (K - 1) / 2 columns."""
    n_pairs = pairs.n_columns or 0
    if count_pairs(n_classes := count_classes(n_pairs)) != n_pairs:
        raise ValueError(
            f"K classes need K(K-1)/2 columns, one for each pair, but got {n_pairs}."
        )
    return n_classes


def tally_votes(scores: Any) -> np.ndarray:
    """Count one-vs-one votes, breaking ties by summed confidence.

    Parameters
    ----------
    scores : array-like of shape (n_samples, K * (K - 1) / 2)
        Finite decision values of the pairs (0, 1), (0, 2), ..., (1, 2), ... A positive
        value is a vote for the higher class index.

    Returns
    -------
    ndarray of shape (n_samples, K)
        The votes of each class, plus its summed decision values mapped into
        (-1/3, 1/3).

    Examples
    --------
    >>> import ovx
    >>> ovx.tally_votes([[1.0, -2.0, -1.0]]).round(2).tolist()
    [[1.17, 2.22, -0.25]]
    """
    pairs, batch = _read_scores(scores)
    return compute_node(PairwiseVote(np.zeros(_check_pair_count(pairs)))(pairs), batch)


def normalize_scores(scores: Any) -> np.ndarray:
    """Convert one-vs-rest decision values to probabilities that sum to 1.

    Parameters
    ----------
    scores : array-like of shape (n_samples, K)
        Finite decision values, of any magnitude.

    Returns
    -------
    ndarray of shape (n_samples, K)
        The sigmoid of each value, divided by the sum of its row.
    """
    raw_scores, batch = _read_scores(scores)
    return compute_node(NormalizedSigmoid()(raw_scores), batch)


def couple_probabilities(p: Any) -> np.ndarray:
    """Estimate class probabilities from the pairwise probabilities `p`.

    This is the second method of Wu, Lin and Weng (2004), solved exactly.

    Parameters
    ----------
    p : array-like of shape (n_samples, K * (K - 1) / 2)
        The probability of class j in each pair (i, j): (0, 1), (0, 2), ..., (1, 2), ...

    Returns
    -------
    ndarray of shape (n_samples, K)
        Probabilities in float64, which sum to 1 in each row.
    """
    pairs, batch = _read_scores(p)
    _check_pair_count(pairs)
    numeric = cast_batch(batch, FLOAT64).numeric
    assert numeric

    def fetch_validated_chunk(start: int, stop: int) -> np.ndarray:
        chunk = np.asarray(numeric.fetch_chunk(start, stop))
        if not 0 <= (low := chunk.min()) <= (high := chunk.max()) <= 1:
            raise ValueError(
                "Probabilities must lie between 0 and 1, and not be NaN, but p has "
                f"values from {low} to {high}."
            )
        return chunk

    batch = replace(batch, numeric=numeric._replace(fetch_chunk=fetch_validated_chunk))
    return compute_node(PairwiseCoupling()(pairs), batch)
