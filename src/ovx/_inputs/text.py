"""Reading documents from any container as batches for the text kernels."""

import reprlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from ovx._inputs import arrow
from ovx._inputs.containers import (
    get_arrow_source,
    get_single_column,
    require_iterable,
    to_indexable,
    to_python_objects,
)
from ovx._kernels import labels as label_kernels
from ovx._kernels import text as text_kernels

_ROWS_PER_SAMPLE = 8  # consecutive rows per sample in `estimate_size`
# Approximate limits on a batch from a stream, checked every `_ROWS_PER_READ` rows.
_MAX_BATCH_ROWS, _MAX_BATCH_CHARACTERS, _ROWS_PER_READ = 1 << 15, 1 << 22, 16
_MAX_BATCH_TOKENS = 1 << 16  # A batch of this size fits in the CPU cache.


class TextDecoding(NamedTuple):
    """The arguments of `bytes.decode`."""

    encoding: str = "utf-8"
    errors: str = "strict"


class DocumentBatch(NamedTuple):
    """Consecutive documents, starting at index `first_row` of the caller's input."""

    n_rows: int
    fetch: Callable[[int, int], text_kernels.DocumentViews]
    first_row: int = 0
    needs_gil: bool = False  # True if `fetch` holds the GIL too long to parallelize

    def estimate_size(self) -> float:
        """Estimate the total number of characters from evenly spaced samples."""
        if self.n_rows <= 2 * _ROWS_PER_SAMPLE:
            return self.fetch(0, self.n_rows).size + self.n_rows
        n_samples = 2 + min(self.n_rows // 256, 62)
        last_start = self.n_rows - _ROWS_PER_SAMPLE
        starts = (last_start * i // (n_samples - 1) for i in range(n_samples))
        size = sum(self.fetch(start, start + _ROWS_PER_SAMPLE).size for start in starts)
        return (size / (n_samples * _ROWS_PER_SAMPLE) + 1) * self.n_rows


def resolve_documents(raw_documents: Any) -> Any:
    """Validate `raw_documents`, and return a container whose items are documents."""
    if isinstance(raw_documents, str):
        raise ValueError(
            "Iterable over raw text documents expected, string object received."
        )
    documents = to_indexable(raw_documents, "raw_documents")
    require_iterable(documents, "raw_documents")
    return get_single_column(documents, "raw_documents")


def read_documents(raw_documents: Any, decoding: TextDecoding) -> DocumentBatch:
    """Return all documents as one batch, loading a stream into memory."""
    if type(raw_documents) is list:
        return _wrap_objects(raw_documents, decoding)
    documents = resolve_documents(raw_documents)
    batch = _wrap_indexable(documents, decoding)
    return batch or _wrap_objects(list(documents), decoding)


def iter_document_batches(
    stream: Iterator[Any], decoding: TextDecoding
) -> Iterator[DocumentBatch]:
    """Yield the documents of `stream` in batches of bounded size."""
    for first_row, rows in _split_stream(stream, _MAX_BATCH_CHARACTERS):
        yield _wrap_objects(rows, decoding, first_row)


def iter_text_batches(
    raw_documents: Any, decoding: TextDecoding, preprocess: Callable[[Any], Any] | None
) -> Iterator[DocumentBatch]:
    """Yield batches of the documents, after applying `preprocess` to each.

    Without `preprocess`, an indexable container is a single batch.
    """
    documents = resolve_documents(raw_documents)
    if preprocess is None and (batch := _wrap_indexable(documents, decoding)):
        yield batch
    else:
        yield from iter_document_batches(_map_rows(preprocess, documents), decoding)


def iter_token_batches(
    raw_documents: Any, tokenize: Callable[[Any], Any], aliases: dict[Any, int] | None
) -> Iterator[DocumentBatch]:
    """Yield batches of the tokens that `tokenize` returns for each document.

    `aliases` assigns integer ids to non-string tokens; if it is None, they raise.
    """
    documents = resolve_documents(raw_documents)
    stream = _map_rows(lambda document: list(tokenize(document)), documents)
    for first_row, rows in _split_stream(stream, _MAX_BATCH_TOKENS):
        yield _wrap_tokens(rows, aliases, first_row)


def _map_rows(function: Callable[[Any], Any] | None, documents: Any) -> Iterator[Any]:
    """Iterate over `documents` as Python objects, applying `function` if given."""
    # pandas and polars yield plain elements, but pyarrow wraps each in a scalar.
    is_series = hasattr(type(documents), "to_list")
    stream = iter(documents if is_series else to_python_objects(documents))
    if function is None:
        return stream
    return (_apply(function, document, row) for row, document in enumerate(stream))


def _split_stream(
    stream: Iterator[Any], max_length: int
) -> Iterator[tuple[int, list[Any]]]:
    """Yield `(first_row, rows)`, where the row lengths sum to about `max_length`."""
    first_row = total_length = 0
    rows: list[Any] = []
    while new_rows := list(islice(stream, _ROWS_PER_READ)):
        rows += new_rows
        total_length += sum(map(length_hint, new_rows))
        if total_length >= max_length or len(rows) >= _MAX_BATCH_ROWS:
            yield first_row, rows
            first_row, total_length, rows = first_row + len(rows), 0, []
    if rows:
        yield first_row, rows


def _make_missing_error(row: int) -> ValueError:
    return ValueError(
        "np.nan is an invalid document, expected byte or unicode string. "
        f"Row {row} has no text."
    )


def _apply(function: Callable[[Any], Any], document: Any, row: int) -> Any:
    """Return `function(document)`, adding the index `row` to any exception."""
    try:
        return function(document)
    except UnicodeDecodeError as error:
        error.reason += f", in row {row}"
        raise
    except Exception as error:
        if label_kernels.is_missing(document):
            raise _make_missing_error(row) from error
        error.add_note(f"Raised while processing row {row}.")
        raise


def _decode_document(decoding: TextDecoding, document: object, row: int) -> str:
    if isinstance(document, bytes):
        return _apply(lambda data: data.decode(*decoding), document, row)
    if isinstance(document, str):
        return document
    if label_kernels.is_missing(document):
        raise _make_missing_error(row)
    raise TypeError(
        f"A document must be str or bytes, but row {row} is of type "
        f"{type(document).__name__}: {reprlib.repr(document)}."
    )


def _to_list(container: Any) -> list[Any]:
    if type(container) is list:
        return container
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(type(container), method):
            return list(getattr(container, method)())
    return list(container)


def _wrap_indexable(documents: Any, decoding: TextDecoding) -> DocumentBatch | None:
    """Return a list, an array or a column as one batch, and None for a stream."""
    cls = type(documents)
    if cls in (list, tuple) or (isinstance(documents, np.ndarray) and documents.ndim):
        return _wrap_objects(documents, decoding)
    source = get_arrow_source(documents)
    chunks = [] if source is None else arrow.get_chunks(source)
    if chunks and all(chunk.format in arrow.STRING_FORMATS for chunk in chunks):
        return _wrap_arrow_strings(chunks)
    if hasattr(cls, "to_pylist"):
        documents.validate(full=True)
    elif not hasattr(cls, "to_list") or len(getattr(documents, "shape", ())) > 1:
        return None
    # Any other column is converted to Python objects one slice at a time.
    return _wrap_objects(getattr(documents, "array", documents), decoding)


def _wrap_objects(
    documents: Sequence[Any], decoding: TextDecoding, first_row: int = 0
) -> DocumentBatch:
    def fetch(start: int, stop: int) -> text_kernels.DocumentViews:
        objects, views = _to_list(documents[start:stop]), text_kernels.DocumentViews()
        if len(objects) != stop - start:
            raise RuntimeError("raw_documents changed size while it was being read.")
        if not views.add_texts(objects):
            decode = partial(_decode_document, decoding)
            rows = range(first_row + start, first_row + stop)
            views.add_texts(list(map(decode, objects, rows)))
        return views

    return DocumentBatch(len(documents), fetch, first_row)


def _wrap_arrow_strings(chunks: list[Any]) -> DocumentBatch:
    offsets = [0, *accumulate(chunk.length for chunk in chunks)]
    for offset, chunk in zip(offsets, chunks, strict=False):
        if (null_row := arrow.find_first_null(chunk)) is not None:
            raise _make_missing_error(offset + null_row)

    def fetch(start: int, stop: int) -> text_kernels.DocumentViews:
        views, index = text_kernels.DocumentViews(), bisect_right(offsets, start) - 1
        while start < stop:
            offset, end = offsets[index], min(stop, offsets[index + 1])
            strings = arrow.get_string_view(chunks[index], start - offset, end - offset)
            views.add_strings(strings)
            start, index = end, index + 1
        return views

    return DocumentBatch(offsets[-1], fetch)


def _wrap_tokens(
    rows: list[Any], aliases: dict[Any, int] | None, first_row: int
) -> DocumentBatch:
    def fetch(start: int, stop: int) -> text_kernels.DocumentViews:
        views = text_kernels.DocumentViews()
        views.add_tokens(rows[start:stop], aliases)
        return views

    return DocumentBatch(len(rows), fetch, first_row, needs_gil=True)
