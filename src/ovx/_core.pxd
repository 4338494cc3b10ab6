cimport cython


@cython.final
cdef class RawCsr:
    cdef readonly object data, indices, indptr
    cdef readonly tuple shape
