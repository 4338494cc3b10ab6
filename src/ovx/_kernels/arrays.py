"""NumPy preprocessing for the constructors of the SIMD kernels.

Each function runs once per model, so Python is as fast as Cython and avoids a build
for each instruction set and float type.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from ovx._kernels.inference import CsrLike

_MAX_CACHED_NODES = 1 << 17  # larger ensembles often miss the cache


def check_shape(name: str, array: np.ndarray, expected_shape: tuple[int, ...]) -> None:
    """Raise ValueError unless `array` has `expected_shape`."""
    if array.shape != expected_shape:
        raise ValueError(f"{name}.shape={array.shape} must be {expected_shape}.")


def check_bounds(name: str, values: np.ndarray, low: int, high: int) -> None:
    """Raise ValueError unless `low <= values <= high` holds for all `values`."""
    if values.size and not low <= values.min() <= values.max() <= high:
        raise ValueError(
            f"{name} ranges from {values.min()} to {values.max()}, but must be between "
            f"{low} and {high}."
        )


def cast(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return a contiguous copy in `dtype`, without a warning on overflow."""
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")


def round_down(thresholds: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Round to `dtype`, preserving `x > thresholds` for every `x` of that dtype."""
    with np.errstate(over="ignore"):
        rounded = np.array(thresholds, dtype, ndmin=1)
        is_above = rounded > np.array(thresholds, np.float64, ndmin=1)
        return np.nextafter(rounded, -np.inf, out=rounded, where=is_above)


def validate_csr(
    matrix: CsrLike, dtype: np.dtype, allow_float32: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the contiguous `data`, int32 `indices` and int64 `indptr` of `matrix`."""
    if allow_float32 and matrix.data.dtype == np.float32:
        dtype = matrix.data.dtype
    data = np.require(matrix.data, dtype, ["A", "C"])
    indices = np.require(matrix.indices, np.int32, ["A", "C"])
    indptr = np.require(matrix.indptr, np.int64, ["A", "C"])
    n_rows, n_columns = matrix.shape
    check_shape("matrix.data", data, (indices.size,))
    check_shape("matrix.indices", indices, (data.size,))
    check_shape("matrix.indptr", indptr, (n_rows + 1,))
    if n_rows < 0 or indptr[0] or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"matrix.indptr={indptr} must start at 0 and not decrease.")
    check_bounds("matrix.indptr", indptr[-1:], 0, data.size)
    check_bounds("matrix.indices", indices, 0, n_columns - 1)
    return data, indices, indptr


def validate_group_sizes(group_sizes: ArrayLike, n_columns: int) -> np.ndarray:
    """Return `group_sizes` as an intp array that partitions `n_columns` columns."""
    sizes = np.array(group_sizes, np.intp)
    if sizes.sum() != n_columns or sizes.min() <= 0:
        raise ValueError(
            f"group_sizes={sizes} must be positive and sum to n_columns={n_columns}."
        )
    return sizes


def build_segment_table(
    knots: ArrayLike, n_lanes: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `segments` and `segment_counts` of a `PiecewiseLinearTable`."""
    x, y = np.moveaxis(np.asarray(knots, np.float64), 1, 0)
    dx, dy = np.diff(x), np.diff(y)
    if not (x.size and (dx >= 0).all() and (dy >= 0).all()):
        raise ValueError(f"knots={knots!r} must be nonempty and nondecreasing.")
    columns, starts = np.nonzero(dy)
    positions = (dy > 0).cumsum(axis=1)[columns, starts] - 1
    n_padded, n_segments = -(-len(x) // n_lanes) * n_lanes, positions.max(initial=0) + 1
    segments = np.zeros((n_padded, n_segments, 4))
    segments[:, :, 0] = np.inf  # no input reaches an unused segment
    segments[: len(x), 0, 1] = y[:, 0]
    with np.errstate(all="ignore"):
        slopes = (dy[columns, starts] / dx[columns, starts]).clip(
            max=np.finfo(dtype).max
        )
        segments[columns, positions] = np.column_stack(
            (x[columns, starts], y[columns, starts], y[columns, starts + 1], slopes)
        )
        lane_major = np.moveaxis(segments.reshape(-1, n_lanes, n_segments, 4), 1, 3)
        table = np.ascontiguousarray(lane_major, dtype)
    is_used = (lane_major[:, :, 0] < np.inf).any(axis=2)
    return table, is_used.sum(axis=1, dtype=np.intp)


def build_tree_index(
    features: np.ndarray,
    node_counts: np.ndarray,
    tree_counts: np.ndarray,
    n_features: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """Validate the sizes of a tree ensemble, and index its trees and features.

    Return the `roots`, `tree_models`, `used_features`, `feature_slots` and
    `steps_per_row` of a `TraversalEnsemble`, which documents them.
    """
    node_counts = np.asarray(node_counts, np.int64)
    check_bounds("node_counts", node_counts, 1, len(features))
    check_bounds("len(features)", np.array(len(features)), 1, 2**31 - 1)
    check_bounds("n_features", np.array(n_features), 1, 2**30 - 1)
    check_shape("features", features, (int(node_counts.sum()),))
    check_bounds("features", features, -1, n_features - 1)
    tree_models = np.arange(len(tree_counts), dtype=np.int32).repeat(tree_counts)
    check_shape("node_counts", node_counts, tree_models.shape)
    is_used = np.zeros(n_features + 1, bool)  # leaves index the extra element
    is_used[features] = is_used[0] = True  # a leaf reads the first column
    is_used = is_used[:n_features]
    cache_penalty = 1 if len(features) < _MAX_CACHED_NODES else 3
    return (
        np.append(0, node_counts.cumsum()).astype(np.int32),
        tree_models,
        np.flatnonzero(is_used).astype(np.int32),
        np.where(is_used, is_used.cumsum() - 1, -1).astype(np.int32),
        # Trees are unbalanced, so a path is longer than log2 of the node count.
        cache_penalty * (2 + 1.5 * np.log2(node_counts)).sum(),
    )


def group_splits_by_slot(
    node_slots: np.ndarray, n_slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the split nodes sorted by feature slot, and the end of each group.

    `node_slots` has the feature slot of each node, or -1 for a leaf.
    """
    splits = np.flatnonzero(node_slots >= 0)
    # NumPy uses radix sort for narrow integers.
    slots = node_slots[splits].astype(np.min_scalar_type(n_slots))
    group_ends = np.bincount(slots, minlength=n_slots).cumsum()
    return splits[slots.argsort(kind="stable")], group_ends
