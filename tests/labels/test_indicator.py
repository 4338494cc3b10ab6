"""Converting sparse matrices to canonical CSR."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from ovx._inputs.array import to_canonical_csr

DENSE_MATRIX = np.array([[1.0, 0.0, 2.0], [0.0, 4.0, 0.0]])


def make_csr(data, indices, indptr):
    """Return an unvalidated CSR array with `has_canonical_format=True`."""
    X = sp.csr_array(DENSE_MATRIX)
    X.data, X.indices, X.indptr = np.asarray(data), np.int32(indices), np.int32(indptr)
    X.has_canonical_format = True
    return X


NONCANONICAL_MATRICES = {
    "unsorted": make_csr([2.0, 1.0, 4.0], [2, 0, 1], [0, 2, 3]),
    "duplicates": make_csr([1.0, 2.0, 1.0, 3.0], [0, 2, 1, 1], [0, 2, 4]),
    "strided": make_csr(np.repeat([1.0, 2.0, 4.0], 2)[::2], [0, 2, 1], [0, 2, 3]),
    "CSC": sp.csc_array(DENSE_MATRIX),
}


def test_to_canonical_csr_canonical_input_is_not_copied():
    X = sp.csr_array(DENSE_MATRIX)
    assert to_canonical_csr(X) is X


@pytest.mark.parametrize("layout", NONCANONICAL_MATRICES)
def test_to_canonical_csr_noncanonical_input_returns_copy(layout):
    X = NONCANONICAL_MATRICES[layout]
    state, expected = pickle.dumps(X), sp.csr_array(DENSE_MATRIX)
    actual = to_canonical_csr(X)
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(actual, name), getattr(expected, name))
        assert getattr(actual, name).flags.c_contiguous
    assert pickle.dumps(X) == state


def test_to_canonical_csr_index_out_of_range_raises():
    with pytest.raises(ValueError, match="< 3"):
        to_canonical_csr(make_csr([1.0, 2.0, 4.0], [0, 3, 1], [0, 2, 3]))
