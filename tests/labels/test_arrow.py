"""Factorizing labels from Arrow buffers."""

import numpy as np
import pyarrow as pa
import pytest

from ovx import MultiLabelBinarizer


@pytest.mark.parametrize("offsets", [[0, 9, 2], [2, 1, 2], [0, -4, 2]])
def test_factorize_arrow_inconsistent_offsets_raises(offsets):
    offset_buffer = np.int32([0, 1, 2])
    buffers = [None, pa.py_buffer(offset_buffer)]
    children = [pa.array([5, 6])]
    arrays = [
        pa.Array.from_buffers(pa.list_(pa.int64()), 2, buffers, children=children),
        pa.Array.from_buffers(pa.string(), 2, [*buffers, pa.py_buffer(b"ab")]),
    ]
    offset_buffer[:] = offsets
    for array in arrays:
        with pytest.raises(ValueError, match="inconsistent"):
            MultiLabelBinarizer(sep="|").fit(array)


@pytest.mark.parametrize("index", [-1, 2])
def test_factorize_arrow_dictionary_index_out_of_range_raises(index):
    array = pa.DictionaryArray.from_arrays([0, index], ["a", "b"], safe=False)
    with pytest.raises(ValueError, match=f"index {index}, .* dictionary of length 2"):
        MultiLabelBinarizer(sep="|").fit(array)


def test_factorize_arrow_null_list_with_child_values_has_no_labels():
    is_null = pa.array([True, False])
    rows = pa.ListArray.from_arrays([0, 1, 2], ["x", "y"], mask=is_null)
    assert MultiLabelBinarizer().fit_transform(rows).tolist() == [[0], [1]]


@pytest.mark.parametrize("prefix", ["", "https://example.org/subjects/"])
def test_factorize_arrow_many_strings_sorts_like_python(prefix):
    """Many labels share a prefix, and some labels differ only in trailing NULs."""
    rng = np.random.default_rng(0)
    fragments = ["aaaaaaa", "a", "b", "\0", "\xe9", "\u4e2d"]
    rows = [
        [prefix + "".join(fragments[i] for i in rng.integers(6, size=size))]
        for size in rng.integers(6, size=900)
    ]
    binarizer = MultiLabelBinarizer()
    Y = binarizer.fit_transform(pa.array(rows))
    assert binarizer.classes_.tolist() == sorted({label for (label,) in rows})
    assert binarizer.inverse_transform(Y) == list(map(tuple, rows))
