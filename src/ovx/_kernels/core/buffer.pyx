"""A byte buffer that grows without the GIL, and NumPy views of external memory."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc

cnp.import_array()


cdef object view_bytes(const void* data, Py_ssize_t size, object owner):
    """Return `size` bytes at `data` as a uint8 array that references `owner`."""
    cdef cnp.npy_intp shape = size
    view = cnp.PyArray_SimpleNewFromData(1, &shape, cnp.NPY_UINT8, <void*>data)
    if data != NULL:
        cnp.set_array_base(view, owner)
    return view


@cython.final
cdef class ByteBuffer:
    """A growable byte array. Its frequently called methods are inline in the pxd."""

    def __dealloc__(self):
        PyMem_RawFree(self.data)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        """Reallocate to `capacity` bytes, which invalidates pointers and views."""
        cdef void* data = PyMem_RawRealloc(self.data, capacity)
        if data == NULL:
            raise MemoryError
        self.data, self.capacity = <char*>data, capacity
        return 0

    cdef object as_array(self, dtype):
        """Return a view of the appended bytes as an array of `dtype`."""
        return view_bytes(self.data, self.size, self).view(dtype)
