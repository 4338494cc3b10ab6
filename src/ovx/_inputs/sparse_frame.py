"""Reading pandas frames that have sparse columns without densifying them."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from ovx._inputs.array import to_dense


def is_sparse_dtype(dtype: object) -> bool:
    return hasattr(dtype, "fill_value") and hasattr(dtype, "subtype")


class SparseFrame(NamedTuple):
    """The explicitly stored values of a frame, and the fill value of each column."""

    stored: sp.csr_array
    fill_values: np.ndarray

    @classmethod
    def from_pandas(cls, frame: Any) -> Self:
        """Convert `frame`; a non-numeric column raises scikit-learn's ValueError."""
        values, rows, raw_fills = [], [], []
        all_rows = np.arange(len(frame), dtype=np.int32)
        for _, series in frame.items():
            column = series.array
            if is_sparse_dtype(column.dtype) and column.dtype.subtype.kind in "biuf":
                values.append(column.sp_values)
                rows.append(column.sp_index.to_int_index().indices)
                raw_fills.append(column.fill_value)
            else:
                dense = np.asarray(column) if is_sparse_dtype(column.dtype) else series
                values.append(_to_numeric_array(dense))
                rows.append(all_rows)
                raw_fills.append(0)
        fill_values = np.array(
            [fill if np.isscalar(fill) else np.nan for fill in raw_fills], float
        )
        data = np.concatenate(values)
        if data.dtype.kind != "f" and np.isnan(fill_values).any():
            data = data.astype(np.float64)
        data = data.astype(np.float32) if data.dtype == np.float16 else data
        indptr = np.cumsum([0, *map(len, values)])
        matrix = sp.csc_array((data, np.concatenate(rows), indptr), frame.shape)
        return cls(matrix.tocsr(), fill_values.astype(data.dtype))

    @property
    def is_csr_equivalent(self) -> bool:
        """Whether `stored` equals the frame and has no NaN, which trees may reject."""
        return not (self.fill_values.any() or np.isnan(self.stored.data).any())

    def densify_rows(self, start: int, stop: int) -> np.ndarray:
        return to_dense(self.stored[start:stop], self.fill_values)


def _to_numeric_array(column: Any) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    return check_array(column, ensure_2d=False, ensure_all_finite=False, input_name="X")
