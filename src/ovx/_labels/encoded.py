"""Integer-encoded labels, and building indicator matrices from them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ovx._inputs.array import build_csr, compute_indptr
from ovx._kernels import labels as label_kernels
from ovx._utils.thread_pool import parallel_for_rows

# Approximate single-core costs, which determine the number of threads.
_SECONDS_PER_DENSE_BYTE, _SECONDS_PER_SPARSE_LABEL = 2e-11, 3e-9


class EncodedLabels(NamedTuple):
    """Rows of labels, as indices into `labels`.

    Row i has the codes `codes[indptr[i]:indptr[i + 1]]`, or the single code `codes[i]`
    if `indptr` is None. `labels` may contain duplicates and missing values.
    """

    labels: list[Any]
    codes: np.ndarray
    indptr: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.codes) if self.indptr is None else len(self.indptr) - 1

    def drop_unused_labels(self) -> "EncodedLabels":
        is_used = np.zeros(len(self.labels), bool)
        is_used[self.codes] = True
        if is_used.all():
            return self
        labels = [self.labels[code] for code in np.flatnonzero(is_used)]
        codes = (np.cumsum(is_used, dtype=np.int32) - 1)[self.codes]
        return EncodedLabels(labels, codes, self.indptr)

    def expand_labels(
        self, replacements: list[Any], sep: str | None = None
    ) -> "EncodedLabels":
        """Replace label i by all labels in `replacements[i]`.

        Each replacement is a list, or a string that is split at `sep`.
        """
        labels, codes, indptr = label_kernels.factorize_object_rows(replacements, sep)
        offsets = compute_indptr(lengths := np.diff(indptr)[self.codes])
        shifts = np.repeat(indptr[self.codes] - offsets[:-1], lengths)
        codes = codes[shifts + np.arange(offsets[-1])]
        indptr = offsets if self.indptr is None else offsets[self.indptr]
        return EncodedLabels(labels, codes, indptr)


def concatenate_encoded(parts: Sequence[EncodedLabels]) -> EncodedLabels:
    """Concatenate the rows of `parts`. Either all or none must have an `indptr`."""
    if len(parts) == 1:
        return parts[0]
    labels: list[Any] = []
    codes = np.empty(sum(len(part.codes) for part in parts), np.int32)
    indptr_parts, offset = [np.zeros(1, np.int64)], 0
    for part in parts:
        np.add(part.codes, len(labels), out=codes[offset : offset + len(part.codes)])
        if part.indptr is not None:
            indptr_parts.append(part.indptr[1:] + offset)
        labels += part.labels
        offset += len(part.codes)
    indptr = np.concatenate(indptr_parts) if len(indptr_parts) > 1 else None
    return EncodedLabels(labels, codes, indptr)


def build_dense_indicator(
    encoded: EncodedLabels,
    columns: np.ndarray,
    n_columns: int,
    dtype: Any,
    pos_label: int = 1,
    neg_label: int = 0,
) -> np.ndarray:
    """Return a matrix with `pos_label` in column `columns[code]` for each row's codes.

    A code whose column is -1 is skipped.
    """
    shape = encoded.n_rows, n_columns
    out = np.full(shape, neg_label, dtype) if neg_label else np.zeros(shape, dtype)
    value, out_bytes = np.array([pos_label], dtype).view(np.uint8), out.view(np.uint8)

    def encode_chunks(chunks: Iterator[tuple[int, int]], _: int) -> None:
        for start, stop in chunks:
            label_kernels.encode_dense(
                encoded.codes, encoded.indptr, columns, value, out_bytes, start, stop
            )

    # Page faults dominate: the operating system zeroes each page on first access.
    seconds = out.nbytes * _SECONDS_PER_DENSE_BYTE
    parallel_for_rows(encoded.n_rows, encode_chunks, seconds)
    return out


def build_sparse_indicator(
    encoded: EncodedLabels,
    columns: np.ndarray,
    n_columns: int,
    dtype: Any,
    pos_label: int = 1,
) -> Any:
    """Like `build_dense_indicator`, but return a CSR matrix with sorted indices."""
    codes, offsets, n_rows = encoded.codes, encoded.indptr, encoded.n_rows
    indptr: Any = np.zeros(n_rows + 1, np.int32 if len(codes) < 2**31 else np.int64)
    if offsets is None:
        indices = label_kernels.encode_sparse_multiclass(codes, columns, indptr[1:])
    else:
        indices, finished_chunks = np.empty(len(codes), np.int32), []

        def encode_chunks(chunks: Iterator[tuple[int, int]], _: int) -> None:
            for start, stop in chunks:
                label_kernels.encode_sparse(
                    codes, offsets, columns, n_columns, indices, indptr[1:], start, stop
                )
                finished_chunks.append((start, stop))

        parallel_for_rows(n_rows, encode_chunks, len(codes) * _SECONDS_PER_SPARSE_LABEL)
        # Compact `indices`: skipped and duplicate labels leave gaps between chunks.
        for start, stop in sorted(finished_chunks):
            if gap := int(offsets[start] - indptr[start]):
                chunk_indices = indices[offsets[start] : indptr[stop]]
                indices[indptr[start] : indptr[stop] - gap] = chunk_indices
                indptr[start + 1 : stop + 1] -= gap
        indices = indices[: indptr[-1]]
    data = np.full(len(indices), pos_label, dtype)
    return build_csr(data, indices, indptr, n_columns)
