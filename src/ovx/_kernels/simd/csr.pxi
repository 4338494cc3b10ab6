# A validated CSR matrix that threads share, and accumulation of its rows.


@cython.final
cdef class CheckedCsrMatrix:
    """A validated view of a CSR matrix. Arrays of the required dtypes are not copied.

    With `allow_float32`, float32 data is not converted to float64 either. Only
    `SparseSparseLinearStage` can read such a matrix.
    """

    cdef CsrView csr
    cdef bint has_narrow_data  # `csr.data` points to float32 in a float64 module
    cdef Py_ssize_t n_rows, n_columns
    cdef object owner

    def __init__(self, matrix, bint allow_float32=False):
        cdef cnp.ndarray data, indices, indptr
        self.owner = arrays.validate_csr(matrix, REAL, allow_float32)
        data, indices, indptr = self.owner
        self.n_rows, self.n_columns = matrix.shape
        self.has_narrow_data = cnp.PyArray_ITEMSIZE(data) != sizeof(real)
        self.csr = CsrView(
            <real*>data.data, <int32_t*>indices.data, <int64_t*>indptr.data
        )


cdef inline void scatter_add(
    const int32_t* indices, const weight_t* values, Py_ssize_t count, real factor,
    real* sums,
) noexcept nogil:
    """Compute `sums[indices] += factor * values`. The `indices` must be unique."""
    cdef Py_ssize_t j, k = 0
    cdef real* addresses[8]
    cdef real results[8]
    # All loads precede the stores, because some CPUs stall a load behind a store.
    while k + 8 <= count:
        for j in range(8):
            addresses[j] = sums + indices[k + j]
            results[j] = addresses[j][0] + factor * values[k + j]
        for j in range(8):
            addresses[j][0] = results[j]
        k += 8
    for k in range(k, count):
        sums[indices[k]] += factor * values[k]
