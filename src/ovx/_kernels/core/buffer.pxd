cimport cython
from libc.stdint cimport int32_t, int64_t


cdef object view_bytes(const void* data, Py_ssize_t size, object owner)


@cython.final
cdef class ByteBuffer:
    cdef char* data
    cdef Py_ssize_t size, capacity

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil
    cdef object as_array(self, dtype)

    cdef inline char* extend(self, Py_ssize_t size) except NULL nogil:
        """Append `size` uninitialized bytes, and return a pointer to the first."""
        if self.size + size >= self.capacity:
            self.reserve(2 * (self.size + size) + 256)
        self.size += size
        return self.data + self.size - size

    cdef inline void* get_scratch(self, Py_ssize_t size) except NULL nogil:
        """Return `size` bytes aligned to a cache line, plus one line of padding."""
        if size + 128 > self.capacity:
            self.reserve(size + 128)
        return self.data + (-<size_t>self.data & 63)

    cdef inline int append_int32(self, int32_t value) except -1 nogil:
        (<int32_t*>self.extend(4))[0] = value
        return 0

    cdef inline int append_int64(self, int64_t value) except -1 nogil:
        (<int64_t*>self.extend(8))[0] = value
        return 0
