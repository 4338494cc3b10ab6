"""Counting terms in chunks of documents, and concatenating the resulting rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ovx._inputs.array import build_csr
from ovx._inputs.text import DocumentBatch
from ovx._kernels import text as text_kernels
from ovx._utils.thread_limits import get_max_threads
from ovx._utils.thread_pool import parallel_for, parallel_for_rows

_CHUNK_SECONDS = 2e-3  # Target time per chunk, so its output fits in the CPU cache.
MAX_CHUNK_DOCUMENTS = 4096  # bounds a chunk if `estimate_size` underestimates
_MIN_PARALLEL_COPY_VALUES = 1 << 18

# One counter per vectorizer. Their output columns are concatenated.
Counters = tuple[text_kernels.NgramCounter, ...]
CountedChunk = tuple[text_kernels.RawCsr, Counters]


def get_chunk_document_count(batch: DocumentBatch, seconds: float) -> int:
    """Return the rows per chunk for a `batch` that takes `seconds` on one core."""
    n_rows = int(batch.n_rows * _CHUNK_SECONDS / max(seconds, _CHUNK_SECONDS))
    return min(max(n_rows, 1), MAX_CHUNK_DOCUMENTS)


def get_kernel_dtype(dtype: Any) -> np.dtype:
    """Return the dtype that the kernel writes when the final result has `dtype`."""
    return np.dtype(dtype if np.dtype(dtype) in (np.float32, np.float64) else np.int64)


class TermCounterPool:
    """A pool of counters, which threads cannot share because of their scratch memory.

    Counters that process more than `max_cached_size` characters in one call are
    discarded, to free that memory.
    """

    def __init__(
        self,
        create_counters: Callable[[], Counters],
        dtype: np.dtype,
        max_cached_size: float = np.inf,
    ) -> None:
        self._create_counters, self._dtype = create_counters, dtype
        self._max_cached_size = max_cached_size
        self._idle_counters: list[Counters] = []

    def count(
        self, batch: DocumentBatch, start: int, stop: int, should_sort: bool
    ) -> CountedChunk:
        """Return the CSR rows of documents `start` to `stop`, and the counters used.

        `should_sort` sorts the column indices of each row.
        """
        views = batch.fetch(start, stop)
        try:
            counters = self._idle_counters.pop()
        except IndexError:
            counters = self._create_counters()
        try:
            rows = text_kernels.count_terms(counters, views, self._dtype, should_sort)
        except text_kernels.InvalidDocumentError as error:
            reason, row = error.args[0], batch.first_row + start + error.args[1]
            raise ValueError(f"Row {row} cannot be read: {reason}.") from None
        if views.size <= self._max_cached_size:
            self._idle_counters.append(counters)
        return rows, counters

    def count_all(
        self,
        batch: DocumentBatch,
        seconds: float,
        should_sort: bool,
        n_jobs: int | None = None,
    ) -> list[CountedChunk]:
        """Return the `count` results in row order. `seconds` is single-core time."""
        results = {}

        def count_chunks(chunks: Iterator[tuple[int, int]], _: int) -> None:
            for start, stop in chunks:
                results[start] = self.count(batch, start, stop, should_sort)

        n_jobs = 1 if batch.needs_gil else n_jobs
        max_rows = get_chunk_document_count(batch, seconds)
        parallel_for_rows(batch.n_rows, count_chunks, seconds, n_jobs, max_rows)
        return [results[start] for start in sorted(results)]


def concatenate_csr_chunks(
    chunks: Sequence[text_kernels.RawCsr], n_columns: int, dtype: Any
) -> Any:
    """Return the rows of all `chunks` as one SciPy matrix."""
    offsets = np.cumsum([0, *(len(chunk.data) for chunk in chunks)]).tolist()
    row_offsets = np.cumsum([0, *(chunk.shape[0] for chunk in chunks)]).tolist()
    n_values = offsets[-1]
    index_dtype = np.int32 if n_values < 2**31 else np.int64
    data, indices = np.empty(n_values, dtype), np.empty(n_values, index_dtype)
    indptr = np.zeros(row_offsets[-1] + 1, index_dtype)

    def copy_chunks(chunk_indices: Iterator[int]) -> None:
        for i in chunk_indices:
            chunk, start, stop = chunks[i], offsets[i], offsets[i + 1]
            _check_overflow(chunk.data, data.dtype)
            data[start:stop], indices[start:stop] = chunk.data, chunk.indices
            rows = slice(row_offsets[i] + 1, row_offsets[i + 1] + 1)
            indptr[rows] = chunk.indptr[1:] + start

    n_threads = get_max_threads() if n_values > _MIN_PARALLEL_COPY_VALUES else 1
    parallel_for(range(len(chunks)), copy_chunks, n_threads)
    return build_csr(data, indices, indptr, n_columns)


def _check_overflow(counts: np.ndarray, dtype: np.dtype) -> None:
    can_overflow = dtype.kind in "iu" and dtype.itemsize < 8
    if can_overflow and (max_count := counts.max(initial=0)) > np.iinfo(dtype).max:
        raise ValueError(
            f"A term occurs {max_count} times in one document, which overflows "
            f"dtype={dtype}."
        )
