# Factorization of labels in NumPy and Arrow buffers, without a Python object per label.

cdef enum:
    MAX_CACHE_RESIDENT_BITS = 14  # a table with more than 2**14 slots needs prefetching


cdef inline int factorize_integers(
    InternTable table, const char* items, Py_ssize_t size, int itemsize, int32_t* codes
) except -1 nogil:
    cdef Py_ssize_t i
    cdef uint64_t value = 0
    for i in range(size):
        memcpy(&value, items + i * itemsize, itemsize)
        codes[i] = table.intern_integer(value, items + i * itemsize, itemsize)
    return 0


def factorize_array(InternTable table not None, values):
    """Return the code of each of the numbers, datetimes or strings in `values`."""
    cdef cnp.ndarray array = np.ascontiguousarray(values)
    cdef const char* items = <const char*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(array)
    cdef int itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef cnp.ndarray result = np.empty(size, np.int32)
    cdef int32_t* codes = <int32_t*>result.data
    with nogil:
        # With a constant `itemsize`, the memcpy compiles to a single load.
        if itemsize == 8:
            factorize_integers(table, items, size, 8, codes)
        elif itemsize == 4:
            factorize_integers(table, items, size, 4, codes)
        elif itemsize == 2:
            factorize_integers(table, items, size, 2, codes)
        elif itemsize == 1:
            factorize_integers(table, items, size, 1, codes)
        else:
            for i in range(size):
                codes[i] = table.intern_bytes(items + i * itemsize, itemsize, BYTES_KEY)
    return result


def factorize_strings(InternTable table not None, ArrowStringView strings not None):
    """Return the code in `table` of each of `strings`."""
    cdef Py_ssize_t i, n_strings = strings.n_strings
    cdef cnp.ndarray[int32_t, mode="c"] codes = np.empty(n_strings, np.int32)
    cdef ByteSpan text
    with nogil:
        for i in range(n_strings):
            if table.capacity_bits > MAX_CACHE_RESIDENT_BITS and i + 8 < n_strings:
                strings.read(i + 8, &text)
                prefetch(table.get_first_slot(text))
            strings.read(i, &text)
            codes[i] = table.intern_bytes(text.data, text.size, BYTES_KEY)
    return codes


def remap_codes(
    cnp.ndarray[int32_t, mode="c"] codes not None,
    cnp.ndarray[int32_t, mode="c"] mapping not None,
    cnp.ndarray[int32_t, mode="c"] out not None,
):
    """Write `mapping[codes]` to `out`. Each code must be below `len(mapping)`."""
    cdef Py_ssize_t i, size = min(codes.shape[0], out.shape[0])
    with nogil:
        for i in range(size):
            out[i] = mapping[codes[i]]


def split_strings(InternTable table not None, ArrowStringView strings not None, sep):
    """Split `strings` at `sep`. Return all label codes, and their count per string."""
    cdef cnp.ndarray[int64_t] label_counts = np.empty(strings.n_strings, np.int64)
    cdef bytes encoded_sep = encode_utf8(str(sep))
    cdef ByteSpan text, separator = ByteSpan(encoded_sep, len(encoded_sep))
    cdef ByteBuffer codes = ByteBuffer()
    cdef Py_ssize_t i, previous_size
    with nogil:
        for i in range(strings.n_strings):
            previous_size = codes.size
            strings.read(i, &text)
            split_string(text, separator, table, codes)
            label_counts[i] = (codes.size - previous_size) // 4
    return codes.as_array(np.int32), label_counts
