# cython: binding=False
"""Byte string containers that the label and text kernels share."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memset

from ovx._kernels.core.buffer cimport ByteBuffer
from ovx._kernels.core.intrinsics cimport prefetch

import os

import numpy as np

cnp.import_array()

# Random seeds prevent precomputed collisions. They affect slot indices, never codes.
cdef uint64_t[2] HASH_SEEDS = np.frombuffer(os.urandom(16), np.uint64).tolist()

cdef enum:
    # The maximum load factor is 1/4 up to this `capacity_bits`, and 1/2 above it.
    MAX_SMALL_TABLE_BITS = 16

cdef struct SortEntry:
    ByteSpan key
    int64_t code


cdef inline bint is_overloaded(Py_ssize_t n_keys, int capacity_bits) noexcept nogil:
    cdef int load_bits = 2 if capacity_bits <= MAX_SMALL_TABLE_BITS else 1
    return n_keys >> (capacity_bits - load_bits) != 0


@cython.final
cdef class InternTable:
    """A hash table that assigns consecutive codes to byte strings and integers.

    Codes follow insertion order. Collisions are resolved by linear probing.
    """

    def __cinit__(self):
        self.hash_seeds = HASH_SEEDS
        self.keys, self.offsets = ByteBuffer(), ByteBuffer()
        self.offsets.append_int64(0)
        self.rehash(7)

    def __dealloc__(self):
        PyMem_RawFree(self.slots)

    def __len__(self):
        return self.n_keys

    cdef int reserve(self, Py_ssize_t n_keys) except -1 nogil:
        """Grow the table so that `n_keys` keys fit without rehashing."""
        cdef int capacity_bits = self.capacity_bits
        while is_overloaded(n_keys, capacity_bits):
            capacity_bits += 1
        return self.rehash(capacity_bits)

    cdef int rehash(self, int capacity_bits) except -1 nogil:
        cdef HashSlot* old_slots = self.slots
        cdef size_t n_old = 0 if old_slots == NULL else <size_t>1 << self.capacity_bits
        cdef size_t i, index, n_bytes = sizeof(HashSlot) << capacity_bits
        cdef HashSlot* slots = <HashSlot*>PyMem_RawMalloc(n_bytes)
        if slots == NULL:
            raise MemoryError
        # With calloc, each page would fault twice: on the first read and first write.
        memset(slots, 0, n_bytes)
        self.slots, self.capacity_bits = slots, capacity_bits
        for i in range(n_old):
            if old_slots[i].tag:
                index = self.get_first_index(self.hash_slot(old_slots[i]))
                while slots[index].tag:
                    index = self.get_next_index(index)
                slots[index] = old_slots[i]
        PyMem_RawFree(old_slots)
        return 0

    cdef int32_t append_key(self, const char* key, Py_ssize_t size) except -1 nogil:
        """Store `key` and return its new code, without adding a slot for lookups."""
        if self.n_keys == INT32_MAX - 1:
            raise OverflowError("There are more than 2**31 distinct labels.")
        memcpy(self.keys.extend(size), key, size)
        self.offsets.append_int64(self.keys.size)
        self.n_keys += 1
        return <int32_t>(self.n_keys - 1)

    cdef int32_t insert(
        self, HashSlot* empty_slot, HashSlot slot, const char* key, Py_ssize_t size
    ) except -1 nogil:
        cdef int bits = self.capacity_bits
        slot.code = self.append_key(key, size)
        empty_slot[0] = slot
        if is_overloaded(self.n_keys, bits):
            self.rehash(bits + (2 if bits < MAX_SMALL_TABLE_BITS else 1))
        return slot.code

    cdef uint64_t hash_long_key(self, const char* key, Py_ssize_t size) noexcept nogil:
        cdef const char* block = key + size - 16
        cdef uint64_t state = self.hash_pair(load_uint64(block), load_uint64(block + 8))
        cdef Py_ssize_t i
        for i in range((size - 1) // 16):
            block = key + 16 * i
            state = self.hash_pair(load_uint64(block), load_uint64(block + 8) ^ state)
        return state

    cdef int check_code(self, int64_t code) except -1:
        if not 0 <= code < self.n_keys:
            raise IndexError(f"code={code} is out of range for {self.n_keys} keys.")
        return 0

    cdef str decode_key(self, Py_ssize_t code):
        cdef ByteSpan key = self.get_key(code)
        return PyUnicode_DecodeUTF8(key.data, key.size, "surrogatepass")

    def decode_keys(self):
        """Return the keys, decoded from UTF-8."""
        return [self.decode_key(code) for code in range(self.n_keys)]

    def get_key_array(self, dtype):
        """Return the keys, each of `dtype.itemsize` bytes, as a `dtype` array."""
        return np.frombuffer(self.keys.as_array(np.uint8).tobytes(), dtype)


def merge_tables(InternTable table not None, InternTable other not None):
    """Insert the keys of `other` into `table`, and return their codes in `table`."""
    cdef cnp.ndarray[int32_t] codes = np.arange(other.n_keys, dtype=np.int32)
    cdef Py_ssize_t i
    cdef ByteSpan key
    if other is not table:
        with nogil:
            for i in range(other.n_keys):
                if i + 8 < other.n_keys:
                    prefetch(table.get_first_slot(other.get_key(i + 8)))
                key = other.get_key(i)
                codes[i] = table.intern_bytes(key.data, key.size, BYTES_KEY)
    return codes


cdef int compare_keys(const void* first, const void* second) noexcept nogil:
    cdef ByteSpan a = (<const SortEntry*>first).key, b = (<const SortEntry*>second).key
    cdef int order = memcmp(a.data, b.data, min(a.size, b.size))
    return order if order else (a.size > b.size) - (a.size < b.size)


def sort_by_key(InternTable table not None, cnp.ndarray[int64_t] codes not None):
    """Sort `codes` in place by their keys. UTF-8 byte order equals `str` order.

    NumPy sorts by the eight bytes after the common prefix, and `qsort` orders the few
    remaining ties.
    """
    cdef Py_ssize_t i, j, run_start = 0, n_codes = codes.shape[0]
    if n_codes < 2:
        return
    table.check_code(codes[0])
    cdef ByteSpan key, prefix = table.get_key(codes[0])
    for i in range(n_codes):
        table.check_code(codes[i])
        key, j = table.get_key(codes[i]), 0
        while j < min(prefix.size, key.size) and key.data[j] == prefix.data[j]:
            j += 1
        prefix.size = j
    cdef cnp.ndarray[uint64_t] sort_keys = np.empty(n_codes, np.uint64)
    cdef uint64_t sort_key
    for i in range(n_codes):
        key, sort_key = table.get_key(codes[i]), 0
        for j in range(min(8, key.size - prefix.size)):
            sort_key |= <uint64_t><uint8_t>key.data[prefix.size + j] << 56 - 8 * j
        sort_keys[i] = sort_key
    cdef cnp.ndarray[Py_ssize_t] order = sort_keys.argsort()
    cdef ByteBuffer scratch = ByteBuffer()
    cdef size_t entry_size = sizeof(SortEntry)
    cdef SortEntry* entries = <SortEntry*>scratch.get_scratch(n_codes * entry_size)
    with nogil:
        for i in range(n_codes):
            entries[i] = SortEntry(table.get_key(codes[order[i]]), codes[order[i]])
            if i + 1 < n_codes and sort_keys[order[i + 1]] == sort_keys[order[i]]:
                continue
            if run_start < i:
                qsort(entries + run_start, i + 1 - run_start, entry_size, compare_keys)
            run_start = i + 1
        for i in range(n_codes):
            codes[i] = entries[i].code


@cython.final
cdef class ArrowStringView:
    """A zero-copy view of Arrow strings, whose offsets are checked on access.

    `starts` and `stops` are int32 or int64 offsets into `buffers[0]`. Without `stops`,
    `starts` has Arrow's 16-byte string views, which refer to any of the `buffers`.
    """

    def __cinit__(self, list buffers not None, starts, stops=None):
        cdef ByteSpan span
        self.owners, self.buffers = [], ByteBuffer()
        for buffer in buffers:
            span.data, span.size = self.retain(buffer), buffer.nbytes
            (<ByteSpan*>self.buffers.extend(sizeof(ByteSpan)))[0] = span
        self.n_strings, self.itemsize = len(starts), starts.itemsize
        self.starts = self.retain(starts)
        if stops is not None:
            self.stops = self.retain(stops)

    cdef const char* retain(self, values) except? NULL:
        """Return a pointer to contiguous `values`, valid for this view's lifetime."""
        cdef cnp.ndarray array = np.ascontiguousarray(values)
        self.owners.append(array)
        return <const char*>cnp.PyArray_DATA(array)

    cdef int raise_invalid_offsets(
        self, Py_ssize_t index, int64_t start, int64_t stop
    ) except -1 nogil:
        raise ValueError(
            "The Arrow array has inconsistent string offsets: "
            f"start={start} and stop={stop} at index={index}."
        )
