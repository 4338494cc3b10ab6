"""The input of one prediction call, from which chunks of rows are fetched."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import indexable

from ovx._core import MIN_LARGE_BATCH_ROWS, MIN_MEDIUM_BATCH_ROWS, TILE_ROWS
from ovx._inputs.array import to_canonical_csr, validate_sparse
from ovx._inputs.containers import is_sized_frame, reject_unindexable
from ovx._inputs.dataframe import ColumnarSlice, is_pandas, is_polars
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._utils.sklearn_compat import count_rows, select_indices

# A chunk of rows as an input stage reads it: a 2-D array, separate columns, or the
# `data`, `indices` and sliced `indptr` of a CSR matrix.
KernelInput = np.ndarray | ColumnarSlice | tuple[np.ndarray, np.ndarray, np.ndarray]

MAX_CHUNK_ROWS = 1 << 16
MAX_CONVERTED_VALUES = 1 << 20  # maximum number of values in a copied chunk
KERNEL_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_CANONICAL_DTYPES = KERNEL_DTYPES - {np.dtype(np.float16)}
_CANONICAL_POLARS_DTYPES = frozenset(
    "Float32 Float64 Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64".split()
)


class InputSignature(NamedTuple):
    """The properties of the input on which an execution plan depends."""

    dtype: np.dtype = FLOAT64
    is_sparse: bool = False
    min_rows: int = 1  # the batch size class, which selects among algorithms
    # The dtype in which the model compares X with a threshold, if it is not `dtype`.
    comparison_dtype: np.dtype | None = None

    @classmethod
    def create(cls, dtype: np.dtype, n_rows: int, is_sparse: bool = False) -> Self:
        min_rows = 1
        if n_rows >= MIN_LARGE_BATCH_ROWS:
            min_rows = MIN_LARGE_BATCH_ROWS
        elif n_rows >= MIN_MEDIUM_BATCH_ROWS:
            min_rows = MIN_MEDIUM_BATCH_ROWS
        if dtype == np.float16:  # The kernels convert float16 to float32.
            return cls(FLOAT32, is_sparse, min_rows, dtype)
        return cls(dtype, is_sparse, min_rows)


class NumericInput(NamedTuple):
    """A matrix in kernel input format. The kernels validate the values."""

    fetch_chunk: Callable[[int, int], KernelInput]
    n_rows: int
    n_features: int
    n_stored_values: int
    signature: InputSignature
    matrix: Any = None  # the array or CSR matrix of all rows, if none is converted
    max_chunk_rows: int = MAX_CHUNK_ROWS
    fetch_seconds: float = 0.0  # estimated time to compute all rows


@dataclass
class InputBatch:
    """`X` for estimators that run in Python, and its `numeric` view for kernels."""

    X: Any
    n_rows: int
    numeric: NumericInput | None = None
    n_jobs: int | None = None
    # [estimator, row]. If given, only these scores are computed in Python.
    evaluation_mask: np.ndarray | None = None

    def slice_rows(self, start: int, stop: int) -> Any:
        """Return the rows from `start` to `stop`, in the caller's container type."""
        if stop - start == self.n_rows:
            return self._indexable
        return select_indices(self._indexable, slice(start, stop))

    @cached_property
    def score_cache(self) -> dict[Any, np.ndarray]:
        """Python scores of the current chunk that a second plan node will read."""
        return {}

    @cached_property
    def _indexable(self) -> Any:
        if not sp.issparse(self.X):
            return indexable(self.X)[0]
        # An estimator would sort a non-canonical matrix in place.
        X = validate_sparse(self.X)
        X = to_canonical_csr(X.T).T if X.format == "csc" else to_canonical_csr(X)
        # scikit-learn's trees reject 64-bit indices.
        if X.indices.itemsize > 4 and max(*X.shape, X.nnz) < 2**31:
            indices, indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            X = type(X)((X.data, indices, indptr), X.shape)
        return X


def get_float_dtype(dtype: np.dtype) -> np.dtype:
    """Return the float dtype of a product of `dtype` with float32."""
    max_itemsize = 4 if dtype.kind == "f" else 2
    return (
        FLOAT32 if dtype.kind in "biuf" and dtype.itemsize <= max_itemsize else FLOAT64
    )


def check_row_count(n_rows: int) -> None:
    if not n_rows:
        raise ValueError("Found X with 0 sample(s) while a minimum of 1 is required.")


def create_python_batch(X: Any, n_jobs: int | None = None) -> InputBatch:
    """Return a batch of any container of rows, for estimators that run in Python."""
    try:
        n_rows = count_rows(X)
    except TypeError:
        reject_unindexable(X, "X")  # Raises a more specific error.
        raise
    check_row_count(n_rows)
    return InputBatch(X, n_rows, None, n_jobs)


def is_canonical_input(X: Any) -> bool:
    """Whether an estimator's Python methods are known to read `X` as the kernels do.

    Only then may dispatch depend on the batch size. For example, XGBoost reads
    the codes of a pandas `category`, and the kernels read its values.
    """
    if type(X) is list and X and type(X[0]) in (list, tuple, np.ndarray):
        with suppress(ValueError):
            X = np.asarray(X)
    if sp.issparse(X):
        return X.dtype in _CANONICAL_DTYPES
    if is_polars(X):
        is_numeric = all(str(dtype) in _CANONICAL_POLARS_DTYPES for dtype in X.dtypes)
        return is_numeric and X.width > 0 and not any(X.null_count().row(0))
    if is_pandas(X) and is_sized_frame(X):
        return set(X.dtypes) <= _CANONICAL_DTYPES
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2:
        return X.dtype in _CANONICAL_DTYPES
    is_column = type(X) in (list, tuple, np.ndarray) or is_pandas(X)
    return is_column and np.iterable(X) and isinstance(next(iter(X), None), str)


def cast_batch(batch: InputBatch, dtype: np.dtype) -> InputBatch:
    """Return `batch`, with each chunk converted to `dtype` when it is fetched."""
    numeric = batch.numeric
    assert numeric

    def fetch_chunk(start: int, stop: int) -> KernelInput:
        chunk = numeric.fetch_chunk(start, stop)
        if not isinstance(chunk, tuple):
            return np.asarray(chunk, dtype)
        data, indices, indptr = chunk
        entries = slice(indptr[0], indptr[-1])
        return data[entries].astype(dtype), indices[entries], indptr - indptr[0]

    max_rows = MAX_CONVERTED_VALUES * numeric.n_rows // (numeric.n_stored_values + 1)
    cast_input = numeric._replace(
        fetch_chunk=fetch_chunk,
        signature=numeric.signature._replace(dtype=dtype),
        matrix=None,
        max_chunk_rows=min(max(TILE_ROWS, max_rows), numeric.max_chunk_rows),
    )
    return replace(batch, numeric=cast_input)
