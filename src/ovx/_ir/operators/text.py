"""Text vectorization operators, whose state is stored in NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ovx._inputs.batch import (
    InputBatch,
    InputSignature,
    KernelInput,
    NumericInput,
    check_row_count,
)
from ovx._inputs.numeric import read_csr
from ovx._inputs.text import (
    DocumentBatch,
    TextDecoding,
    iter_document_batches,
    read_documents,
)
from ovx._ir.errors import check_array, check_value
from ovx._ir.node import Node, Operator
from ovx._kernels import labels as label_kernels
from ovx._kernels import text as text_kernels
from ovx._text.analyzer_config import AnalyzerConfig
from ovx._text.term_counting import (
    MAX_CHUNK_DOCUMENTS,
    TermCounterPool,
    concatenate_csr_chunks,
    get_chunk_document_count,
)
from ovx._text.unicode_tables import ACCENT_STRIPPERS
from ovx._utils import thread_pool

# A counter that has processed more characters at once is freed, to save memory.
_MAX_CACHED_COUNTER_SIZE = 1 << 22


@dataclass(frozen=True, eq=False)
class VectorizerState:
    """One vectorizer: its tokenization, its vocabulary and its weighting."""

    config: AnalyzerConfig
    terms: np.ndarray  # concatenated UTF-8 bytes
    term_offsets: np.ndarray  # end offset of each term in `terms`
    columns: np.ndarray  # column index of each term
    is_binary: bool
    is_sublinear: bool = False
    idf: np.ndarray | None = None
    norm: int = 0  # 1, 2, or 0 for none
    weight: float = 1.0  # entry of `FeatureUnion.transformer_weights`
    is_float32: bool = False  # Round values to float32, even in a float64 union.

    def __post_init__(self) -> None:
        shape = (np.size(self.columns),)
        check_array("columns", self.columns, shape, "i4")
        check_array("term_offsets", self.term_offsets, shape, "i8")
        check_array("terms", self.terms, (self.term_offsets[-1],), "u1")
        if self.idf is not None:
            check_array("idf", self.idf, shape)
        accents = self.config.accents
        check_value("strip_accents", accents, accents in ACCENT_STRIPPERS)

    @cached_property
    def _table(self) -> label_kernels.InternTable:
        """The term hash table. Not serialized, because hashes are per-process."""
        return text_kernels.build_intern_table(self.terms, self.term_offsets)

    def create_counter(self) -> text_kernels.NgramCounter:
        weighting = text_kernels.TfidfWeighting(
            self.is_binary,
            self.is_sublinear,
            self.idf,
            self.norm,
            self.weight,
            self.is_float32,
        )
        counter = self.config.create_counter()
        counter.use_table(self._table, self.columns, weighting)
        return counter


@dataclass(frozen=True, eq=False)
class TextVectorize(Operator):
    """The concatenated CSR columns of `vectorizers`."""

    input_kind = output_kind = "container"

    vectorizers: tuple[VectorizerState, ...]
    dtype: str  # "float32", "float64" or "int64"
    encoding: str
    decode_error: str
    estimator_name: str  # for `describe`

    def __post_init__(self) -> None:
        check_value("n_features", self.n_features, self.n_features > 0)

    @cached_property
    def n_features(self) -> int:
        return sum(len(state.columns) for state in self.vectorizers)

    def infer_column_count(self, *inputs: Node) -> int:
        return self.n_features

    def transform(self, X: Any) -> Any:
        """Return the matrix of all rows, for a downstream transformer."""
        return self.count_all(self._read_documents(X), None)

    def count_all(self, documents: DocumentBatch, n_jobs: int | None) -> Any:
        seconds = documents.estimate_size() * self._seconds_per_byte
        chunks = self._counters.count_all(documents, seconds, True, n_jobs)
        matrices = [matrix for matrix, _ in chunks]
        return concatenate_csr_chunks(matrices, self.n_features, self._dtype)

    def create_batch(self, X: Any, is_numeric: bool, n_jobs: int | None) -> InputBatch:
        """Return a batch that vectorizes each chunk of `X` when it is fetched."""
        documents = self._read_documents(X)
        numeric = self._create_numeric_input(documents) if is_numeric else None
        return _TextInputBatch(
            X, documents.n_rows, numeric, n_jobs, operator=self, documents=documents
        )

    def iter_batches(self, stream: Iterator[Any]) -> Iterator[DocumentBatch]:
        """Yield at least one batch, so that an empty `stream` is rejected."""
        batches = iter_document_batches(stream, self._decoding)
        yield next(batches, None) or read_documents([], self._decoding)
        yield from batches

    def _create_numeric_input(self, documents: DocumentBatch) -> NumericInput:
        n_rows, n_bytes = documents.n_rows, documents.estimate_size()
        seconds = n_bytes * self._seconds_per_byte
        if seconds < thread_pool.MIN_PARALLEL_SECONDS and n_rows <= MAX_CHUNK_DOCUMENTS:
            matrix = self._counters.count(documents, 0, n_rows, False)[0]
            return read_csr(matrix)

        def fetch_chunk(start: int, stop: int) -> KernelInput:
            chunk = self._counters.count(documents, start, stop, False)[0]
            return chunk.data, chunk.indices, chunk.indptr

        n_terms = n_bytes * sum(v.config.terms_per_byte for v in self.vectorizers)
        return NumericInput(
            fetch_chunk,
            n_rows,
            self.n_features,
            int(n_terms / 2),  # the other terms are out-of-vocabulary or duplicates
            InputSignature.create(self._dtype, n_rows, is_sparse=True),
            max_chunk_rows=get_chunk_document_count(documents, seconds),
            fetch_seconds=seconds,
        )

    def _read_documents(self, X: Any) -> DocumentBatch:
        documents = X if type(X) is DocumentBatch else read_documents(X, self._decoding)
        check_row_count(documents.n_rows)
        return documents

    @cached_property
    def _dtype(self) -> np.dtype:
        return np.dtype(self.dtype)

    @cached_property
    def _decoding(self) -> TextDecoding:
        return TextDecoding(self.encoding, self.decode_error)

    @cached_property
    def _seconds_per_byte(self) -> float:
        return sum(state.config.seconds_per_byte for state in self.vectorizers)

    @cached_property
    def _counters(self) -> TermCounterPool:
        vectorizers = self.vectorizers  # capturing `self` creates a reference cycle
        return TermCounterPool(
            lambda: tuple(state.create_counter() for state in vectorizers),
            self._dtype,
            _MAX_CACHED_COUNTER_SIZE,
        )


@dataclass(kw_only=True)
class _TextInputBatch(InputBatch):
    """A batch whose `slice_rows` vectorizes documents for Python estimators."""

    operator: TextVectorize
    documents: DocumentBatch

    def slice_rows(self, start: int, stop: int) -> Any:
        fetch = self.documents.fetch
        chunk = DocumentBatch(
            stop - start,
            lambda first, last: fetch(start + first, start + last),
            self.documents.first_row + start,
        )
        return self.operator.count_all(chunk, self.n_jobs)
