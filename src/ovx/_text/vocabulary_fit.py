"""Learning a vocabulary and counting its terms in a single pass over the documents."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from ovx._kernels import text as text_kernels
from ovx._text.analyzer_plan import build_analyzer_plan, is_binary
from ovx._text.term_counting import (
    CountedChunk,
    Counters,
    TermCounterPool,
    concatenate_csr_chunks,
    get_kernel_dtype,
)
from ovx._utils.thread_limits import get_max_threads
from ovx._utils.thread_pool import parallel_for


def fit_vocabulary(vectorizer: Any, raw_documents: Any) -> tuple[dict[Any, int], Any]:
    """Return the sorted vocabulary, and the document-term matrix of counts.

    The vocabulary is already limited by `min_df`, `max_df` and `max_features`.
    """
    aliases: dict[Any, int] = {}
    chunks = _count_all_terms(vectorizer, raw_documents, aliases)
    counters = list(dict.fromkeys(counter for _, (counter,) in chunks))
    if not any(len(counter.table) for counter in counters):
        raise ValueError(
            "empty vocabulary; perhaps the documents only contain stop words"
        )
    # Each counter has assigned local codes to its terms. Merge them into `table`.
    local_counts = [counter.get_term_frequencies() for counter in counters]
    table = counters[0].table
    code_maps = {c: text_kernels.merge_tables(table, c.table) for c in counters}
    document_counts, term_counts = frequencies = np.zeros((2, len(table)), np.int64)
    for code_map, counts in zip(code_maps.values(), local_counts, strict=True):
        frequencies[:, code_map] += counts

    n_documents = sum(rows.shape[0] for rows, _ in chunks)
    codes = _filter_by_document_count(vectorizer, document_counts, n_documents)
    if aliases:
        terms = text_kernels.decode_terms(table, codes, list(aliases))
        codes = codes[sorted(range(len(terms)), key=terms.__getitem__)]
    else:
        text_kernels.sort_by_key(table, codes)
    if vectorizer.max_features is not None and len(codes) > vectorizer.max_features:
        counts = document_counts if is_binary(vectorizer) else term_counts
        codes = codes[_select_top_terms(vectorizer, counts[codes])]
    terms = text_kernels.decode_terms(table, codes, list(aliases))

    columns = np.full(len(table), -1, np.int32)
    columns[codes] = np.arange(len(codes))
    column_maps = {counter: columns[code_maps[counter]] for counter in counters}
    X = _remap_and_concatenate(chunks, column_maps, len(terms), vectorizer.dtype)
    return dict(zip(terms, range(len(terms)), strict=True)), X


def _count_all_terms(
    vectorizer: Any, raw_documents: Any, aliases: dict[Any, int]
) -> list[CountedChunk]:
    plan = build_analyzer_plan(vectorizer)

    def create_counters() -> Counters:
        counter = plan.config.create_counter()
        counter.use_growing_table(
            text_kernels.TfidfWeighting(binary=bool(vectorizer.binary))
        )
        return (counter,)

    pool, chunks = TermCounterPool(create_counters, np.dtype(np.int64)), []
    for batch in plan.iter_batches(vectorizer, raw_documents, aliases):
        seconds = batch.estimate_size() * plan.config.seconds_per_byte
        chunks += pool.count_all(batch, seconds, should_sort=False)
    return chunks


def _filter_by_document_count(
    vectorizer: Any, counts: np.ndarray, n_documents: int
) -> np.ndarray:
    """Return the codes of the terms whose `counts` satisfy `min_df` and `max_df`."""
    min_count, max_count = (
        limit if isinstance(limit, Integral) else limit * n_documents
        for limit in (vectorizer.min_df, vectorizer.max_df)
    )
    if max_count < min_count:
        raise ValueError("max_df corresponds to < documents than min_df")
    codes = np.flatnonzero((min_count <= counts) & (counts <= max_count))
    if not len(codes):
        raise ValueError(
            "After pruning, no terms remain. Try a lower min_df or a higher max_df."
        )
    return codes.astype(np.int64, copy=False)


def _select_top_terms(vectorizer: Any, counts: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the `max_features` largest `counts`."""
    # Ties break as in scikit-learn only if NumPy sorts equal values of the same dtype.
    counts = counts.astype(np.zeros(1, vectorizer.dtype).sum().dtype)
    return np.sort((-counts).argsort()[: vectorizer.max_features])


def _remap_and_concatenate(
    chunks: list[Any],
    column_maps: dict[text_kernels.NgramCounter, np.ndarray],
    n_columns: int,
    dtype: Any,
) -> Any:
    """Return one matrix, remapped by `column_maps`. This overwrites `chunks`."""
    kernel_dtype = get_kernel_dtype(dtype)

    def remap_chunks(indices: Iterator[int]) -> None:
        accumulator = text_kernels.SparseAccumulator()
        for i in indices:
            rows, (counter,) = chunks[i]
            # Replacing the chunk frees it, which lowers the peak memory.
            chunks[i] = text_kernels.remap_columns(
                rows, column_maps[counter], accumulator, n_columns, kernel_dtype
            )

    n_threads = min(get_max_threads(), len(chunks)) if len(chunks) > 1 else 1
    parallel_for(range(len(chunks)), remap_chunks, n_threads)
    return concatenate_csr_chunks(chunks, n_columns, dtype)
