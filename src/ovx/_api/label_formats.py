"""The output formats of `predict_labels`.

Each formatter takes the `names` of all labels, the label `counts` of the rows, and the
concatenated label `columns` and `scores` of all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, Self

import numpy as np

from ovx._ir.operators.selection import build_csr_from_counts


def _format_lists(
    names: np.ndarray, counts: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> list[list[tuple[Any, float]]]:
    pairs = zip(names[columns].tolist(), scores.tolist(), strict=True)
    return [list(islice(pairs, count)) for count in counts.tolist()]


def _format_sparse(
    names: np.ndarray, counts: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> Any:
    return build_csr_from_counts(counts, columns, scores, len(names))


def _format_pandas(
    names: np.ndarray, counts: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> Any:
    import pandas as pd

    categories = _build_pandas_categorical(_CategoryCacheKey.from_names(names))
    labels = categories.take(columns)
    table = {"row": _expand_row_indices(counts), "label": labels, "score": scores}
    return pd.DataFrame(table, copy=False)


def _format_polars(
    names: np.ndarray, counts: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> Any:
    import polars as pl

    categories = _build_polars_enum(_CategoryCacheKey.from_names(names))
    labels = categories.gather(columns.view(np.uint32))
    table = {"row": _expand_row_indices(counts), "label": labels, "score": scores}
    return pl.DataFrame(table)


@dataclass(frozen=True)
class _CategoryCacheKey:
    """The key under which the categorical encoding of label names is cached."""

    content: tuple[str, bytes]  # dtype and data bytes (pointers for an object array)
    names: np.ndarray = field(compare=False)  # keeps the pointers in `content` valid

    @classmethod
    def from_names(cls, names: np.ndarray) -> Self:
        return cls((names.dtype.str, names.tobytes()), names.copy())


@lru_cache(maxsize=4)
def _build_pandas_categorical(key: _CategoryCacheKey) -> Any:
    import pandas as pd

    # Label names from a data frame's columns can contain duplicates.
    codes, categories = pd.Index(key.names.tolist(), tupleize_cols=False).factorize()
    return pd.Categorical.from_codes(codes, categories)


@lru_cache(maxsize=4)
def _build_polars_enum(key: _CategoryCacheKey) -> Any:
    import polars as pl

    strings = list(map(str, key.names.tolist()))  # a polars Enum requires strings
    return pl.Series(strings, dtype=pl.Enum(list(dict.fromkeys(strings))))


def _expand_row_indices(counts: np.ndarray) -> np.ndarray:
    """Repeat each row index `counts[row]` times, three times as fast as `np.repeat`."""
    offsets = counts.cumsum(dtype=np.int64)
    n_rows_ending = np.bincount(offsets)[:-1]
    return n_rows_ending.cumsum(out=n_rows_ending)


OUTPUT_FORMATTERS: dict[str, Callable[..., Any]] = {
    "list": _format_lists,
    "pandas": _format_pandas,
    "polars": _format_polars,
    "sparse": _format_sparse,
}
