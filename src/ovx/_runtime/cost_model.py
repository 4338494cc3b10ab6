"""Single-core time estimates, for selecting thread counts and exact algorithms."""

from typing import NamedTuple

import numpy as np

SCORE_SECONDS = 0.4e-9  # time of one pass over one score
TREE_STEP_SECONDS = 0.6e-9  # time of one comparison in a tree traversal
_WEIGHT_BYTES_PER_SECOND = 300e9  # throughput of a dense matrix product
_SPARSE_PENALTY = 4  # cost ratio of a stored CSR value to a dense value
# The limit on a second copy of the weights, in a layout that speeds up one algorithm.
MAX_DERIVED_BYTES = 24 << 20


class CostEstimate(NamedTuple):
    """The seconds that a stage takes per row, and per stored value of the input."""

    per_row: float = 0.0
    per_value: float = 0.0


def estimate_pass_cost(n_columns: int, n_passes: float = 1) -> CostEstimate:
    return CostEstimate(n_passes * n_columns * SCORE_SECONDS)


def estimate_product_cost(
    n_outputs: float, dtype: np.dtype, is_sparse: bool
) -> CostEstimate:
    """Estimate the cost of multiplying the input by `n_outputs` columns of weights."""
    per_value = n_outputs * dtype.itemsize / _WEIGHT_BYTES_PER_SECOND
    # Loading and storing the sums of a row costs about as much as 32 features.
    per_row = 32 * per_value + 4 * SCORE_SECONDS
    return CostEstimate(per_row, per_value * (_SPARSE_PENALTY if is_sparse else 1))
