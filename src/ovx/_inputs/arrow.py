"""Zero-copy access to the buffers of Arrow arrays.

Each `array` is an array view of the Arrow C data interface, as returned by
`get_chunks`, and `start` and `stop` delimit a range of its elements.
"""

from typing import Any

import numpy as np

from ovx._kernels import labels as label_kernels

# These tables are keyed by the format strings of the Arrow C data interface.
NUMERIC_DTYPES = dict(
    zip("cCsSiIlLefg", "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(), strict=True)
)
STRING_FORMATS = "u", "U", "vu"
_OFFSET_DTYPES = {"u": "i4", "U": "i8", "+l": "i4", "+L": "i8"}


def get_chunks(source: Any) -> list[Any]:
    """Return the non-empty chunks of an object that exports Arrow data."""
    chunks = label_kernels.import_arrow_chunks(source)
    return [chunk for chunk in chunks if chunk.length]


def is_list(array: Any) -> bool:
    return array.format in ("+l", "+L") or array.format.startswith("+w:")


def get_values(array: Any, dtype: Any, start: int, stop: int) -> np.ndarray:
    """Return a view of buffer 1, which holds the values, offsets or string views."""
    n_bytes = (array.offset + stop) * np.dtype(dtype).itemsize if stop > start else 0
    return array.get_buffer(1, n_bytes).view(dtype)[array.offset + start :]


def get_null_mask(array: Any, start: int, stop: int) -> np.ndarray | None:
    """Return a mask of the null elements, or None if `array` declares no nulls."""
    if not array.null_count or not array.has_buffer(0):
        return None
    first_bit, stop_bit = array.offset + start, array.offset + stop
    bitmap = array.get_buffer(0, (stop_bit + 7) // 8)[first_bit // 8 :]
    bits = np.unpackbits(bitmap, bitorder="little")
    return bits[first_bit % 8 :][: stop - start] == 0


def find_first_null(array: Any) -> int | None:
    is_null = get_null_mask(array, 0, array.length)
    return int(is_null.argmax()) if is_null is not None and is_null.any() else None


def get_string_view(array: Any, start: int, stop: int) -> label_kernels.ArrowStringView:
    """Return a view of the strings in which each null is an empty string."""
    is_null = get_null_mask(array, start, stop)
    if array.format == "vu":
        # The buffers are: validity, views, any number of data buffers, their sizes.
        sizes = array.get_buffer(array.n_buffers - 1, 8 * (array.n_buffers - 3))
        sizes = sizes.view(np.int64).tolist()
        views = get_values(array, "V16", start, stop)
        if is_null is not None:
            views = views.copy()
            views[is_null] = bytes(16)
        buffers = [array.get_buffer(2 + i, size) for i, size in enumerate(sizes)]
        return label_kernels.ArrowStringView(buffers, views)
    dtype = _OFFSET_DTYPES[array.format]
    offsets = get_values(array, dtype, start, stop + 1)
    n_bytes = int(get_values(array, dtype, array.length, array.length + 1)[0])
    starts = offsets[:-1]
    stops = offsets[1:] if is_null is None else np.where(is_null, starts, offsets[1:])
    return label_kernels.ArrowStringView([array.get_buffer(2, n_bytes)], starts, stops)


def get_list_offsets(array: Any, start: int, stop: int) -> np.ndarray:
    """Return the `stop - start + 1` validated offsets of lists into `array.child`."""
    if dtype := _OFFSET_DTYPES.get(array.format):
        offsets = get_values(array, dtype, start, stop + 1).astype(np.int64)
    else:  # a fixed-size list, whose format is "+w:<size>"
        offsets = (array.offset + np.arange(start, stop + 1)) * int(array.format[3:])
    is_in_bounds = offsets[0] >= 0 and offsets[-1] <= array.child.length
    if not is_in_bounds or np.count_nonzero(offsets[1:] < offsets[:-1]):
        raise ValueError(
            f"The Arrow list array has inconsistent offsets={offsets}: they must be "
            f"non-decreasing and between 0 and {array.child.length}."
        )
    return offsets
