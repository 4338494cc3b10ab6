"""Factorizing labels directly from Arrow buffers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ovx._inputs import arrow
from ovx._inputs.array import compute_indptr
from ovx._kernels import labels as label_kernels
from ovx._kernels import text as text_kernels
from ovx._labels.dtypes import to_label_list
from ovx._labels.encoded import EncodedLabels, concatenate_encoded
from ovx._utils.thread_limits import get_max_threads
from ovx._utils.thread_pool import parallel_for

# Formats that are factorized as fixed-width values: all numbers except float16, and
# nanosecond times, which Python's types cannot represent.
_LABEL_DTYPES = arrow.NUMERIC_DTYPES | {"tsn:": "M8[ns]", "tDn": "m8[ns]"}
del _LABEL_DTYPES["e"]
_MIN_ROWS_PER_THREAD = 1 << 15
_MIN_KERNEL_SORT_ROWS = 128  # Below this row count, Python's sort is faster.


def factorize_arrow(
    source: Any, is_multilabel: bool, sep: str | None = None
) -> EncodedLabels | None:
    """Factorize one label per element, or a set of labels if `is_multilabel`.

    Return None if `source` is empty, or its type must be read as Python objects.
    """
    if not (chunks := arrow.get_chunks(source)):
        return None
    factorize: Callable[..., EncodedLabels]
    values = chunks[0]
    is_delimited = is_multilabel and not arrow.is_list(values)
    if not is_multilabel:
        factorize = _factorize_values
    elif not is_delimited:
        factorize, values = _factorize_lists, values.child
    elif sep is not None:
        factorize = partial(_factorize_delimited, sep=sep)
    else:
        return None
    if not _has_label_format(values):
        return None
    if values.format in arrow.STRING_FORMATS and not is_delimited:
        # `_factorize_strings` is already multithreaded.
        parts = [factorize(chunk, 0, chunk.length) for chunk in chunks]
    else:
        parts = []
        for chunk in chunks:
            parts += _map_slices(partial(factorize, chunk), 0, chunk.length)
    return concatenate_encoded(parts)


def _has_label_format(array: Any) -> bool:
    if array.dictionary is not None:
        return _has_label_format(array.dictionary)
    return array.format in _LABEL_DTYPES or array.format in arrow.STRING_FORMATS


def _map_slices(
    function: Callable[[int, int], Any], start: int, stop: int
) -> list[Any]:
    """Return `function(start, stop)` for consecutive slices, computed in parallel.

    There is only one slice per thread, because each slice builds a label table.
    """
    if (max_threads := (stop - start) // _MIN_ROWS_PER_THREAD) <= 1:
        return [function(start, stop)]
    n_threads = min(get_max_threads(), max_threads)
    bounds = [start + (stop - start) * i // n_threads for i in range(n_threads + 1)]
    results: list[Any] = [None] * n_threads

    def process_slices(indices: Iterator[int]) -> None:
        for i in indices:
            results[i] = function(bounds[i], bounds[i + 1])

    parallel_for(range(n_threads), process_slices, n_threads)
    return results


def _factorize_values(array: Any, start: int, stop: int) -> EncodedLabels:
    if start == stop:
        return EncodedLabels([], np.empty(0, np.int32))
    is_null = arrow.get_null_mask(array, start, stop)
    if (dictionary := array.dictionary) is not None:
        labels, codes, _ = _factorize_values(dictionary, 0, dictionary.length)
        indices = _get_dictionary_indices(array, start, stop, is_null)
        codes = np.append(codes, np.int32(0))[indices]
    elif array.format in arrow.STRING_FORMATS:
        labels, codes = _factorize_strings(array, start, stop)
    else:
        table, dtype = label_kernels.InternTable(), _LABEL_DTYPES[array.format]
        values = arrow.get_values(array, dtype, start, stop)
        codes = label_kernels.factorize_array(table, values)
        labels = to_label_list(table.get_key_array(dtype))
    if is_null is None and dictionary is None:
        return EncodedLabels(labels, codes)
    if is_null is not None:
        codes[is_null] = len(labels)
    return EncodedLabels([*labels, None], codes).drop_unused_labels()


def _factorize_strings(
    array: Any, start: int, stop: int
) -> tuple[list[str], np.ndarray]:
    """Return labels and codes. Large inputs are merged and sorted before decoding."""

    def factorize_slice(start: int, stop: int) -> tuple[Any, np.ndarray]:
        table = label_kernels.InternTable()
        strings = arrow.get_string_view(array, start, stop)
        return table, label_kernels.factorize_strings(table, strings)

    parts = _map_slices(factorize_slice, start, stop)
    table, codes = parts[0]
    if stop - start < _MIN_KERNEL_SORT_ROWS:
        return table.decode_keys(), codes
    code_maps = [label_kernels.merge_tables(table, part) for part, _ in parts]
    order = np.arange(len(table), dtype=np.int64)
    label_kernels.sort_by_key(table, order)
    ranks = np.empty(len(table), np.int32)
    ranks[order] = np.arange(len(table))
    codes, offset = np.empty(stop - start, np.int32), 0
    for code_map, (_, local_codes) in zip(code_maps, parts, strict=True):
        label_kernels.remap_codes(local_codes, ranks[code_map], codes[offset:])
        offset += len(local_codes)
    return text_kernels.decode_terms(table, order, []), codes


def _get_dictionary_indices(
    array: Any, start: int, stop: int, is_null: np.ndarray | None
) -> np.ndarray:
    """Return the validated dictionary indices; a null maps to `dictionary.length`."""
    dtype, length = _LABEL_DTYPES[array.format], array.dictionary.length
    indices = arrow.get_values(array, dtype, start, stop).astype(np.intp)
    is_invalid = indices.view(np.uintp) >= length
    if is_null is not None:
        indices[is_null], is_invalid[is_null] = length, False
    if is_invalid.any():
        raise ValueError(
            f"The Arrow array has index {indices[is_invalid][0]}, which is out of "
            f"bounds for its dictionary of length {length}."
        )
    return indices


def _factorize_lists(array: Any, start: int, stop: int) -> EncodedLabels:
    offsets = arrow.get_list_offsets(array, start, stop)
    child_start, child_stop = int(offsets[0]), int(offsets[-1])
    labels, codes, _ = _factorize_values(array.child, child_start, child_stop)
    is_null = arrow.get_null_mask(array, start, stop)
    if is_null is None or not (lengths := np.diff(offsets))[is_null].any():
        return EncodedLabels(labels, codes, offsets - child_start)
    codes = codes[np.repeat(~is_null, lengths)]  # a null list can span child values
    indptr = compute_indptr(lengths * ~is_null)
    return EncodedLabels(labels, codes, indptr).drop_unused_labels()


def _factorize_delimited(array: Any, start: int, stop: int, sep: str) -> EncodedLabels:
    if array.format in arrow.STRING_FORMATS:
        table = label_kernels.InternTable()
        strings = arrow.get_string_view(array, start, stop)
        codes, lengths = label_kernels.split_strings(table, strings, sep)
        return EncodedLabels(table.decode_keys(), codes, compute_indptr(lengths))
    encoded = _factorize_values(array, start, stop)
    labels = encoded.labels
    if array.format == "f":  # float32(1.1) has extra digits if formatted as float64
        labels = list(np.array(labels, np.float32))
    return encoded.expand_labels(labels, sep)
