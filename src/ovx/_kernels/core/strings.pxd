# The interface of `strings.pyx`. Code that runs once per key is inline here.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from ovx._kernels.core.buffer cimport ByteBuffer


cdef extern from *:
    """
    #define multiply_high(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    """
    uint64_t multiply_high(uint64_t a, uint64_t b) nogil

# Keys of different types never match. Types 1, 2 and 4 are the values of
# `PyUnicode_KIND`, for the characters of a Python string.
cdef enum:
    BYTES_KEY = 0
    INTEGER_KEY = 3

cdef enum:
    MAX_INLINE_KEY_BYTES = 16  # a key up to this size is stored in its slot
    # An Arrow string view, and the longest string that is stored in the view itself.
    STRING_VIEW_BYTES = 16
    MAX_INLINE_STRING_BYTES = 12

cdef struct ByteSpan:
    const char* data
    Py_ssize_t size

cdef struct HashSlot:
    uint64_t head, tail  # the bytes of an inline key, or a long key's hash and size
    uint32_t tag  # the key's type and size; 0 in an empty slot
    int32_t code


cdef inline uint64_t load_uint32(const char* address) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, address, 4)
    return word


cdef inline uint64_t load_uint64(const char* address) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, address, 8)
    return word


@cython.final
cdef class InternTable:
    cdef HashSlot* slots
    cdef int capacity_bits  # there are 2**capacity_bits slots
    cdef uint64_t[2] hash_seeds
    cdef Py_ssize_t n_keys
    cdef ByteBuffer keys, offsets  # key i is keys[offsets[i]:offsets[i + 1]]

    cdef int reserve(self, Py_ssize_t n_keys) except -1 nogil
    cdef int rehash(self, int capacity_bits) except -1 nogil
    cdef int32_t append_key(self, const char* key, Py_ssize_t size) except -1 nogil
    cdef int32_t insert(
        self, HashSlot* empty_slot, HashSlot slot, const char* key, Py_ssize_t size
    ) except -1 nogil
    cdef uint64_t hash_long_key(self, const char* key, Py_ssize_t size) noexcept nogil
    cdef int check_code(self, int64_t code) except -1
    cdef str decode_key(self, Py_ssize_t code)

    cdef inline uint64_t hash_pair(self, uint64_t a, uint64_t b) noexcept nogil:
        a, b = a ^ self.hash_seeds[0], b ^ self.hash_seeds[1]
        return a * b ^ multiply_high(a, b)

    cdef inline uint64_t hash_slot(self, HashSlot slot) noexcept nogil:
        """Return a hash whose leading bits are the first index to probe."""
        cdef uint64_t integer = 0
        if slot.tag == INTEGER_KEY << 8:
            # Fibonacci hashing spreads consecutive integers without collisions.
            integer, slot.head = slot.head, 0
        return (integer + self.hash_pair(slot.head, slot.tail)) * 0x9E3779B97F4A7C15ULL

    cdef inline HashSlot make_slot(
        self, const char* key, Py_ssize_t size, uint32_t key_type
    ) noexcept nogil:
        cdef uint64_t head = 0, tail = 0
        cdef Py_ssize_t step = size // 8 * 4
        cdef uint32_t size_tag = <uint32_t>(1 + min(size, MAX_INLINE_KEY_BYTES + 1))
        if size > MAX_INLINE_KEY_BYTES:
            head, tail = self.hash_long_key(key, size), size
        elif size >= 4:
            # Four overlapping words cover 4 to 16 bytes without a branch on `size`.
            head = load_uint32(key) | load_uint32(key + step) << 32
            key += size - 4
            tail = load_uint32(key) | load_uint32(key - step) << 32
        elif size:
            tail = <uint8_t>key[size // 2] << 8 | <uint8_t>key[size - 1]
            head = <uint8_t>key[0]
        return HashSlot(head, tail, key_type << 8 | size_tag, 0)

    cdef inline size_t get_first_index(self, uint64_t hash_value) noexcept nogil:
        return hash_value >> (64 - self.capacity_bits)

    cdef inline size_t get_next_index(self, size_t index) noexcept nogil:
        return (index + 1) & ((<size_t>1 << self.capacity_bits) - 1)

    cdef inline const HashSlot* get_first_slot(self, ByteSpan key) noexcept nogil:
        """Return the first slot to probe for `key`, for the caller to prefetch.

        GCC removes calls to a function that only prefetches.
        """
        cdef HashSlot slot = self.make_slot(key.data, key.size, BYTES_KEY)
        return self.slots + self.get_first_index(self.hash_slot(slot))

    cdef inline ByteSpan get_key(self, Py_ssize_t code) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>self.offsets.data + code
        return ByteSpan(self.keys.data + offsets[0], offsets[1] - offsets[0])

    cdef inline HashSlot* find_slot(
        self, uint64_t hash_value, HashSlot query, const char* key, Py_ssize_t size
    ) noexcept nogil:
        """Return the slot of `key`, or the empty slot where it would be inserted."""
        cdef size_t index = self.get_first_index(hash_value)
        cdef HashSlot* slot
        while True:
            slot = &self.slots[index]
            if (
                slot.head == query.head
                and slot.tail == query.tail
                and slot.tag == query.tag
                and (
                    size <= MAX_INLINE_KEY_BYTES
                    or not memcmp(self.get_key(slot.code).data, key, size)
                )
            ) or not slot.tag:
                return slot
            index = self.get_next_index(index)

    cdef inline int32_t find_or_insert(
        self, uint64_t hash_value, HashSlot query, const char* key, Py_ssize_t size
    ) except -1 nogil:
        cdef HashSlot* slot = self.find_slot(hash_value, query, key, size)
        return slot.code if slot.tag else self.insert(slot, query, key, size)

    cdef inline int32_t intern_integer(
        self, uint64_t value, const char* key, Py_ssize_t size
    ) except -1 nogil:
        """Return the code of `value`. If it is new, store the bytes `key` for it."""
        # Hashing the high bits prevents clustering of evenly spaced integers.
        cdef HashSlot query = HashSlot(value, value >> 16, INTEGER_KEY << 8, 0)
        return self.find_or_insert(self.hash_slot(query), query, key, size)

    cdef inline int32_t intern_bytes(
        self, const char* key, Py_ssize_t size, uint32_t key_type
    ) except -1 nogil:
        """Return the code of `key`, and insert `key` if it is new."""
        cdef HashSlot query = self.make_slot(key, size, key_type)
        return self.find_or_insert(self.hash_slot(query), query, key, size)

    cdef inline bint contains(self, const char* key, Py_ssize_t size) noexcept nogil:
        cdef HashSlot query = self.make_slot(key, size, BYTES_KEY)
        return self.find_slot(self.hash_slot(query), query, key, size).tag != 0


@cython.final
cdef class ArrowStringView:
    cdef list owners  # the arrays that the pointers below refer to
    cdef ByteBuffer buffers  # a ByteSpan for each character buffer
    cdef const char* starts
    cdef const char* stops
    cdef Py_ssize_t n_strings, itemsize  # the size of an offset or of a string view

    cdef const char* retain(self, values) except? NULL
    cdef int raise_invalid_offsets(
        self, Py_ssize_t index, int64_t start, int64_t stop
    ) except -1 nogil

    cdef inline int read(self, Py_ssize_t index, ByteSpan* out) except -1 nogil:
        """Set `out` to the string at `index`, after checking its offsets."""
        cdef const char* item = self.starts + index * self.itemsize
        cdef const ByteSpan* buffers = <const ByteSpan*>self.buffers.data
        # Unsigned, so that a negative value fails the upper bound check.
        cdef uint64_t start, stop, buffer_index = 0
        if self.itemsize == STRING_VIEW_BYTES:
            stop = load_uint32(item)
            if stop <= MAX_INLINE_STRING_BYTES:
                out[0] = ByteSpan(item + 4, stop)
                return 0
            buffer_index, start = load_uint32(item + 8), load_uint32(item + 12)
            stop += start
        elif self.itemsize == 4:
            start, stop = load_uint32(item), load_uint32(self.stops + 4 * index)
        else:
            start, stop = load_uint64(item), load_uint64(self.stops + 8 * index)
        if not (
            buffer_index < self.buffers.size // sizeof(ByteSpan)
            and start <= stop <= <uint64_t>buffers[buffer_index].size
        ):
            self.raise_invalid_offsets(index, start, stop)
        out[0] = ByteSpan(buffers[buffer_index].data + start, stop - start)
        return 0


cdef inline bytes encode_utf8(text):
    return str.encode(text, "utf-8", "surrogatepass")
