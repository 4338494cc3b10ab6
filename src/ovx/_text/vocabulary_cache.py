"""Counting the terms of a fitted vocabulary, which the user may mutate."""

from collections.abc import Mapping
from functools import partial
from operator import index
from typing import Any
from weakref import finalize

import numpy as np

from ovx import _core
from ovx._kernels import text as text_kernels
from ovx._text.analyzer_plan import build_analyzer_plan
from ovx._text.term_counting import (
    Counters,
    TermCounterPool,
    concatenate_csr_chunks,
    get_kernel_dtype,
)

# Approximate costs per term: a dict lookup, a copy into a kernel table, and a
# fingerprint check.
_LOOKUP_SECONDS, _COPY_SECONDS, _CHECK_SECONDS = 50e-9, 80e-9, 5e-9


def get_term_columns(vocabulary: Mapping[Any, int]) -> np.ndarray:
    """Return each term's column as int32. An out-of-range column stays out of range."""
    columns = np.fromiter(map(index, vocabulary.values()), np.int64, len(vocabulary))
    return columns.clip(-1, len(vocabulary)).astype(np.int32)


class _VocabularyTable:
    """A copy of a vocabulary that threads can read without the GIL."""

    def __init__(self, vocabulary: dict[Any, int]) -> None:
        self.fingerprint, self.vocabulary = _core.Fingerprint(), vocabulary
        self.fingerprint.add_content(vocabulary)
        self.aliases: dict[Any, int] = {}
        keys, offsets = text_kernels.encode_terms(vocabulary, self.aliases)
        self.terms = text_kernels.build_intern_table(keys, offsets)
        self.columns = get_term_columns(vocabulary)


class _VocabularyCache:
    """The cached table of one vectorizer, stored outside its pickled state."""

    table: _VocabularyTable | None = None
    lookup_seconds = 0.0  # estimated dict lookup time since the last table build

    def get_table(
        self, vocabulary: dict[Any, int], n_terms: float
    ) -> _VocabularyTable | None:
        """Return an up-to-date table, or None to look up `n_terms` in the dict.

        A table is built when `lookup_seconds` reaches its estimated build time.
        """
        seconds, table = n_terms * _LOOKUP_SECONDS, self.table
        has_default = hasattr(vocabulary, "__missing__")
        if has_default or seconds < len(vocabulary) * _CHECK_SECONDS:
            return None
        if not (
            table
            and table.vocabulary is vocabulary
            and table.fingerprint.is_unchanged()
        ):
            self.table = None
            self.lookup_seconds += seconds
            if self.lookup_seconds < len(vocabulary) * _COPY_SECONDS:
                return None
            self.table = table = _VocabularyTable(vocabulary)
            self.lookup_seconds = 0
        return None if table.aliases else table  # non-string terms require the dict


_CACHES: dict[int, _VocabularyCache] = {}  # by `id`: a vectorizer may be unhashable


def _get_cache(vectorizer: object) -> _VocabularyCache:
    if (key := id(vectorizer)) not in _CACHES:
        _CACHES[key] = _VocabularyCache()
        finalize(vectorizer, _CACHES.pop, key, None)
    return _CACHES[key]


def count_fixed_vocabulary(
    vectorizer: Any,
    raw_documents: Any,
    weighting: text_kernels.TfidfWeighting,
    dtype: Any,
) -> Any:
    """Return the weighted document-term matrix for `vectorizer.vocabulary_`."""
    plan, vocabulary = build_analyzer_plan(vectorizer), vectorizer.vocabulary_
    vocabulary = vocabulary if isinstance(vocabulary, dict) else dict(vocabulary)
    config, cache = plan.config, _get_cache(vectorizer)
    aliases: dict[Any, int] = {}

    def create_counters(table: _VocabularyTable | None) -> Counters:
        counter = config.create_counter()
        if table:
            counter.use_table(table.terms, table.columns, weighting)
        else:
            counter.use_dict(vocabulary, aliases, weighting)
        return (counter,)

    chunks = []
    for batch in plan.iter_batches(vectorizer, raw_documents, aliases):
        size = batch.estimate_size()
        table = cache.get_table(vocabulary, size * config.terms_per_byte)
        pool = TermCounterPool(partial(create_counters, table), get_kernel_dtype(dtype))
        seconds, n_jobs = size * config.seconds_per_byte, None if table else 1
        chunks += [rows for rows, _ in pool.count_all(batch, seconds, True, n_jobs)]
    return concatenate_csr_chunks(chunks, len(vocabulary), dtype)
